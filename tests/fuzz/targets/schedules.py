"""A job's schedule, as `KIND VALUE`, and the times that `audit` takes."""

from zoneinfo import ZoneInfo

from clawmini.core.events import Schedule
from clawmini.service.auditing.inquiry.times import parse_time
from clawmini.service.scheduling import schedules
from tests.fuzz.oracles import may_be_refused

SEEDS = ["cron */5 2-4 L jan,3 *", "cron @daily", "cron 0 9 * * mon#2", "every 90m", "every 1w", "at 2h", "at 02:30"]
SEEDS += ["at 2099-03-29T02:30:00+01:00", "at yesterday 9am", "at 3 days ago"]
_NOW, _ZONE = 1798189000000, "Europe/Zurich"


def run(data):
    kind, _, value = data.decode(errors="replace").partition(" ")
    with may_be_refused():
        span = parse_time(value, _NOW, ZoneInfo(_ZONE))
        assert span.first <= span.last
    if kind in ("cron", "every", "at"):
        with may_be_refused():
            stored, first = schedules.read(Schedule(kind, value, _ZONE), _NOW)
            assert kind == "at" or first > _NOW
            schedules.slots_of(stored, first)


def prepare(folder):
    return run
