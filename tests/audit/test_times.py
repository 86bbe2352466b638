from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from clawmini.core.errors import Refused
from clawmini.service.auditing.inquiry.times import local_time, parse_time

BERLIN = ZoneInfo("Europe/Berlin")
NOW = int(datetime.fromisoformat("2026-03-30T00:30+02:00").timestamp()) * 1000  # The clocks went on the day before.


@pytest.mark.parametrize(
    ("typed", "first", "last"),
    [
        ("yesterday", "2026-03-29T00:00:00.000+01:00", "2026-03-29T23:59:59.999+02:00"),
        (" Today ", "2026-03-30T00:00:00.000+02:00", "2026-03-30T23:59:59.999+02:00"),
        ("2026-01-05", "2026-01-05T00:00:00.000+01:00", "2026-01-05T23:59:59.999+01:00"),
        ("yesterday 9:05", "2026-03-29T09:05:00.000+02:00", "2026-03-29T09:05:00.999+02:00"),
        ("0:10:07", "2026-03-30T00:10:07.000+02:00", "2026-03-30T00:10:07.999+02:00"),
        ("2026-01-05 14:30:10", "2026-01-05T14:30:10.000+01:00", "2026-01-05T14:30:10.999+01:00"),
        ("2026-01-05T14:30:10.250Z", "2026-01-05T15:30:10.250+01:00", None),
        ("2h", "2026-03-29T22:30:00.000+02:00", None),
        ("1h30m", "2026-03-29T23:00:00.000+02:00", None),
        ("1 day ago", "2026-03-28T23:30:00.000+01:00", None),
        ("now", "2026-03-30T00:30:00.000+02:00", None),
    ],
)
def test_times_are_read_in_the_users_zone(typed, first, last):
    assert [local_time(instant, BERLIN) for instant in parse_time(typed, NOW, BERLIN)] == [first, last or first]


@pytest.mark.parametrize("typed", ["", "soon", "2", "2 months", "-2h", "25:00", "2026-02-30", "9999-12-31", "3/1/2026"])
def test_what_is_no_time_is_refused_with_examples(typed):
    with pytest.raises(Refused, match=r"is not a time\. Write it like"):
        parse_time(typed, NOW, BERLIN)
