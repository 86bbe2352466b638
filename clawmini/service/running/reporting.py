"""Passing on what a CLI reports while it runs: live text to whoever watches, and the rest into the log."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterable

import msgspec

from clawmini.agents.drivers.reading import LiveText, Reader, Report, Session
from clawmini.core import events as e
from clawmini.core import limits, text, turns
from clawmini.core.content import Content, Text, ToolCall, ToolResult
from clawmini.core.decision import Decision
from clawmini.core.state import Chat, Link
from clawmini.core.streams import chat_stream
from clawmini.sandbox.secrets import Secrets
from clawmini.service import once
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.store.journal import Transaction


class Reporter:
    """It never makes the CLI wait. `link` is the driver's session as the log will have it."""

    def __init__(self, runtime: Runtime, caller: Caller, link: Link) -> None:
        self.link = link
        self.tools = 0
        self._runtime = runtime
        self._caller = caller
        self._events: list[tuple[e.Event, Content | None]] = []
        self._text = ""
        self._text_room = 0 if caller.turn.subagent else limits.REPLY_BYTES  # Its words are for its parent.
        self._other_session = ""
        self._has_news = asyncio.Event()
        self._is_closing = False

    def _emit(self, event: e.Event, content: Content | None = None) -> None:
        self._events.append((event, content))
        self._has_news.set()

    def _relink(self, external_id: str) -> None:
        self.link = Link(self.link.agent, self.link.session, self.link.driver, external_id)
        self._emit(e.SessionLinked(self.link.agent, self.link.session, external_id, self.link.driver))

    def take(self, report: Report) -> None:
        turn, secrets = self._caller.turn, self._caller.secrets
        if isinstance(report, Session):
            if not self.link.external_id and not secrets.appear_in(report.id.encode()):
                self._relink(report.id)
            elif report.id != self.link.external_id:  # It may be part of an error, so it must first be seen to work.
                self._other_session = report.id
            return
        self.confirm_session()
        if isinstance(report, LiveText):
            self._text += report.text[: self._text_room]
            self._text_room = max(0, self._text_room - len(report.text))
            self._has_news.set()
            return
        self.tools += 1
        if self.tools > 2 * limits.AGENT_POSTS:
            return
        name, call_id = secrets.redact(report.name), secrets.redact(report.id)
        if isinstance(report, ToolResult):
            output = text.shorten(secrets.redact(report.output), limits.OUTPUT_IN_LOG_BYTES)
            result = ToolResult(name, output, report.failed, call_id, report.exit_code)
            self._emit(e.ToolReturned(turn.id, turn.session), result)
        else:
            payload = secrets.redact_within(report.payload)
            if len(written := json.dumps(payload, ensure_ascii=False)) > limits.OUTPUT_IN_LOG_BYTES:
                payload = text.shorten(written, limits.OUTPUT_IN_LOG_BYTES)
            self._emit(e.ToolUsed(turn.id, turn.session, turn.subagent), ToolCall(name, payload, call_id))

    def confirm_session(self) -> None:
        other, self._other_session = self._other_session, ""
        if other and not self._caller.secrets.appear_in(other.encode()):
            self.lose_session()
            self._relink(other)

    def forget_session(self) -> None:
        if self.link.external_id:
            self._relink("")

    def lose_session(self) -> None:
        self.forget_session()
        notice = f"{self.link.driver} could not resume its earlier conversation, so this message starts a new one."
        self._emit(e.NoticePosted(self._caller.turn.id, self._caller.turn.subagent), Text(notice))

    def record_usage(self, reader: Reader, model: str) -> None:
        used, link = reader.usage, self.link
        if used.input_tokens or used.output_tokens or used.cost:
            model = text.shorten(self._caller.secrets.redact(model or reader.model), 2 * limits.NAME_CHARACTERS)
            turn = self._caller.turn.id
            self._emit(e.UsageRecorded(turn, link.agent, link.session, link.driver, model, used, reader.totals))
            self.link = msgspec.structs.replace(link, totals=reader.totals or link.totals)

    def record_windows(self, windows: Iterable[e.Window]) -> None:
        kept = [window for window in windows if not self._caller.secrets.appear_in(window.name.encode())]
        if kept:
            turn, link = self._caller.turn.id, self.link
            self._emit(e.WindowsReported(turn, link.agent, link.driver, tuple(kept[: limits.WINDOWS_OF_A_RUN])))

    @contextlib.asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """All that is reported within the block has been sent when it ends."""
        task = asyncio.create_task(self._send())
        try:
            yield
            self._is_closing = True
            self._has_news.set()
            await task
        finally:
            task.cancel()

    async def _send(self) -> None:
        while not self._is_closing or self._has_news.is_set():
            await self._has_news.wait()
            self._has_news.clear()
            said, self._text = _safe_to_show(self._text, self._caller.secrets)
            if said:
                await self._runtime.live.publish(self._caller.chat, self._caller.turn.id, said)
            while batch := self._events[:100]:
                del self._events[: len(batch)]
                await self._append(batch)

    async def _append(self, batch: list[tuple[e.Event, Content | None]]) -> None:
        runtime, turn_id, stream = self._runtime, self._caller.turn.id, chat_stream(self._caller.chat)
        used = [event.usage for event, _ in batch if isinstance(event, e.UsageRecorded)]

        async def plan(chat: Decision[Chat], transaction: Transaction) -> None:
            turn = turns.owned(chat.state, turn_id, runtime.worker)
            if turn and not turn.outlived_chat:  # A chat that was made again must not resume the old conversation.
                for event, content in batch:
                    chat.emit(event, content, cause=turn_id)
                if used and (agent := runtime.settings.last().agents.get(turn.agent)) and agent.file.budget:
                    from clawmini.service.spending import budgets

                    await budgets.charge(runtime, chat, transaction, agent, turn, used)

        await runs.persistently(once.transacting(runtime.journal, stream, self._caller.actor, plan))


class Aside(Reporter):
    """For a run beside the conversation. It has no session to keep, and its words are not for the chat."""

    delegated = ""

    def take(self, report: Report) -> None:
        if isinstance(report, ToolCall | ToolResult):
            super().take(report)

    def _emit(self, event: e.Event, content: Content | None = None) -> None:
        if isinstance(event, e.UsageRecorded):
            event = msgspec.structs.replace(event, totals=None, delegated=self.delegated)
        super()._emit(event, content)


def _safe_to_show(said: str, secrets: Secrets) -> tuple[str, str]:
    """Text with its secrets redacted, and apart from it an end that the next piece could make into one."""
    said = secrets.redact(said)
    longest = max(map(len, secrets.values), default=0)
    starts = range(max(0, len(said) - longest), len(said))
    cut = next((at for at in starts if any(value.startswith(said[at:]) for value in secrets.values)), len(said))
    return said[:cut], said[cut:]
