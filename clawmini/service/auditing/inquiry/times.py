"""Times as people type them. Instants are in milliseconds since the epoch."""

import contextlib
import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from clawmini.core.errors import Refused

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 7 * 86400}
_SHORT_UNITS = {"sec": "s", "secs": "s", "mins": "m", "hr": "h", "hrs": "h"}
_AMOUNT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+) ?")
_NAMED_DAY = re.compile(r"(today|yesterday)?(?:(?:^| )([0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?))?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Span(NamedTuple):
    """The first and last instant that a time stands for: a date is its whole day, and a clock's time its second."""

    first: int
    last: int


def local_time(instant: int, zone: tzinfo) -> str:
    seconds, fraction = divmod(instant, 1000)
    moment = datetime.fromtimestamp(seconds, zone).replace(microsecond=1000 * fraction)
    return moment.isoformat(timespec="milliseconds")


def _instant(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _whole_day(day: date, zone: tzinfo) -> Span:
    midnights = (datetime.combine(each, time(), zone) for each in (day, day + timedelta(days=1)))
    first, following = map(_instant, midnights)
    return Span(first, following - 1)


def _seconds_ago(words: str) -> float | None:
    words = words.removesuffix(" ago")
    if not words or _AMOUNT.sub("", words):
        return None
    total = 0.0
    for amount, unit in _AMOUNT.findall(words):
        name = next((name for name in _UNITS if name.startswith(_SHORT_UNITS.get(unit, unit))), None)
        if name is None:
            return None
        total += float(amount) * _UNITS[name]
    return total


def _span(words: str, now: int, zone: tzinfo) -> Span:
    if (seconds := 0 if words == "now" else _seconds_ago(words)) is not None:
        instant = max(0, now - round(seconds * 1000))
        return Span(instant, instant)
    if words and (named := _NAMED_DAY.fullmatch(words)):
        day = datetime.fromtimestamp(now // 1000, zone).date() - timedelta(days=named[1] == "yesterday")
        if not named[2]:
            return _whole_day(day, zone)
        words = f"{day}T{named[2].zfill(5 if named[2].count(':') == 1 else 8)}"
    if _DAY.fullmatch(words):
        return _whole_day(date.fromisoformat(words), zone)
    moment = datetime.fromisoformat(words.upper())
    instant = _instant(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    return Span(instant, instant if "." in words else instant + 999)


def parse_time(typed: str, now: int, zone: tzinfo) -> Span:
    with contextlib.suppress(ValueError, OverflowError):
        return _span(" ".join(typed.lower().split()), now, zone)
    raise Refused(
        f"{typed[:60]!r} is not a time. Write it like 2026-03-01, 2026-03-01T14:30, 14:30, yesterday, "
        "or 2h for two hours ago (s, m, h, d or w)."
    )
