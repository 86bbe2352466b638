"""Events as all three kinds of calendar give and take them. Times are in the user's zone."""

import re
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge

When = date | datetime

UNTITLED = "(no title)"
STAMP = r"\d{8}(?:T\d{6}Z?)?"  # After a # in an id, it names one instance of a series.
_YEARS = range(1900, 2200)
_LINE_CHARACTERS, _NOTES_CHARACTERS = 200, 500


class Event(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One instance. `start` and `end` are ISO times, or dates if it lasts all day. `end` is not a part of it."""

    id: str
    title: str
    start: str
    end: str
    all_day: bool
    series: str = ""
    location: str = ""
    notes: str = ""
    leaves_free: bool = False

    def times(self, zone: ZoneInfo) -> tuple[datetime, datetime]:
        return moment(self.start, zone), moment(self.end, zone)

    def is_within(self, span: "Span") -> bool:
        start, end = self.times(span.zone)
        return start < span.end and (end > span.start or start >= span.start)

    @property
    def when(self) -> str:
        start, end = datetime.fromisoformat(self.start), datetime.fromisoformat(self.end)
        if self.all_day:
            last = end - timedelta(days=1)
            return f"{start:%a %Y-%m-%d}" + (f" to {last:%a %Y-%m-%d}" if last > start else "") + ", all day"
        until = f"-{end:%H:%M}" if end.date() == start.date() else f" to {end:%a %Y-%m-%d %H:%M}"
        return f"{start:%a %Y-%m-%d %H:%M}{until if end != start else ''}"

    @property
    def what(self) -> str:
        return self.title + (f" ({self.location})" if self.location else "")


class Skipped(Struct, frozen=True):
    """An event that cannot be read, by its id or its series'. That is not the same as one that has gone."""

    id: str
    problem: str


class Reading(Struct, frozen=True):
    events: list[Event]
    skipped: list[Skipped] = []


class Span(NamedTuple):
    """Whole days, with both of these."""

    first: date
    last: date
    zone: ZoneInfo

    @property
    def start(self) -> datetime:
        return datetime.combine(self.first, time(), self.zone)

    @property
    def end(self) -> datetime:
        return datetime.combine(self.last + timedelta(days=1), time(), self.zone)

    def covers(self, other: "Span") -> bool:
        return self.zone.key == other.zone.key and self.first <= other.first and other.last <= self.last


class Draft(Struct, frozen=True):
    """What to write. None leaves a part as it is. `start` and `end` come together, and are as an Event's."""

    title: str | None = None
    start: str | None = None
    end: str | None = None
    location: str | None = None
    notes: str | None = None
    attendees: tuple[str, ...] = ()


class Source:
    """One that can be written has the last three."""

    is_writable = True

    async def read(self, span: Span) -> Reading:
        """At least the events of those days. If any part fails, all does."""
        raise NotImplementedError

    def remarks(self) -> list[str]:
        """What the user should know, after a first read."""
        return []

    async def create(self, draft: Draft) -> str:
        """Return its id."""
        raise NotImplementedError

    async def update(self, event_id: str, draft: Draft) -> None:
        raise NotImplementedError

    async def delete(self, event_id: str) -> None:
        raise NotImplementedError


WHOLE_SERIES = "The times of a whole series cannot be changed here. Give the id of one of its events."


def when_of(written: str) -> When:
    return date.fromisoformat(written) if len(written) <= 10 else datetime.fromisoformat(written)


def in_zone(when: When, zone: ZoneInfo) -> When:
    """A time with no zone floats: it is that time wherever the user is."""
    if not isinstance(when, datetime):
        return when
    return (when if when.tzinfo else when.replace(tzinfo=zone)).astimezone(zone).replace(microsecond=0)


def moment(written: str, zone: ZoneInfo) -> datetime:
    found = datetime.fromisoformat(written)
    return found if found.tzinfo else found.replace(tzinfo=zone)


def one_line(value: object) -> str:
    return text.harmless(text.shorten(" ".join(str(value or "").split()), _LINE_CHARACTERS))


def event_of(event_id: str, start: When, end: When, zone: ZoneInfo, **parts: Any) -> Event:
    """From what somebody else wrote."""
    all_day = not isinstance(start, datetime) and not isinstance(end, datetime)
    if all_day:
        end = max(end, start + timedelta(days=1))
    else:
        start, end = (
            in_zone(datetime.fromisoformat(it.isoformat()) if type(it) is date else it, zone) for it in (start, end)
        )
    parts["title"], parts["location"] = one_line(parts["title"]) or UNTITLED, one_line(parts["location"])
    parts["notes"] = text.harmless(text.shorten(str(parts["notes"] or "").strip(), _NOTES_CHARACTERS))
    return Event(event_id, start=start.isoformat(), end=end.isoformat(), all_day=all_day, **parts)


def check_count(reading: Reading) -> None:
    if len(reading.events) + len(reading.skipped) > limits.CALENDAR_EVENTS:
        raise TooLarge(
            f"The calendar has over {limits.CALENDAR_EVENTS:,} events in those days. Split it, or ask for fewer."
        )


def day_of(written: str, today: date) -> date:
    written = written.strip().lower()
    if written in (names := ("yesterday", "today", "tomorrow")):
        return today + timedelta(days=names.index(written) - 1)
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", written) and (day := date.fromisoformat(written)).year in _YEARS:
            return day
    except ValueError:
        pass
    raise Refused(f"{written[:40]!r} is not a date. Write it like {today}, or as today or tomorrow.")


def span_of(first: str | None, last: str | None, now: datetime, zone: ZoneInfo, days: int = 1) -> Span:
    """Without `last`, it has that many `days`."""
    start = day_of(first or "today", now.date())
    end = day_of(last, now.date()) if last else start + timedelta(days=days - 1)
    if end < start:
        raise Refused(f"The last day, {end}, is before the first, {start}. Swap them.")
    if (end - start).days * 86400 >= limits.CALENDAR_SPAN_SECONDS:
        raise Refused(f"That is over {text.duration(limits.CALENDAR_SPAN_SECONDS)}. Ask for fewer at once.")
    return Span(start, end, zone)
