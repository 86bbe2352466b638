"""An approved action from its claim to its end. It runs at most once."""

import asyncio
import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import structlog

from clawmini.config.schema import resolved
from clawmini.config.workspace import WORKSPACE_VARIABLE
from clawmini.core import actions, requests, text
from clawmini.core.content import Action, Result
from clawmini.core.errors import Damaged, Refused
from clawmini.core.events import ActionOutcome
from clawmini.core.state import Request
from clawmini.core.streams import chat_stream
from clawmini.sandbox.confinement import Shown
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Launch
from clawmini.service import egress, pinning, runs
from clawmini.service.known_secrets import known_secrets
from clawmini.service.requests import action_of, chat_of_request
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import digest_of_file
from clawmini.store.heartbeats import Heartbeat

logger = structlog.get_logger()


class Ending(NamedTuple):
    outcome: ActionOutcome
    result: Result
    exit_code: int | None = None


async def run_action(runtime: Runtime, chat_id: str, request_id: str) -> None:
    """Run it if it is approved and nobody has claimed it. One process must not call this twice at once for one."""
    stream, journal, me = chat_stream(chat_id), runtime.journal, runtime.worker
    request = (await journal.state(stream)).requests.get(request_id)
    if request is None or request.status != "approved":
        return
    await runs.persistently(lambda: journal.decide(stream, runtime.actor, lambda c: requests.claim(c, request_id, me)))
    claimed = await runs.persistently(lambda: journal.states.load(stream, at_least=0))
    if not requests.owned(claimed.state, request_id, me):
        return
    heartbeat = Heartbeat(chat_id, "action", request_id, me)
    async with runs.claimed(runtime, heartbeat, lambda chat: not requests.owned(chat, request_id, me)) as stop:
        await runs.persistently(lambda: journal.checkpoint_now(stream.name, claimed.head))
        try:
            ending = await _work(runtime, request, stop)
        except Damaged:
            raise
        except Exception as error:
            logger.exception("action_broke")
            ending = Ending("unknown", Result(error=f"clawmini broke ({type(error).__name__}). See `clawmini logs`."))
        finally:
            shutil.rmtree(pinning.copies_folder(runtime, request_id), ignore_errors=True)
        await runs.persistently(
            lambda: journal.decide(stream, runtime.actor, lambda chat: requests.end(chat, request_id, me, *ending))
        )
    logger.info("action_ended", outcome=ending.outcome, policy=request.filed.name)
    await _discard_abandoned_copies(runtime)


async def _discard_abandoned_copies(runtime: Runtime) -> None:
    """A worker that is killed in the middle of an action leaves that action's copies behind."""
    for folder in pinning.all_copies(runtime.workspace).glob("*"):
        with contextlib.suppress(Refused):
            chat = await runtime.journal.state(chat_stream(await chat_of_request(runtime, folder.name)))
            if folder.name not in chat.requests:
                shutil.rmtree(folder, ignore_errors=True)


async def _work(runtime: Runtime, request: Request, stop: asyncio.Future[None]) -> Ending:
    with contextlib.ExitStack() as stack:
        try:
            action = await runs.persistently(lambda: action_of(runtime, request))
            secrets = known_secrets(runtime, runtime.settings.current())
            run = stack.enter_context(runs.new_run(runtime, action.timeout, secrets, stop))
            launch = await (_on_host if action.place == "host" else _as_agent)(runtime, request, action)
            directory = stack.enter_context(_directory(runtime, action, run.folder))
            await asyncio.to_thread(_lay_out, runtime, request.id, action)
        except (Refused, OSError) as error:
            return Ending("failed", Result(error=f"It was not run. {error}"))
        ended = await runtime.runner.run(launch, run, directory)
        outcome, error_text = _judge(ended, action)
        stdout, stderr = await runs.stored(runtime, ended.stdout), await runs.stored(runtime, ended.stderr)
        return Ending(outcome, Result(stdout, stderr, error_text), ended.shell_code)


def _lay_out(runtime: Runtime, request_id: str, action: Action) -> None:
    """Write the pinned copies, and check that the scripts which run in place are still those that were shown."""
    folder = pinning.copies_folder(runtime, request_id)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    scripts = [script.file for script in action.scripts]
    for file in action.copies():
        path = folder / actions.copy_path(action, file)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(runtime.blobs.get(file.digest))
        path.chmod(0o755 if file in scripts else 0o644)
    for script in action.scripts:
        path = runtime.workspace.root / script.file.path
        if not script.copied and not (path.is_file() and digest_of_file(path) == script.file.digest):
            raise Refused(f"The script {text.quote(str(path))} has changed since it was shown. Ask again.")


@contextlib.contextmanager
def _directory(runtime: Runtime, action: Action, scratch: Path) -> Iterator[int]:
    place = Confined(scratch if action.directory is None else runtime.workspace.root)
    with place.folder(action.directory or "empty", create=action.directory is None) as descriptor:
        yield descriptor


async def _on_host(runtime: Runtime, request: Request, action: Action) -> Launch:
    territory = runtime.settings.current().territory
    words = pinning.command_words(runtime, request.id, action)
    if "/" not in words[0]:
        pinned = (str(runtime.workspace.root / s.file.path) for s in action.scripts if s.position == 0)
        program = next(pinned, None) or pinning.find_program(runtime, territory, words[0])
        if program is None:
            raise Refused(f"The program {text.quote(words[0])} is not on the server's PATH. Install it there.")
    else:
        program = words[0]
    env = {
        **runtime.host_variables,
        "PATH": territory.safe_search_path(runtime.host_variables.get("PATH", os.defpath)),
        WORKSPACE_VARIABLE: str(runtime.workspace.root),
        "CLAWMINI_PYTHON": sys.executable,
    }
    env.pop("PWD", None)
    return Launch([program, *words[1:]], env)


async def _as_agent(runtime: Runtime, request: Request, action: Action) -> Launch:
    agent = runtime.settings.current().agent(request.filed.agent)
    directory = runtime.workspace.root / (action.directory or "")
    pinned = (action.environment, action.place)
    if (agent.environment.name, agent.environment.kind) != pinned or not directory.is_relative_to(agent.directory):
        raise Refused("The agent's environment or directory has changed since the request was shown. Ask again.")
    await runs.prepare(runtime, agent)
    copies = Shown(pinning.COPIES_NAME, pinning.copies_folder(runtime, request.id))
    words = pinning.command_words(runtime, request.id, action)
    named = resolved(agent.file.env, runtime.host_variables)
    return runtime.confinement.launch(
        agent, words, named, [copies], directory=directory, network=egress.without_keys(runtime, agent)
    )


def _judge(ended: Exit, action: Action) -> tuple[ActionOutcome, str]:
    if ended.how == "timed_out":
        return "failed", f"It timed out after {text.duration(action.timeout)}, the policy's `timeout`, and was killed."
    if ended.how == "stopped":
        return "unknown", f"It was cut off, because {runs.SHUT_DOWN}."
    if ended.how == "lost":
        return "unknown", f"It {ended.error}."
    if ended.how == "unstarted" or (ended.code or 0) < 0:
        return "failed", f"It {ended.describe()}."
    return "succeeded" if ended.succeeded else "failed", ""
