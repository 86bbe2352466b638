"""The calendar's tools: their arguments, and the rules that need no calendar."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta

from clawmini.config.schema import quiet_minutes
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini.core.tools import Tool
from clawmini.integrations.calendar import model
from clawmini.integrations.calendar.model import Draft, Event, Span

_Day = Annotated[str, Meta(description="A date such as 2030-01-31, or today or tomorrow")]
_Start = Annotated[
    str, Meta(description="2030-01-31T09:00, in the user's zone unless it has an offset. A date alone is all day")
]
_End = Annotated[str, Meta(description="Like start. For an all-day event, the day after its last")]
_Id = Annotated[
    str, Meta(min_length=1, max_length=1024, description="An event's `id`, or its `series` for all of that")
]
_Line = Annotated[str, Meta(max_length=1000)]
_Notes = Annotated[str, Meta(max_length=8000)]
_ADDRESS = re.compile(r"[\w.+'%=-]+@[\w-]+(\.[\w-]+)+", re.ASCII)


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    pass


Given = TypeVar("Given", bound=_Arguments)


class Days(_Arguments):
    first: _Day = msgspec.field(name="from", default="today")
    last: _Day = msgspec.field(name="to", default="")


class Listing(Days):
    query: Annotated[str, Meta(description="Only events with this text")] = ""


class Finding(Days):
    minutes: Annotated[int, Meta(ge=1, le=1440, description="The shortest gap that counts")] = 30
    hours: Annotated[str, Meta(description="The part of each day to search")] = "09:00-17:00"


class Creating(_Arguments):
    title: _Line
    start: _Start
    end: _End = ""
    location: _Line = ""
    notes: _Notes = ""
    attendees: Annotated[list[str], Meta(max_length=50, description="Mail addresses to invite")] = []


class Deleting(_Arguments):
    id: _Id


class Updating(Deleting):
    title: _Line | msgspec.UnsetType = msgspec.UNSET
    start: _Start = ""
    end: _End = ""
    location: _Line | msgspec.UnsetType = msgspec.UNSET
    notes: _Notes | msgspec.UnsetType = msgspec.UNSET


def _tool(name: str, description: str, arguments: type, **marks: bool) -> Tool:
    schema = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    return Tool(name, description, {key: value for key, value in schema.items() if key != "title"}, **marks)


READING = (
    _tool(
        "list_events", "List the user's events, with both days included. By default, today's.", Listing, read_only=True
    ),
    _tool("find_free_time", "Find the gaps between this calendar's events, from now on.", Finding, read_only=True),
)
WRITING = (
    _tool(
        "create_event", "Add an event. With no end, it lasts an hour or its day. The user may be asked first.", Creating
    ),
    _tool(
        "update_event",
        "Change what is given of an event. To move it, give both start and end.",
        Updating,
        destructive=True,
    ),
    _tool("delete_event", "Delete an event.", Deleting, destructive=True),
)


def given(arguments: dict[str, Any], shape: type[Given]) -> Given:
    try:
        return msgspec.convert(arguments, shape)
    except msgspec.ValidationError as error:
        raise Refused(f"The arguments are wrong: {text.shorten(str(error), 200)}. See the tool's schema.") from None


def _times(start: str, end: str, zone: ZoneInfo) -> tuple[str, str]:
    try:
        first = model.in_zone(model.when_of(start.strip()), zone)
        usual = first.astimezone(UTC) + timedelta(hours=1) if isinstance(first, datetime) else first + timedelta(days=1)
        last = model.in_zone(model.when_of(end.strip()) if end else usual, zone)
    except (ValueError, OverflowError):
        raise Refused("Write start and end like 2030-01-31T09:00, or like 2030-01-31 for all day.") from None
    if type(first) is not type(last):
        raise Refused("Give start and end both with a time of day, or both without.")
    if last == first and not isinstance(first, datetime):
        last = usual
    if model.moment(last.isoformat(), zone) < model.moment(first.isoformat(), zone):
        raise Refused("The end is before the start. Swap them.")
    return first.isoformat(), last.isoformat()


def _plain(written: str | msgspec.UnsetType) -> str | None:
    return None if written is msgspec.UNSET else text.harmless(written)


def draft_of(asked: Creating | Updating, zone: ZoneInfo) -> Draft:
    attendees = tuple(dict.fromkeys(map(str.strip, asked.attendees))) if isinstance(asked, Creating) else ()
    for address in attendees:
        if not _ADDRESS.fullmatch(address):
            raise Refused(f"{address[:80]!r} is no mail address. Give each alone, like ann@example.com.")
    if isinstance(asked, Updating) and bool(asked.start) != bool(asked.end):
        raise Refused("To move an event, give both start and end.")
    start, end = _times(asked.start, asked.end, zone) if asked.start or isinstance(asked, Creating) else (None, None)
    draft = Draft(_plain(asked.title), start, end, _plain(asked.location), _plain(asked.notes), attendees)
    if draft == Draft():
        raise Refused("Nothing would change. Give a title, a location, notes, or start and end.")
    return draft


def in_words(draft: Draft, zone: ZoneInfo) -> list[str]:
    when = draft.start and draft.end and Event("", "", draft.start, draft.end, "T" not in draft.start).when
    parts = {"Title": draft.title, "When": when and f"{when} ({zone.key})", "Where": draft.location}
    parts["Sends invitations to"] = ", ".join(draft.attendees)
    return [f"{label}: {text.visible(value)}" for label, value in parts.items() if value]


def gaps(events: list[Event], span: Span, asked: Finding, now: datetime) -> Iterator[dict[str, Any]]:
    """An all-day event, such as a birthday, takes up no time."""
    try:
        opens, closes = quiet_minutes(asked.hours) if asked.hours != "00:00-24:00" else (0, 0)
    except ValueError:
        raise Refused(f"{asked.hours[:40]!r} is not a part of the day. Write it like 09:00-17:00.") from None
    busy = sorted(it.times(span.zone) for it in events if not (it.all_day or it.leaves_free))
    for number in range((span.last - span.first).days + 1):
        midnight = datetime.combine(span.first + timedelta(days=number), time(), span.zone)
        free = max(midnight + timedelta(minutes=opens), now).astimezone(UTC)
        evening = (midnight + timedelta(days=closes <= opens, minutes=closes)).astimezone(UTC)
        for start, end in (*(it for it in busy if it[0] < evening and it[1] > free), (evening, evening)):
            if (minutes := (start - free) // timedelta(minutes=1)) >= asked.minutes:
                first, last = (it.astimezone(span.zone).isoformat() for it in (free, start))
                yield {"start": first, "end": last, "minutes": minutes}
            free = max(free, end)
