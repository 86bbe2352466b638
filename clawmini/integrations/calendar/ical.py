"""The iCalendar format. This runs as a process of its own, so that no calendar can hold up or fill the server."""

import contextlib
import gc
import hashlib
import re
import resource
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Any

import icalendar
import msgspec
import recurring_ical_events

from clawmini.config.timing import zone_named
from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.integrations.calendar import model
from clawmini.integrations.calendar.model import Draft, Event, Reading, Skipped, Span, When
from clawmini.integrations.calendar.parser import Change, Create, Done, Expand, Job

_FOLD = re.compile(rb"\n[ \t]")
_START = re.compile(rb"^BEGIN:(VEVENT|VTIMEZONE|VTODO|VJOURNAL)$", re.MULTILINE | re.IGNORECASE)
_TIMES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID")
_A_DAY = timedelta(days=1)
_UID_CHARACTERS = 1000


class _Endless(BaseException):
    """No Exception, because the libraries catch those and go on."""


class _Unreadable(Exception):
    pass


def _give_up(*_: object) -> None:
    raise _Endless


@contextlib.contextmanager
def _in_time() -> Iterator[None]:
    signal.setitimer(signal.ITIMER_VIRTUAL, limits.CALENDAR_SERIES_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _written(block: str, name: str) -> str:
    """A property's value, without a parse. An alarm inside the event may have one of that name too."""
    own = re.sub(r"(?is)\nBEGIN:VALARM.*?\nEND:VALARM", "", block)
    found = re.search(rf"(?im)^{name}(?:;[^:\n]*)?:(.*)", own)
    return found[1].strip() if found else ""


def _uid(block: str) -> str:
    """A digest stands in for one that is missing, huge, or made to look like the id of another's instance."""
    uid = _written(block, "UID")
    if 0 < len(uid) <= _UID_CHARACTERS and not re.search(rf"#{model.STAMP}$", uid):
        return uid
    marks = uid or f"{_written(block, 'SUMMARY')} {_written(block, 'DTSTART')}"
    return hashlib.sha256(marks.encode()).hexdigest()[:16]


def _blocks(data: bytes) -> Iterator[tuple[str, str]]:
    """Each is parsed alone, so that a bad one spoils no other. A line may be folded in the middle of a letter."""
    lines = _FOLD.sub(b"", data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")).split(b"\n")
    parts = _START.split(b"\n".join(map(bytes.rstrip, lines)))
    yield "VCALENDAR", _decoded(parts[0])
    for kind, rest in zip(map(bytes.decode, parts[1::2]), parts[2::2], strict=True):
        body = re.split(rf"(?im)^END:(?:{kind}|VCALENDAR)\s*$", _decoded(rest), maxsplit=1)[0]
        yield kind.upper(), f"BEGIN:{kind}{body}END:{kind}\n"


def _parsed(block: str) -> Any:
    component: Any = icalendar.Component.from_ical(block.replace("tzone://Microsoft/Utc", "UTC"))
    for name, _ in component.errors:
        if name in _TIMES:
            raise _Unreadable(f"its {name} cannot be read")
    if "DTSTART" not in component:
        if "RECURRENCE-ID" not in component:
            raise _Unreadable("it has no start")
        component["DTSTART"] = component["RECURRENCE-ID"]
    start = component["DTSTART"]
    if isinstance(start.dt, datetime) and not start.dt.tzinfo and "TZID" in start.params:
        raise _Unreadable(f"its time zone {model.one_line(start.params['TZID'])!r} is unknown")
    if isinstance(start.dt, datetime) and isinstance(rule := component.get("RRULE"), dict):
        for last in rule.get("UNTIL", ()):
            if not isinstance(last, datetime):  # A date alone means all of that day.
                end = datetime.combine(last, time(23, 59, 59), start.dt.tzinfo)
                rule["UNTIL"] = [end.astimezone(UTC) if end.tzinfo and end.year < 9999 else end]
    return component


def _stamp(when: When) -> str:
    if not isinstance(when, datetime):
        return f"{when:%Y%m%d}"
    return f"{when.astimezone(UTC):%Y%m%dT%H%M%SZ}" if when.tzinfo else f"{when:%Y%m%dT%H%M%S}"


def _repeats(components: list[Any]) -> bool:
    return any(name in it for it in components for name in ("RRULE", "RDATE", "RECURRENCE-ID"))


def _instances(uid: str, blocks: list[str], usual_zone: str, span: Span) -> list[Event]:
    calendar = icalendar.Calendar({"X-WR-TIMEZONE": usual_zone} if usual_zone else {})
    calendar.subcomponents = list(map(_parsed, blocks))
    for component in calendar.subcomponents:
        component["UID"] = uid
    repeats, found = _repeats(calendar.subcomponents), []
    instances: list[Any] = recurring_ical_events.of(calendar).between(span.start - _A_DAY, span.end + _A_DAY)
    if len(instances) > limits.CALENDAR_INSTANCES:
        raise _Endless
    for it in instances:
        if str(it.get("STATUS", "")).upper() == "CANCELLED":
            continue
        original = it.get("RECURRENCE-ID")
        if original is None or "RANGE" in original.params:
            original = it["DTSTART"]
        event = model.event_of(
            f"{uid}#{_stamp(original.dt)}" if repeats else uid,
            it["DTSTART"].dt,
            it["DTEND"].dt,
            span.zone,
            series=uid if repeats else "",
            title=it.get("SUMMARY"),
            location=it.get("LOCATION"),
            notes=it.get("DESCRIPTION"),
            leaves_free=str(it.get("TRANSP", "")).upper() == "TRANSPARENT",
        )
        found.append(event)
    return found


def _expand(job: Expand) -> Reading:
    span, usual_zone = Span(job.first, job.last, zone_named(job.zone)), ""
    series: dict[str, list[str]] = defaultdict(list)
    zones = set()
    for kind, block in _blocks(job.data):
        if kind == "VCALENDAR":
            with contextlib.suppress(Refused):
                usual_zone = (name := _written(block, "X-WR-TIMEZONE")) and zone_named(name).key
        elif kind == "VTIMEZONE" and block not in zones:
            zones.add(block)
            with contextlib.suppress(Exception, _Endless), _in_time():  # The library remembers it by its name.
                icalendar.Component.from_ical(block)
        elif kind == "VEVENT":
            series[_uid(block)].append(block)
    reading = Reading([], [])
    for uid, blocks in series.items():
        try:
            with _in_time():
                reading.events.extend(_instances(uid, blocks, usual_zone, span))
        except (_Endless, Exception) as error:
            most = f"{limits.CALENDAR_INSTANCES:,} times, or {limits.CALENDAR_SERIES_SECONDS} s of work"
            cause = str(error) if isinstance(error, _Unreadable) else "its times or its rule of repetition are invalid"
            cause = f"it repeats beyond the limit of {most}" if isinstance(error, _Endless | MemoryError) else cause
            name = model.one_line(_written(blocks[0], "SUMMARY") or uid)
            reading.skipped.append(Skipped(uid, f"The event {name!r} is skipped: {cause}."))
        model.check_count(reading)
    return reading


def _set(component: Any, name: str, value: object) -> None:
    component.pop(name, None)
    if value != "":
        component.add(name, value)


def _write(component: Any, draft: Draft, now: datetime) -> None:
    for name, value in (("SUMMARY", draft.title), ("LOCATION", draft.location), ("DESCRIPTION", draft.notes)):
        if value is not None:
            _set(component, name, value)
    if draft.start and draft.end:
        component.pop("DURATION", None)
        for name, written in (("DTSTART", draft.start), ("DTEND", draft.end)):
            when = model.when_of(written)
            _set(component, name, when.astimezone(UTC) if isinstance(when, datetime) else when)
    _set(component, "SEQUENCE", int(component.get("SEQUENCE", 0)) + ("DTSTAMP" in component))
    _set(component, "DTSTAMP", now)


def _create(job: Create) -> bytes:
    calendar: Any = icalendar.Calendar({"VERSION": "2.0", "PRODID": "-//clawmini//EN"})
    event: Any = icalendar.Event({"UID": job.uid})
    _write(event, job.draft, job.now)
    for address in job.draft.attendees:
        event.add("ATTENDEE", f"mailto:{address}", {"RSVP": "TRUE", "PARTSTAT": "NEEDS-ACTION"})
    if job.draft.attendees:
        event.add("ORGANIZER", f"mailto:{job.organizer}")
    calendar.add_component(event)
    return bytes(calendar.to_ical())


def _instance(calendar: Any, stamp: str) -> Any:
    """The component that is only that instance's. It is made from the series if there is none yet."""
    for component in calendar.walk("VEVENT"):
        if "RECURRENCE-ID" in component and _stamp(component["RECURRENCE-ID"].dt) == stamp:
            return component
    day = datetime.fromisoformat(stamp[:8])
    near: list[Any] = recurring_ical_events.of(calendar).between(day - _A_DAY, day + 2 * _A_DAY)
    for component in near:
        if _stamp(component["DTSTART"].dt) == stamp:
            _set(component, "RECURRENCE-ID", component["DTSTART"].dt)
            calendar.add_component(component)
            return component
    raise NotFound("That series has no such event. List the events again, and use an id from there.")


def _change(job: Change) -> bytes:
    """Nothing, if nothing is left of it."""
    calendar: Any = icalendar.Calendar.from_ical(job.data)
    events = calendar.walk("VEVENT")
    master = next((it for it in events if "RECURRENCE-ID" not in it), None)
    if job.stamp and job.draft:
        _write(_instance(calendar, job.stamp), job.draft, job.now)
    elif job.stamp:
        instance = _instance(calendar, job.stamp)
        calendar.subcomponents = [it for it in calendar.subcomponents if it is not instance]
        if master is not None:
            master.add("EXDATE", instance["RECURRENCE-ID"].dt)
            _write(master, Draft(), job.now)
    elif job.draft:
        if job.draft.start and _repeats(events):
            raise Refused(model.WHOLE_SERIES)
        for event in events:
            _write(event, job.draft, job.now)
    return bytes(calendar.to_ical()) if calendar.walk("VEVENT") else b""


def _do(job: Job) -> Done:
    try:
        if isinstance(job, Expand):
            return Done(reading=_expand(job))
        with _in_time():
            return Done(data=_create(job) if isinstance(job, Create) else _change(job))
    except Refused as refusal:
        return Done(problem=str(refusal))
    except (_Endless, ValueError):
        return Done(problem="That event cannot be read. Change it in a calendar app.")


def main() -> None:
    gc.freeze()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, _give_up)
    for kind, most in (
        (resource.RLIMIT_CPU, limits.CALENDAR_PARSE_SECONDS),
        (resource.RLIMIT_AS, limits.CALENDAR_MEMORY_BYTES),
        (resource.RLIMIT_CORE, 0),
    ):
        with contextlib.suppress(ValueError, OSError):  # It is lower already, or macOS has no such limit.
            resource.setrlimit(kind, (most, most))
    sys.stdout.buffer.write(msgspec.msgpack.encode(_do(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Job))))


if __name__ == "__main__":
    main()
