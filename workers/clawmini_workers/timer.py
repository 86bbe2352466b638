"""The timer: it fires the jobs that are due, and ends the sessions that have timed out.

It waits on states that the dispatcher holds anyway, so between two slots it asks Redis nothing.
"""

import asyncio
import math
from dataclasses import dataclass, field

import structlog

from clawmini.config.session_timeout import SessionTimeout, session_timeout
from clawmini.config.settings import Settings
from clawmini.core import jobs
from clawmini.core.errors import Refused, Unavailable
from clawmini.core.state import Chat
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import session_timeout as sessions

_TICK_SECONDS = 0.5
_BREATH_SECONDS = 0.01
_BACK_OFF_MS = 30_000
_JOBS_AT_ONCE = 50

logger = structlog.get_logger()


@dataclass
class _Watch:
    """`wake` is when to look at the chat next, while its state is `seen`. `held` is as in `Round`."""

    seen: Chat | None = None
    wake: float = 0
    held: dict[int, int] = field(default_factory=dict)


class Timer:
    def __init__(self, runtime: Runtime, timed: dict[str, Chat]) -> None:
        self._runtime = runtime
        self._timed = timed
        self._since = runtime.clock()
        self._settings: Settings | None = None
        self._watches: dict[str, _Watch] = {}
        self._seen: dict[str, Chat] = {}
        self._wake = 0.0

    async def run(self) -> None:
        while True:
            wake = await self.tick() if self._timed else math.inf
            await asyncio.sleep(min(max((wake - self._runtime.clock()) / 1000, _BREATH_SECONDS), _TICK_SECONDS))

    async def tick(self) -> float:
        """Do what is due, and return when more will be."""
        settings, now = self._runtime.settings.last(), self._runtime.clock()
        self._since = min(self._since, now)  # The clock may have been set back.
        if now < self._wake and settings is self._settings and self._timed == self._seen:
            return self._wake  # A quiet tick must not cost more with each chat.
        known = self._watches if settings is self._settings else {}
        self._settings, self._seen, self._wake = settings, dict(self._timed), 0
        self._watches = {chat_id: known.get(chat_id) or _Watch() for chat_id in self._timed}
        for chat_id, watch in self._watches.items():
            chat = self._timed.get(chat_id)
            if chat and (chat is not watch.seen or watch.wake <= now):
                watch.seen = chat
                try:
                    watch.wake = min(await self._fire(chat_id, chat, watch, now), await self._end(chat_id, chat, now))
                except Unavailable:
                    watch.wake = now + 1000 * _TICK_SECONDS
                except Refused as refusal:
                    logger.warning("timer_refused", chat=chat_id, cause=str(refusal))
                    watch.wake = now + _BACK_OFF_MS
        self._wake = min((watch.wake for watch in self._watches.values()), default=math.inf)
        return self._wake

    async def _fire(self, chat_id: str, chat: Chat, watch: _Watch, now: int) -> float:
        if not jobs.has_room(chat):
            return math.inf
        watch.held = {added: until for added, until in watch.held.items() if until > now}
        wakes = {
            name: max(wake, watch.held.get(job.added, 0))
            for name, job in chat.timetable.jobs.items()
            if (wake := jobs.wake_time(chat, job)) is not None
        }
        if due := sorted((name for name, wake in wakes.items() if wake <= now), key=wakes.__getitem__):
            from clawmini.service.scheduling.job_firing import Round

            firing = Round(self._runtime, self._since)
            await firing.run(chat_id, due[:_JOBS_AT_ONCE])
            watch.held |= firing.held
        return min(wakes.values(), default=math.inf)

    def _timeout(self, chat_id: str) -> SessionTimeout:
        settings = self._runtime.settings
        return session_timeout(settings.last().file, settings.chat(chat_id).file.routers)

    async def _end(self, chat_id: str, chat: Chat, now: int) -> float:
        if not chat.timetable.spoken:
            return math.inf
        timeout = self._timeout(chat_id)
        deadlines = (sessions.deadline(chat, spoken, timeout) for spoken in chat.timetable.spoken.values())
        first = min(filter(None, deadlines), default=math.inf)
        if first <= now:
            await sessions.end_overdue(self._runtime, chat_id, timeout)
        return first
