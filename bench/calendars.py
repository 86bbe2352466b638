"""What it costs to read a large calendar, and to poll it again unchanged."""

import time
from collections.abc import Iterator
from datetime import date, timedelta

from bench.measurements import Row
from bench.rig import medians, running

_EVENTS = 10_000


def _feed(today: date, version: int) -> bytes:
    """Ten years, of which the last is to come. One event in fifty repeats."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", f"PRODID:bench {version}"]
    for number in range(_EVENTS):
        start = f"TZID=Europe/Berlin:{today + timedelta(days=365 - number % 3650):%Y%m%d}T{8 + number % 9:02}"
        lines += ["BEGIN:VEVENT", f"UID:{number}@example.com", "DTSTAMP:20200101T000000Z", f"SUMMARY:Event {number}"]
        lines += [f"DTSTART;{start}0000", f"DTEND;{start}4500", "LOCATION:Room 1", "DESCRIPTION:What it is about"]
        lines += ["RRULE:FREQ=WEEKLY;COUNT=30"] * (number % 50 == 0) + ["END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).encode()


def large_calendar() -> Iterator[Row]:
    """The figures are all of `POST /api/observers/poll`. The libraries parse the same file, for the same days."""
    import icalendar
    import recurring_ical_events

    today = date.today()
    with running("none", {}) as rig:
        path, connection = rig.workspace.root / "large.ics", rig.connect()
        path.write_bytes(_feed(today, 0))
        connection.call("POST", "/api/accounts", {"key": "large", "kind": "calendar", "settings": {"ics": str(path)}})

        def poll() -> None:
            [polled] = connection.call("POST", "/api/observers/poll", {})
            assert polled["healthy"], polled

        def change() -> None:
            path.write_bytes(_feed(today, time.monotonic_ns()))

        def libraries() -> None:
            calendar = icalendar.Calendar.from_ical(path.read_bytes())
            assert recurring_ical_events.of(calendar).between(today - timedelta(days=7), today + timedelta(days=120))

        _, changed, unchanged, baseline = medians(change, poll, poll, libraries, rounds=3)
    libraries_take = f"libraries {baseline:.0f} ms"
    yield Row("A calendar of 10,000 events", f"{changed:.0f} ms", libraries_take, changed / baseline, 1.5)
    yield Row("Polling it unchanged", f"{unchanged:.0f} ms", libraries_take, unchanged / baseline, 0.1)
