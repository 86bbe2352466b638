"""The reaper: it closes runs whose worker has died or gone silent, and requests that nobody answered in time."""

import asyncio
import contextlib
import functools
import shutil
import time
from collections.abc import Iterator

import structlog

from clawmini.config.workspace import runtime_directory
from clawmini.core import events as e
from clawmini.core import limits, requests, turns
from clawmini.core.content import Result, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Unavailable
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.sandbox.runner import kill_marked
from clawmini.service.approvals import pinning
from clawmini.service.runtime import Runtime
from clawmini.service.times import is_quiet
from clawmini.store.entries import Entry
from clawmini.store.heartbeats import Heartbeat
from clawmini.store.log import PAGE

_TICK_SECONDS = 1
_LONGEST_TICK_SECONDS = 3  # A longer one means that this process was frozen, or Redis was slow: that is not silence.
_REMEMBER_DEAD_SECONDS = 60
_LOG_KEYS = {"turn": "turn", "action": "request"}

logger = structlog.get_logger()


def _runs(chat_id: str, chat: Chat) -> Iterator[Heartbeat]:
    yield from (Heartbeat(chat_id, "turn", str(turn.id), turn.worker) for turn in chat.turns.values() if turn.worker)
    yield from (Heartbeat(chat_id, "action", r.id, r.worker) for r in chat.requests.values() if r.worker)


def _ends(event: e.Event) -> str | None:
    if isinstance(event, e.TurnEnded):
        return str(event.turn)
    return event.request if isinstance(event, e.ActionEnded) else None


def _close(run: Heartbeat, cause: str, chat: Decision[Chat]) -> None:
    if run.kind == "turn":
        result = TurnResult(error=f"The turn was cut off by a crash: {cause}. It is not run again unasked.")
        turns.end(chat, int(run.run), run.worker, "crashed", result)
    else:
        requests.end(chat, run.run, run.worker, "unknown", Result(error=f"It was cut off by a crash: {cause}."))


class Reaper:
    def __init__(self, runtime: Runtime, busy: dict[str, Chat]) -> None:
        self._runtime = runtime
        self._busy = busy
        self._silence: dict[Heartbeat, float] = {}
        self._dead: dict[str, float] = {}
        self._heard_up_to = b"0-0"

    async def run(self) -> None:
        last = time.monotonic()
        await self._bury_the_dead()
        while True:
            await asyncio.sleep(_TICK_SECONDS / 10 if self._has_news_of_death else _TICK_SECONDS)
            now = time.monotonic()
            await self.tick(min(now - last, _LONGEST_TICK_SECONDS))
            last = now

    @property
    def _has_news_of_death(self) -> bool:
        return any(time.monotonic() - noticed < _TICK_SECONDS for noticed in self._dead.values())

    async def tick(self, elapsed: float) -> None:
        try:
            await self._look(elapsed)
        except Unavailable:
            self._silence.clear()  # No worker could be heard either.

    async def _look(self, elapsed: float) -> None:
        runtime = self._runtime
        for chat_id, chat in list(self._busy.items()):
            # An expiry wakes the agent, so it waits for the morning. An answer that comes too late is refused anyway.
            if requests.overdue(chat, runtime.clock()) and not is_quiet(runtime):
                with contextlib.suppress(Damaged):
                    await runtime.journal.decide(chat_stream(chat_id), runtime.actor, requests.expire_overdue)
        running = [run for chat_id, chat in self._busy.items() for run in _runs(chat_id, chat)]
        missed_a_beat = limits.HEARTBEAT_SECONDS + _TICK_SECONDS
        for run in [run for run, silence in self._silence.items() if silence > missed_a_beat and run not in running]:
            if await self._was_reaped(run):  # Perhaps from another machine, which cannot end its processes.
                await asyncio.to_thread(kill_marked, f"{run.worker}/")
        self._silence = {run: self._silence.get(run, -elapsed) + elapsed for run in running}
        if running or self._dead:
            await self._bury_the_dead()
        if not running:
            return
        self._heard_up_to, heard = await runtime.heartbeats.since(self._heard_up_to)
        self._silence |= dict.fromkeys(self._silence.keys() & set(heard), 0.0)
        if any(silence > missed_a_beat for silence in self._silence.values()):
            await runtime.roster.prove_writable()  # A Redis that refuses writes silences healthy workers too.
        for run, silence in list(self._silence.items()):
            if run.worker in self._dead:
                await self._reap(run, "the process that ran it died")
            elif silence >= limits.SILENCE_SECONDS:
                # A frozen worker cannot end its processes, and they must not go on beside their successors.
                await asyncio.to_thread(kill_marked, f"{run.worker}/")
                await self._reap(run, f"its worker gave no sign of life for {limits.SILENCE_SECONDS} s")

    async def _was_reaped(self, run: Heartbeat) -> bool:
        """Whether a run that has just ended was closed by another than its worker."""
        log, stream = self._runtime.log, chat_stream(run.chat).name
        for item in await log.page(stream, max(1, await log.last_seq(stream) - PAGE + 1)):
            if isinstance(item, Entry) and _ends(item.record.event) == run.run:
                return item.record.actor.id != run.worker
        return False

    async def _reap(self, run: Heartbeat, cause: str) -> None:
        runtime = self._runtime
        with contextlib.suppress(Damaged):
            await runtime.journal.decide(chat_stream(run.chat), runtime.actor, functools.partial(_close, run, cause))
            self._silence.pop(run, None)
            logger.warning("run_reaped", chat=run.chat, cause=cause, **{_LOG_KEYS[run.kind]: run.run})
        if run.kind == "action":
            shutil.rmtree(pinning.copies_folder(runtime, run.run), ignore_errors=True)

    async def _bury_the_dead(self) -> None:
        """End what a dead process left running, before its turns' successors start. Later, forget that it was."""
        presence, now = self._runtime.presence, time.monotonic()
        for process in presence.dead():
            if process.id not in self._dead:
                await asyncio.to_thread(kill_marked, f"{process.id}/")
                shutil.rmtree(runtime_directory() / process.id, ignore_errors=True)
                self._dead[process.id] = now
            elif now - self._dead[process.id] > _REMEMBER_DEAD_SECONDS:
                await self._runtime.roster.strike(process.id)
                presence.forget(process)
                del self._dead[process.id]
