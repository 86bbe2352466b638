"""Tokens and cost, by the user's days, and by agent, model and kind of turn."""

from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, TypeVar

from clawmini.config import timing
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.service.runtime import Runtime
from clawmini.store.usage import Tally, Use

Key = TypeVar("Key")


class Row(NamedTuple):
    day: date
    use: Use
    tally: Tally


class Report(NamedTuple):
    """`days` has every day of the span, with or without use. A delegated run is in `delegated`, and not in `own`."""

    zone: str
    days: list[date]
    own: list[Row]
    delegated: list[Row]


def known_cost(tally: Tally) -> float | None:
    """In US dollars, or None where no run's is known. While some are `unpriced`, it is only the least."""
    return None if tally.runs and tally.unpriced == tally.runs else tally.cost


def total(rows: Iterable[Row]) -> Tally:
    return sum((row.tally for row in rows), Tally())


def summed(rows: Iterable[Row], by: Callable[[Row], Key]) -> dict[Key, Tally]:
    sums: dict[Key, Tally] = {}
    for row in rows:
        key = by(row)
        sums[key] = sums.get(key, Tally()) + row.tally
    return sums


async def report(runtime: Runtime, day_count: int) -> Report:
    """For today and the days before it."""
    if not 1 <= day_count <= limits.USAGE_DAYS:
        raise Refused(f"The number of days must be from 1 to {limits.USAGE_DAYS}.")
    zone, now = timing.user_zone(runtime.settings.current().file), runtime.clock()
    today = timing.local(now, zone).date()
    days = [today - timedelta(days=back) for back in reversed(range(day_count))]
    await runtime.views.catch_up()
    quarters = await runtime.views.usage.between(timing.instant_of(datetime.combine(days[0], time(), zone)), now)
    found = (
        Row(timing.local(start, zone).date(), use, tally)
        for start, uses in quarters.items()
        for use, tally in uses.items()
    )
    rows = [Row(*key, tally) for key, tally in sorted(summed(found, lambda row: (row.day, row.use)).items())]
    own = [row for row in rows if not row.use.delegated]
    return Report(zone.key, days, own, [row for row in rows if row.use.delegated])
