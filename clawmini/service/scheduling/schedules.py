"""When a job is due: reading its schedule, and finding and counting its slots. Instants are in milliseconds."""

import bisect
import contextlib
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from email.utils import parsedate_to_datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from clawmini.config.schema import seconds
from clawmini.config.timing import instant_of, local, zone_named
from clawmini.core.errors import Refused
from clawmini.core.events import Schedule
from clawmini.service.times import timestamp

_HOUR, _DAY = 3600, 86400
_YEARS = range(1971, 2200)
_LONGEST_CRON = 200
_LENGTH = re.compile(r"\s*\d[\d.]*\s*[A-Za-z]+\s*")
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_CRON_EXAMPLE = 'Write minute, hour, day, month and weekday, as in "30 7 * * MON-FRI". Seconds may come first.'


class Slots:
    """A schedule with one slot. `names_hours` is whether its author chose the hours, and not just a rhythm."""

    names_hours = True

    def __init__(self, anchor: int) -> None:
        self._anchor = anchor

    def after(self, instant: int) -> int | None:
        return self._anchor if self._anchor > instant else None

    def count(self, first: int, last: int) -> int:
        """How many slots there are from one slot to another, with both. It never walks through them."""
        return 1

    def a_day(self) -> int:
        """How many slots come again on a day that has any."""
        return 0

    def shortest_gap(self) -> float:
        """In seconds."""
        return float("inf")

    def coming(self, instant: int) -> Iterator[int]:
        while (slot := self.after(instant)) is not None:
            yield (instant := slot)

    def latest(self, first: int, now: int) -> int:
        """The last slot up to `now`, given one that is no later."""
        while (second := self.after(first)) is not None and second <= now:
            middle = (second + now) // 2
            later = self.after(middle)
            first, now = (later, now) if later is not None and later <= now else (second, middle)
        return first


class _Interval(Slots):
    names_hours = False

    def __init__(self, anchor: int, length: int) -> None:
        super().__init__(anchor)
        self._length = length

    def after(self, instant: int) -> int | None:
        return instant + 1000 * self._length - (instant - self._anchor) % (1000 * self._length)

    def count(self, first: int, last: int) -> int:
        return (last - first) // (1000 * self._length) + 1

    def a_day(self) -> int:
        return -(-_DAY // self._length)

    def shortest_gap(self) -> float:
        return self._length


def _offset(instant: int, zone: ZoneInfo) -> int:
    return round((local(instant, zone).utcoffset() or timedelta()).total_seconds())


def _wall(instant: int, zone: ZoneInfo) -> int:
    """What the zone's clocks show, as seconds since they showed 1970."""
    return instant // 1000 + _offset(instant, zone)


class _PartOfAnHour(_Interval):
    """It keeps its rhythm when the clocks change."""

    def __init__(self, length: int, zone: ZoneInfo) -> None:
        super().__init__(0, length)
        self._zone = zone

    def after(self, instant: int) -> int | None:
        return 1000 * (instant // 1000 + self._length - _wall(instant, self._zone) % self._length)


class _PartOfADay(_PartOfAnHour):
    """It keeps its times of day, as cron does: a skipped one comes when the clocks change, a repeated one once."""

    def after(self, instant: int) -> int | None:
        wall = _wall(instant, self._zone)
        while True:
            wall += self._length - wall % self._length
            for shown in itertools.count(wall, 60):
                slot = instant_of(datetime.fromtimestamp(shown, UTC).replace(tzinfo=self._zone))
                if _wall(slot, self._zone) == shown:
                    break
            if slot > instant:
                return slot

    def count(self, first: int, last: int) -> int:
        return _wall(last, self._zone) // self._length - _wall(first, self._zone) // self._length + 1


class _Cron(Slots):
    """cronsim finds the minutes. It minds the clocks' changes only with five fields, so the seconds are added here."""

    def __init__(self, expression: str, zone: ZoneInfo) -> None:
        self._zone = zone
        self._fields = CronSim(_NICKNAMES.get(expression.lower(), expression.replace("?", "*")), datetime.min)
        self._seconds, self._minutes, self._hours = map(
            sorted, (self._fields.seconds, self._fields.minutes, self._fields.hours)
        )
        minute, hour = self._fields.parts[1:3]
        self.names_hours = not hour.startswith("*") and len(self._hours) < 24
        self._keeps_its_times = not hour.startswith("*") and not minute.startswith("*")

    def after(self, instant: int) -> int | None:
        for minute in CronSim(" ".join(self._fields.parts[1:]), local(instant - 60_000, self._zone)):
            start = instant_of(minute)
            passed = bisect.bisect(self._seconds, (instant - start) // 1000)
            if passed < len(self._seconds):
                return start + 1000 * self._seconds[passed]
        return None

    def _up_to(self, second_of_day: int) -> int:
        """The slots of a day up to that second."""
        hour, minute, second = second_of_day // _HOUR, second_of_day // 60 % 60, second_of_day % 60
        minutes = bisect.bisect_left(self._hours, hour) * len(self._minutes)
        if hour not in self._hours:
            return minutes * len(self._seconds)
        minutes += bisect.bisect_left(self._minutes, minute)
        return minutes * len(self._seconds) + (bisect.bisect(self._seconds, second) if minute in self._minutes else 0)

    def _between(self, start: int, end: int) -> int:
        """The slots after one reading of the clock, up to another."""
        total = 0
        for midnight in range(start - start % _DAY, end + 1, _DAY):
            day = datetime.fromtimestamp(midnight, UTC).date()
            if day.month in self._fields.months and self._fields.match_day(day):
                total += self._up_to(min(end - midnight, _DAY - 1))
                total -= self._up_to(start - midnight) if start >= midnight else 0
        return total

    def count(self, first: int, last: int) -> int:
        zone = self._zone
        if self._keeps_its_times:
            return 1 + self._between(_wall(first, zone), _wall(last, zone))
        total = 1
        while first < last:  # In stretches during which the clocks do not change.
            offset = _offset(first + 1000, zone)
            stretch = range(first + 1000, min(last, first + 7000 * _DAY) + 1, 1000)
            end = stretch[bisect.bisect(stretch, False, key=lambda at: _offset(at, zone) != offset) - 1]
            total += self._between(first // 1000 + offset, end // 1000 + offset)
            first = end
        return total

    def a_day(self) -> int:
        return self._up_to(_DAY - 1)

    def shortest_gap(self) -> float:
        times = [h * _HOUR + m * 60 + s for h in self._hours for m in self._minutes for s in self._seconds]
        return min(later - earlier for earlier, later in itertools.pairwise([*times, times[0] + _DAY]))


def slots_of(schedule: Schedule, anchor: int) -> Slots:
    """`anchor` is any slot of the job. An interval that is not aligned to the clock counts from there."""
    if schedule.kind == "at":
        return Slots(instant_of(datetime.fromisoformat(schedule.value)))
    zone = zone_named(schedule.zone)
    if not _LENGTH.fullmatch(schedule.value):
        return _Cron(schedule.value, zone)
    length = int(seconds(schedule.value))
    if _DAY % length:
        return _Interval(anchor, length)
    return _PartOfADay(length, zone) if _HOUR % length else _PartOfAnHour(length, zone)


def _moment(given: str, zone: ZoneInfo, now: int) -> datetime:
    if found := _TIME_OF_DAY.fullmatch(given):
        today = datetime.combine(local(now, zone).date(), time(int(found[1]), int(found[2])), zone)
        return today if instant_of(today) > now else today + timedelta(days=1)
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(given.upper())
    return parsedate_to_datetime(given)


def read_time(given: str, zone: ZoneInfo, now: int) -> int:
    """A length of time from now, the next such time of day, or a date. One with no offset is in `zone`."""
    with contextlib.suppress(ValueError, OverflowError):
        if _LENGTH.fullmatch(given):
            return now + round(1000 * seconds(given))
        moment = _moment(given.strip(), zone, now)
        if moment.year in _YEARS:
            return instant_of(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    example = f"{local(now + 1000 * _DAY, zone):%Y-%m-%d}T09:00"
    raise Refused(f"{given[:100]!r} is not a time. Write it like 20m, 2h, 18:30, {example} or {example}+01:00.")


def _check_rhythm(schedule: Schedule) -> None:
    value = schedule.value
    if schedule.kind == "every" and len(value.split()) < 5 and not value.startswith("@"):
        with contextlib.suppress(ValueError):
            if _LENGTH.fullmatch(value) and seconds(value) % 1 == 0:
                return
        raise Refused(f"{value[:100]!r} is not an interval. Write it like 30s, 15m, 4h or 1d.")
    try:
        if len(value) > _LONGEST_CRON:
            raise CronSimError("it is too long")
        _Cron(value, zone_named(schedule.zone))
    except (CronSimError, TypeError, AssertionError) as error:  # cronsim trips over some steps, as in 1#2,5/2.
        cause = f": {str(error).lower()}" if isinstance(error, CronSimError) else ""
        raise Refused(f"{value[:100]!r} is not a cron schedule{cause}. {_CRON_EXAMPLE}") from None


def read(given: Schedule, now: int) -> tuple[Schedule, int]:
    """The schedule as it is stored, and its first slot. That of a one-off job may be past."""
    zone = zone_named(given.zone)
    if given.kind == "at":
        instant = read_time(given.value, zone, now)
        return Schedule("at", timestamp(instant), given.zone), instant
    schedule = Schedule(given.kind, " ".join(given.value.split()), given.zone)
    _check_rhythm(schedule)
    first = slots_of(schedule, now - now % 1000).after(now)
    if first is None:
        raise Refused(f"The schedule {schedule.value!r} never comes. {_CRON_EXAMPLE}")
    return schedule, first
