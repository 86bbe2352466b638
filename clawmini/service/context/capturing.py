"""A turn under capture: picking its real request out of all that it posts to the provider, and saving that."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import NamedTuple

import structlog

from clawmini.agents.drivers import DRIVERS
from clawmini.agents.providers import provision, server_of
from clawmini.core import events as e
from clawmini.core.content import Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.sandbox.egress.tap import Copy, Tap
from clawmini.sandbox.secrets import Secrets
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.commands.capture_request import without_proxy
from clawmini.service.context import bodies, files, report
from clawmini.service.context.anatomy import TOOLS, dissect
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime

_LOGIN_HOST = re.compile(
    r"(auth|oauth2|www|platform|console)\.(openai|googleapis|claude|anthropic)\.com|(api\.)?github\.com"
)
_SIDE_CALL = re.compile(
    r"count_?tokens|/input_tokens$|/(o?auth2?|login|token|tokenize|embeddings|metrics|eval)(/|$)|embedContent"
    r"|event_logging|analytics|telemetry|:(loadCodeAssist|onboardUser|retrieveUserQuota|listExperiments|record\w+)$",
    re.IGNORECASE,
)
_NOTHING_SENT = "The turn sent no request to its model provider. Send /capture-request to try again."

# How likely a request is the turn's own. Titles and routing calls declare no tools.
_UNKNOWN, _WITHOUT_TOOLS, _UNREADABLE, _REAL = range(4)

logger = structlog.get_logger()


class _Candidate(NamedTuple):
    rank: int
    size: int
    found: report.Captured | str


def _providers(runtime: Runtime, caller: Caller) -> list[str]:
    """An agent with a command of its own may use any provider."""
    hosts = list(provision(caller.agent, runtime.host_variables).domains)
    if not caller.agent.file.driver:
        hosts += [host for driver in DRIVERS.values() for it in driver.providers for host in it.hosts + it.login_hosts]
        with contextlib.suppress(Refused):
            hosts.append(str(server_of(caller.agent.file.base_url or "")))
    return [host for host in hosts if not _LOGIN_HOST.fullmatch(host.removesuffix(":443"))]


def _judge(copy: Copy, secrets: Secrets) -> _Candidate | None:
    if _SIDE_CALL.search(copy.path):
        return None
    try:
        body = bodies.covered(bodies.unpacked(copy), copy, secrets)
    except Refused as refusal:
        return _Candidate(_UNREADABLE, 0, str(refusal))
    path = bodies.covered(copy.path.encode(), copy, secrets).decode()
    anatomy = dissect(body, path)
    if anatomy.is_warm_up:
        return None
    rank = _UNKNOWN if not anatomy.is_known else _REAL if anatomy.parts[TOOLS] else _WITHOUT_TOOLS
    return _Candidate(rank, len(body), report.Captured(f"{copy.destination}{path}", body, anatomy))


class _Capture:
    def __init__(self, runtime: Runtime, caller: Caller, armed: int) -> None:
        self._runtime = runtime
        self._caller = caller
        self._armed = armed
        self._stream = chat_stream(caller.chat)

    async def run(self, tap: Tap) -> None:
        try:
            await self._watch(tap)
        except Refused:
            raise
        except Exception as error:  # The turn's reply must not be lost over this. The message may quote the request.
            logger.error("capture_broke", error=type(error).__name__)
            await self.end(f"clawmini broke while it read the request ({type(error).__name__}).")

    async def _watch(self, tap: Tap) -> None:
        """The first real request is saved at once. Failing that, the likeliest is saved when the turn is over."""
        known = known_secrets(self._runtime, self._runtime.settings.last())
        secrets = Secrets([*known.values, *self._caller.secrets.values])
        best: _Candidate | None = None
        try:
            while not (best and best.rank == _REAL) and (copy := await tap.next()):
                candidate = await asyncio.to_thread(_judge, copy, secrets)
                if candidate and (best is None or candidate[:2] > best[:2]):
                    best = candidate
        finally:
            tap.close()
        await self.end(best.found if best else _NOTHING_SENT)

    def _save(self, captured: report.Captured) -> str:
        runtime, caller = self._runtime, self._caller
        figures = report.figures_for(captured.anatomy.model, runtime.settings.last().file.context_report)
        made = report.files_of(captured, figures, caller.chat, caller.agent.id, runtime.clock())
        files.save(runtime.workspace, caller.chat, made)
        path = files.folder_of(runtime.workspace, caller.chat) / files.REPORT
        return f"{report.headline(captured.anatomy, figures)}\nThe report, on the server: {path}"

    async def end(self, found: report.Captured | str) -> None:
        """With a request, or with why there is none."""
        runtime, turn = self._runtime, self._caller.turn
        if (await runs.persistently(lambda: runtime.journal.state(self._stream))).capture != self._armed:
            return
        is_saved, notice = False, f"Nothing was captured. {found}" if isinstance(found, str) else ""
        if not isinstance(found, str):
            try:
                is_saved, notice = True, await asyncio.to_thread(self._save, found)
            except OSError as error:
                notice = f"The capture could not be written to {runtime.workspace.captures}: {error.strerror}."

        def tell(chat: Decision[Chat]) -> None:
            if chat.state.capture == self._armed:
                ended = chat.emit(e.CaptureEnded(turn.id, is_saved), cause=turn.id)
                # The last turn of a session is silent, and a notice of its own would not be shown.
                chat.emit(e.NoticePosted(turn.id if turn.source == "user" else self._armed), Text(notice), cause=ended)

        await runs.persistently(lambda: runtime.journal.decide(self._stream, runtime.actor, tell))


@contextlib.asynccontextmanager
async def capturing(runtime: Runtime, caller: Caller, armed: int) -> AsyncIterator[Tap | None]:
    """`armed` numbers the event that asked for it."""
    capture = _Capture(runtime, caller, armed)
    if not caller.agent.environment.has_proxy:
        await capture.end(without_proxy(caller.agent, sandbox_is_off=caller.turn.began_unconfined))
        yield None
        return
    tap = Tap(_providers(runtime, caller))
    watching = asyncio.create_task(capture.run(tap))
    try:
        yield tap
        tap.close()
        await watching
    finally:
        watching.cancel()  # A turn that breaks leaves the capture to the next.
