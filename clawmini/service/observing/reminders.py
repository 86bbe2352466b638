"""Reminders of events. Posting one and noting it are one append, so any number of workers post it once."""

import functools
import hashlib
from datetime import datetime
from typing import NamedTuple

from clawmini.config.accounts import CalendarAccount
from clawmini.config.schema import seconds
from clawmini.config.settings import Settings
from clawmini.config.timing import instant_of, local, quiet_until, user_zone
from clawmini.core import chats, limits, text
from clawmini.core import events as e
from clawmini.core.content import Text
from clawmini.core.decision import Decision
from clawmini.core.observations import Observations
from clawmini.core.streams import OBSERVATIONS, chat_stream
from clawmini.integrations.calendar.model import Event
from clawmini.service.runtime import Runtime
from clawmini.service.tools import calendars
from clawmini.store.journal import Transaction

_HOUR = 3_600_000


class _Reminder(NamedTuple):
    due: int
    posted: e.ReminderPosted
    event: Event


def _reminder(settings: Settings, key: str, account: CalendarAccount, event: Event) -> _Reminder:
    """Quiet hours hold one back, unless its event starts before they end. An all-day one can wait."""
    start = until = instant_of(event.times(user_zone(settings.file))[0])
    due = start - round(1000 * seconds(account.remind_before or 0))
    if (morning := quiet_until(settings.file, due)) and (event.all_day or morning < start):
        due, until = morning, max(start, morning + _HOUR) if event.all_day else start
    instant = event.start if event.all_day else start
    instance = hashlib.sha256(f"{key} {event.id} {instant}".encode()).hexdigest()[:24]
    return _Reminder(due, e.ReminderPosted(key, instance, until), event)


def _words(event: Event, now: datetime) -> str:
    minutes = round((instant_of(datetime.fromisoformat(event.start)) - instant_of(now)) / 60_000)
    soon = f", in {text.count(max(minutes, 1), 'minute')}" if not event.all_day and minutes <= 120 else ""
    return f"Reminder: {event.what}, {event.when}{soon}."


class Reminders:
    """They come from what the last poll saw, so they are on time whatever its interval, and through an outage."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._plans: dict[str, tuple[Settings, int | None, list[_Reminder]]] = {}

    async def _coming(self, key: str, account: CalendarAccount, cursor: int | None) -> list[_Reminder]:
        settings, plan = self._runtime.settings.last(), self._plans.get(key)
        if plan is None or plan[0] is not settings or plan[1] != cursor:
            seen = await calendars.last_seen(self._runtime, key, account)
            reminders = [_reminder(settings, key, account, event) for event in (seen.events if seen else ())]
            plan = self._plans[key] = settings, cursor, reminders
        return plan[2]

    async def post(self, key: str, account: CalendarAccount) -> None:
        runtime = self._runtime
        state, now = await runtime.journal.state(OBSERVATIONS), runtime.clock()
        coming = await self._coming(key, account, state.cursors.get(key))
        due = [it for it in coming if it.due <= now < it.posted.until and it.posted.instance not in state.reminded]
        if due:
            chat = account.remind_in or runtime.settings.last().default_chat
            plan = functools.partial(self._post, chat, due[: limits.CALENDAR_CHANGES])
            await runtime.journal.transact(OBSERVATIONS, runtime.actor, plan)

    async def _post(
        self, chat_id: str, due: list[_Reminder], stream: Decision[Observations], transaction: Transaction
    ) -> None:
        chat = await transaction.open(chat_stream(chat_id))
        now = local(stream.now, user_zone(self._runtime.settings.last().file))
        for _, posted, event in due:
            has_room = sum(until > stream.now for until in stream.state.reminded.values()) < limits.REMINDERS
            if has_room and posted.instance not in stream.state.reminded and stream.now < posted.until:
                stream.emit(posted)
                chats.create(chat)
                chat.emit(posted, Text(_words(event, now)))
