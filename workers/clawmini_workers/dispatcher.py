"""The dispatcher: it reads the feed, keeps the set of chats with open work, and turns due work into jobs."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import structlog

from clawmini.config.settings import Settings
from clawmini.core import subagents, turns
from clawmini.core.errors import Damaged, Refused, Unavailable
from clawmini.core.state import Chat, Turn
from clawmini.core.streams import chat_of, chat_stream, is_chat
from clawmini.service.monitoring.status import DISPATCHER
from clawmini.service.runtime import Runtime
from clawmini.store.connection import RETRY_SECONDS
from clawmini_workers.queue import Job, enqueue

_SWEEP_SECONDS = 2
_HELD_MS = 20_000  # The sweep of a held turn. It divides a minute, so that one falls on midnight.
_IDLE_SECONDS = 5
_SAVE_SECONDS = 0.1

logger = structlog.get_logger()


class _Sending(NamedTuple):
    """`circumstances` are all that can let a held turn go: the feed's position, the time and the settings."""

    at: float
    circumstances: tuple[int, int, Settings]


class Dispatcher:
    """`busy` has the state of every chat with a turn or an open request. The reaper looks there too.

    `timed` has that of every chat with a job or a session to time out, for the timer.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.busy: dict[str, Chat] = {}
        self.timed: dict[str, Chat] = {}
        self._runtime = runtime
        self._position = 0
        self._saved = 0
        self._stopped: set[str] = set()
        self._sent: dict[Job, _Sending] = {}
        self._swept = 0.0

    async def run(self) -> None:
        while True:
            with contextlib.suppress(Unavailable):
                await self._resume()
                while await self._step():
                    pass
            await asyncio.sleep(RETRY_SECONDS)

    async def _resume(self) -> None:
        """Start from the stored position, and hold each stream against its checkpoint: Redis may have lost data."""
        runtime = self._runtime
        self._position, stored = await runtime.roster.position(DISPATCHER)
        try:
            chats = msgspec.json.decode(stored, type=set[str])
        except msgspec.DecodeError:
            self._position, chats = 0, set()
        self._saved = self._position
        self._sent.clear()
        runtime.journal.changes.forget_own()
        await runtime.journal.states.check_heads()
        for chat_id in chats | self.busy.keys() | self.timed.keys():
            await self._look_at(chat_id, None)
        await self._dispatch()

    async def _step(self) -> bool:
        """Return False if the feed has gone back, so that the position means nothing."""
        log, changes = self._runtime.log, self._runtime.journal.changes
        has_work = self._sent or self._stopped or any(chat.queued for chat in self.busy.values())
        wait = _SAVE_SECONDS if self._saved < self._position else _SWEEP_SECONDS if has_work else _IDLE_SECONDS
        if not (links := await changes.own_after(self._position)):
            links = await log.links(self._position, wait=wait)
            await asyncio.sleep(0)  # If the append is this process's, its answer has come too, and spares a read.
        changes.hear(links)
        for stream, seq in {link.stream: link.seq for link in links if is_chat(link.stream)}.items():
            await self._look_at(chat_of(stream), seq)
        if links:
            self._position = links[-1].position
        elif await log.feed_head() < self._position:
            await self._runtime.roster.forget_position(DISPATCHER)
            return False
        is_sweep = time.monotonic() - self._swept >= _SWEEP_SECONDS
        if is_sweep:
            await self._sweep()
        await self._dispatch()
        if self._saved < self._position and (is_sweep or not links):
            results = msgspec.json.encode(sorted({*self.busy, *self.timed, *self._stopped}))
            await self._runtime.roster.save_position(DISPATCHER, self._position, results)
            self._saved = self._position
        return True

    async def _sweep(self) -> None:
        self._swept = time.monotonic()
        if not self.busy and not self._stopped:
            return
        damaged = {chat_of(stream) for stream in await self._runtime.log.damage() if is_chat(stream)}
        for chat_id in damaged & self.busy.keys():
            self._stop(chat_id)
        for chat_id in self._stopped - damaged:
            await self._look_at(chat_id, None)

    def _stop(self, chat_id: str) -> None:
        self.busy.pop(chat_id, None)
        self.timed.pop(chat_id, None)
        self._stopped.add(chat_id)

    async def _look_at(self, chat_id: str, seq: int | None) -> None:
        """It need not wait for an answer's checkpoint: a job is only a hint, and its claim does wait."""
        try:
            chat = (await self._runtime.journal.states.load(chat_stream(chat_id), at_least=seq)).state
        except Damaged as damage:
            logger.error("stream_damaged", chat=chat_id, finding=damage.finding)
            self._stop(chat_id)
            return
        self._stopped.discard(chat_id)
        self._runtime.journal.witness(chat_stream(chat_id))
        if chat.timetable.jobs or chat.timetable.spoken:
            self.timed[chat_id] = chat
        else:
            self.timed.pop(chat_id, None)
        if chat.turns or chat.requests:
            self.busy[chat_id] = chat
        else:
            self.busy.pop(chat_id, None)

    async def _dispatch(self) -> None:
        due = dict(self._due())
        self._sent = {job: last for job, last in self._sent.items() if job in due}
        if not due:
            return
        runtime = self._runtime
        now = _Sending(time.monotonic(), (self._position, runtime.clock() // _HELD_MS, runtime.settings.last()))

        def is_wanted(job: Job, is_held: bool) -> bool:
            if (last := self._sent.get(job)) is None:
                return True
            return now.at - last.at >= _SWEEP_SECONDS and not (is_held and now.circumstances == last.circumstances)

        fresh = [job for job, is_held in due.items() if is_wanted(job, is_held)]
        if fresh:
            await enqueue(runtime.redis, fresh, f"{self._position}.{int(time.time()) // _SWEEP_SECONDS}")
            self._sent |= dict.fromkeys(fresh, now)

    def _due(self) -> Iterator[tuple[Job, bool]]:
        """Each job, and whether a budget or quiet hours hold it.

        A free directory goes to the chat that has waited longest. The claim enforces this; here it is foreseen.
        """
        holders: dict[str | None, str] = {}
        waiting: list[tuple[str, Turn]] = []
        for chat_id, chat in self.busy.items():
            holders |= {turn.directory: chat_id for turn in chat.running}
            waiting += [(chat_id, turn) for turn in turns.startable(chat)]
            approved = (request.id for request in chat.requests.values() if request.status == "approved")
            yield from ((Job("policies", chat_id, request_id), False) for request_id in approved)
        directories = self._directories({turn.agent for _, turn in waiting})
        for chat_id, turn in sorted(waiting, key=lambda pair: pair[1].queued_at):
            directory = directories.get(turn.agent)
            is_held = turn.is_held or turn.is_put_off
            take = holders.get if is_held else holders.setdefault  # A held turn keeps no other chat out.
            if directory is None or take(directory, chat_id) == chat_id:
                levels_below = subagents.levels_below(self.busy[chat_id], turn)
                yield Job("turns", chat_id, str(turn.id), levels_below), is_held

    def _directories(self, agent_ids: set[str]) -> dict[str, str]:
        """An agent without good settings has none. Its turn is sent at once, to be told why it cannot run."""
        try:
            agents = self._runtime.settings.last().agents if agent_ids else {}
        except Refused:
            return {}
        return {name: self._runtime.workspace.relative(agents[name].directory) for name in agent_ids & agents.keys()}
