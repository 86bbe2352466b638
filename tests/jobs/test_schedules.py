import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.config import timing
from clawmini.config.schema import WorkspaceFile
from clawmini.core.errors import Refused
from clawmini.core.events import Schedule
from clawmini.service.scheduling import schedules
from tests.jobs.conftest import instant

NOW = instant("2026-06-01T12:07:10+02:00")


def slots_of(kind, value, zone="Europe/Berlin", now=NOW):
    schedule, first = schedules.read(Schedule(kind, value, zone), now)
    return schedules.slots_of(schedule, first)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("every", "30s", ["01T12:07:30", "01T12:08:00"]),
        ("every", "4 Hours", ["01T16:00:00", "01T20:00:00"]),
        ("every", "45min", ["01T12:45:00", "01T13:30:00"]),
        ("every", "1d", ["02T00:00:00", "03T00:00:00"]),
        ("every", "7m", ["01T12:14:10", "01T12:21:10"]),
        ("every", "2d", ["03T12:07:10", "05T12:07:10"]),
        ("every", "0 9 * * *", ["02T09:00:00", "03T09:00:00"]),
        ("cron", "5,20 * * * * ?", ["01T12:07:20", "01T12:08:05"]),
        ("cron", "30 7 * * sat,sun", ["06T07:30:00", "07T07:30:00"]),
        ("cron", "@weekly", ["07T00:00:00", "14T00:00:00"]),
        ("at", "20 minutes", ["01T12:27:10"]),
        ("at", "9:05", ["02T09:05:00"]),
        ("at", "2026-06-03 08:00", ["03T08:00:00"]),
        ("at", "2026-06-03T08:00:00.000Z", ["03T10:00:00"]),
        ("at", "Wed, 03 Jun 2026 08:00:00 GMT", ["03T10:00:00"]),
    ],
)
def test_each_way_of_writing_a_schedule(kind, value, expected):
    assert list(itertools.islice(slots_of(kind, value).coming(NOW), 2)) == [
        instant(f"2026-06-{slot}+02:00") for slot in expected
    ]


@pytest.mark.parametrize(
    ("kind", "values", "example"),
    [
        ("cron", ["", "30s", "* * *", "61 * * * *", "0 0 31 2 *", "*/0 * * * *", "0 0 * * 1#2,5/2/x"], "30 7 * *"),
        ("cron", ["0 0 */31 2 MON#5", "0 " * 200], "30 7 * *"),
        ("every", ["", "5", "0m", "-1h", "250ms", "often", "1 fortnight", "99999d"], "15m"),
        ("at", ["", "5", "tomorrow", "2026-02-30", "25:00", "9999-12-31", "0001-01-01", "0s", "\0"], "18:30"),
    ],
)
def test_a_bad_schedule_is_refused_with_an_example(kind, values, example):
    for value in values:
        with pytest.raises(Refused, match=example):
            slots_of(kind, value)


@settings(max_examples=150)
@given(
    st.sampled_from(
        ["15m", "45m", "2h", "7h", "*/20 * * * *", "30 1,2 * * *", "10,50 */30 1-3 * * *", "0 */2 * * SUN"]
    ),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "America/Santiago"]),
    st.sampled_from(["2026-11-01", "2027-03-14", "2026-10-03", "2026-04-04", "2026-09-06"]),
    st.integers(-40 * 3600, 12 * 3600),
    st.integers(1, 60),
)
def test_counting_agrees_with_walking_around_a_change_of_the_clocks(value, zone, day, offset, steps):
    now = instant(f"{day}T00:00Z") + 1000 * offset
    slots = slots_of("every", value, zone, now)
    walked = list(itertools.islice(slots.coming(now), steps + 1))

    assert walked == sorted(set(walked))
    assert slots.latest(walked[0], walked[-1] - 1) == walked[-2]
    # Times in the skipped hour fire as one, and each of them counts.
    merged = 1 if value in ("45m", "2h", "30 1,2 * * *") else 0
    assert len(walked) <= slots.count(walked[0], walked[-1]) <= len(walked) + 2 * merged


def test_the_zone_is_the_setting_or_else_the_machines(monkeypatch):
    monkeypatch.setenv("TZ", ":/usr/share/zoneinfo/Asia/Tokyo")

    assert timing.user_zone(WorkspaceFile()).key == "Asia/Tokyo"
    assert timing.user_zone(WorkspaceFile(timezone="Europe/Oslo")).key == "Europe/Oslo"
    for name, advice in {"berlin": "Europe/Berlin'", "../../etc/passwd": "like", "America": "like", "": "like"}.items():
        with pytest.raises(Refused, match=advice):
            timing.zone_named(name)


@pytest.mark.parametrize(
    ("hours", "now", "end"),
    [
        ("22:00-07:00", "2026-06-01T21:59:59-04:00", None),
        ("22:00-07:00", "2026-06-01T22:00-04:00", "2026-06-02T07:00-04:00"),
        ("22:00-07:00", "2026-11-01T01:30-04:00", "2026-11-01T07:00-05:00"),
        ("22:00-07:00", "2026-06-02T07:00-04:00", None),
        ("22:00-01:30", "2026-11-01T01:10-05:00", "2026-11-01T01:30-05:00"),
        ("13:00 - 24:00", "2026-06-01T23:00-04:00", "2026-06-02T00:00-04:00"),
    ],
)
def test_quiet_hours_end_by_the_users_clock(hours, now, end):
    file = WorkspaceFile(timezone="America/New_York", quiet_hours=hours)

    assert timing.quiet_until(file, instant(now)) == (end and instant(end))
