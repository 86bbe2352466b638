"""What has changed in a calendar's coming days, between two polls."""

from collections import defaultdict
from datetime import date, datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import limits, text
from clawmini.core.content import Observation
from clawmini.integrations.calendar.model import Event, Reading, Span

_DETAILS = 10


class Seen(Struct, frozen=True):
    """A calendar's cursor: its events up to the day `last`. Reminders and the morning routine read it too."""

    zone: str
    last: date
    events: list[Event]
    skipped: list[str] = []


class _Change(NamedTuple):
    old: Event | None
    new: Event | None

    @property
    def kind(self) -> str:
        return "added" if not self.old else "moved" if self.new else "removed"

    @property
    def event(self) -> Event:
        event = self.new or self.old
        assert event is not None
        return event

    @property
    def when(self) -> str:
        return f"from {self.old.when} to {self.new.when}" if self.old and self.new else self.event.when


def with_known_ids(reading: Reading, before: Seen) -> Reading:
    """Some feeds make up new ids at each download. An event of the same title and times is still the same one."""
    old, new = ({it.id for it in events} for events in (before.events, reading.events))
    gone: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
    for it in reversed(before.events):
        if it.id not in new:
            gone[it.title, it.start, it.end].append(it)

    def known(event: Event) -> Event:
        same = None if event.id in old else gone.get((event.title, event.start, event.end))
        return replace(event, id=same.pop().id) if same else event

    return Reading(list(map(known, reading.events)), reading.skipped)


def seen_in(reading: Reading, window: Span, before: Seen | None) -> Seen:
    """An event that can no longer be read stays as it last was."""
    skipped = sorted({it.id for it in reading.skipped})
    unread = set(skipped)
    kept = [it for it in before.events if it.id in unread or it.series in unread] if before else []
    events = [replace(it, notes="") for it in (*reading.events, *kept) if it.is_within(window)]
    return Seen(window.zone.key, window.last, events, skipped)


def _changes(before: Seen, after: Seen, reading: Reading, window: Span, now: datetime) -> list[_Change]:
    old, new = ({it.id: it for it in events} for events in (before.events, [*after.events, *reading.events]))
    watched = window._replace(last=before.last)  # What lies beyond has only come into view.
    changes = [_Change(it, new.get(it.id)) for it in before.events]
    changes += [_Change(None, it) for it in after.events if it.id not in old and it.is_within(watched)]
    return [
        change
        for change in changes
        if len({it and (it.start, it.end) for it in change}) > 1
        and any(it and it.times(window.zone)[1] >= now for it in change)
    ]


def _paired(changes: list[_Change]) -> list[_Change]:
    """When a whole series moves, its events get new ids. That is a move, and no removal."""
    gone, come = ([it.event for it in changes if it.kind == kind] for kind in ("removed", "added"))
    if not (gone and come):
        return changes
    pairs = [_Change(*pair) for pair in zip(gone, come, strict=False)]
    moved = [it for it in pairs if it.old and it.new and it.old.when != it.new.when]
    rest = [*(_Change(it, None) for it in gone[len(come) :]), *(_Change(None, it) for it in come[len(gone) :])]
    return [*(it for it in changes if it.kind == "moved"), *(moved or rest)]


def _observation(changes: list[_Change]) -> Observation:
    first, more = changes[0], changes[1:]
    summary = f"{first.kind.title()}: {first.event.what}, {first.when}"
    facts = {"change": first.kind, "id": first.event.id, "title": first.event.title, "count": len(changes)}
    facts |= {"start": first.event.start, "end": first.event.end, "allDay": first.event.all_day}
    facts |= {"oldStart": first.old.start, "oldEnd": first.old.end} if first.old and first.new else {}
    summary += f", and {len(more):,} more of its series" if more else ""
    return Observation(summary, tuple(it.when for it in more[:_DETAILS]), facts)


def observations(before: Seen, after: Seen, reading: Reading, window: Span, now: datetime) -> list[Observation]:
    """One for each event or series. `reading` reaches beyond the window, so that a move out of it is seen as that."""
    by_series: dict[str, list[_Change]] = defaultdict(list)
    for change in _changes(before, after, reading, window, now):
        by_series[change.event.series or change.event.id].append(change)
    found = [
        _observation(alike)
        for changes in map(_paired, by_series.values())
        for kind in ("added", "moved", "removed")
        if (alike := [it for it in changes if it.kind == kind])
    ]
    told = set(before.skipped)
    found += [Observation(it.problem, facts={"change": "skipped"}) for it in reading.skipped if it.id not in told]
    if rest := found[limits.CALENDAR_CHANGES :]:
        details = tuple(it.summary for it in rest[:_DETAILS])
        found[limits.CALENDAR_CHANGES :] = [
            Observation(text.count(len(rest), "more change"), details, {"change": "many", "count": len(rest)})
        ]
    return found
