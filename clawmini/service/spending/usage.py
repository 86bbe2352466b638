"""Tokens and cost, by the user's days, and by agent, model and kind of turn."""

import contextlib
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from clawmini.config import timing
from clawmini.config.agents import Agent
from clawmini.config.manifest import KINDS
from clawmini.config.validation import did_you_mean
from clawmini.core import limits, usage_wording
from clawmini.core.budgets import in_force, reached
from clawmini.core.errors import Damaged, NotFound, Refused
from clawmini.service.runtime import Runtime
from clawmini.service.spending import budgets
from clawmini.store.usage import Reading, Tally, Use

Key = TypeVar("Key")

DEFAULT_DAYS = 7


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


class Only(NamedTuple):
    """`model` is a part of a name."""

    agent: str | None = None
    model: str | None = None
    kind: str | None = None

    def has(self, use: Use) -> bool:
        is_the_model = (self.model or "").lower() in model_of(use).lower()
        return self.agent in (None, use.agent) and self.kind in (None, use.kind) and is_the_model


class Figures(msgspec.Struct, rename="camel"):
    """A figure is null where no run reported it. Where only some did, it is the sum of those."""

    runs: int
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    runs_without_tokens: int
    runs_without_cost: int


class NamedFigures(Figures):
    name: str


class BudgetAmounts(msgspec.Struct):
    turns: int | None
    tokens: int | None
    cost: float | None


class BudgetToday(msgspec.Struct):
    agent: str
    limits: BudgetAmounts
    spent: BudgetAmounts
    raised: bool
    reached: bool


class WindowLeft(msgspec.Struct, rename="camel"):
    """`remaining` is a share from 0 to 1. Times are in the user's zone."""

    agent: str
    driver: str
    name: str
    remaining: float | None
    resets_at: str | None
    has_reset: bool
    reported_at: str


class UsageOverview(msgspec.Struct, rename="camel"):
    """Delegated runs are in `delegated` alone, by their integration."""

    timezone: str
    first: date = msgspec.field(name="from")
    last: date = msgspec.field(name="to")
    total: Figures
    by_day: list[NamedFigures]
    by_agent: list[NamedFigures]
    by_model: list[NamedFigures]
    by_kind: list[NamedFigures]
    delegated: list[NamedFigures]
    budgets: list[BudgetToday]
    windows: list[WindowLeft]


def model_of(use: Use) -> str:
    return use.model or (f"{use.driver}'s default" if use.driver else usage_wording.UNKNOWN)


def has_tokens(tally: Tally) -> bool:
    return not tally.runs or tally.uncounted < tally.runs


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


def ranked(rows: Iterable[Row], by: Callable[[Row], str]) -> dict[str, Tally]:
    return dict(sorted(summed(rows, by).items(), key=lambda pair: -pair[1].input_tokens - pair[1].output_tokens))


def _figures(tally: Tally) -> Figures:
    counts = tally.input_tokens, tally.cached_tokens, tally.output_tokens
    read, cached, written = (count if has_tokens(tally) else None for count in counts)
    cost = known_cost(tally)
    return Figures(tally.runs, read, cached, written, cost and round(cost, 9), tally.uncounted, tally.unpriced)


def _named(sums: dict[str, Tally]) -> list[NamedFigures]:
    return [NamedFigures(**msgspec.structs.asdict(_figures(tally)), name=name) for name, tally in sums.items()]


async def _budget_today(runtime: Runtime, agent: Agent) -> BudgetToday:
    budget, account = budgets.budget_of(agent), await budgets.account_now(runtime, agent)
    most, spent = in_force(budget, account), account.spent
    tokens, cost = (spent.tokens or None, spent.cost or None) if spent.turns else (spent.tokens, spent.cost)
    return BudgetToday(
        agent.id,
        BudgetAmounts(most.turns or None, most.tokens or None, most.cost or None),
        BudgetAmounts(spent.turns, tokens, cost),
        raised=most != budget,
        reached=bool(reached(most, spent)),
    )


def _window_left(reading: Reading, now: int, zone: ZoneInfo) -> WindowLeft:
    window = reading.window
    has_reset = window.resets_at is not None and window.resets_at <= now
    remaining = None if has_reset or window.used is None else round(1 - window.used, 4)
    resets_at = timing.local(window.resets_at, zone).isoformat() if window.resets_at else None
    reported_at = timing.local(reading.time, zone).isoformat()
    return WindowLeft(reading.agent, reading.driver, window.name, remaining, resets_at, has_reset, reported_at)


async def allowances(runtime: Runtime, agent_id: str | None = None) -> tuple[list[BudgetToday], list[WindowLeft]]:
    """Today's budgets and the subscriptions' windows, of the agents that there are now."""
    settings = runtime.settings.current()
    agents = {name: agent for name, agent in settings.agents.items() if agent_id in (None, name)}
    found = []
    for agent in agents.values():
        if any(msgspec.structs.astuple(budgets.budget_of(agent))):
            with contextlib.suppress(Damaged):  # `status` tells of that.
                found.append(await _budget_today(runtime, agent))
    readings = sorted(await runtime.views.usage.readings(), key=lambda it: (it.agent, it.driver, it.window.name))
    zone, now = timing.user_zone(settings.file), runtime.clock()
    return found, [_window_left(reading, now, zone) for reading in readings if reading.agent in agents]


async def overview(runtime: Runtime, day_count: int, only: Only) -> UsageOverview:
    found, settings = await report(runtime, day_count), runtime.settings.current()
    agents = {*settings.agents, *settings.broken, *(row.use.agent for row in (*found.own, *found.delegated))}
    if only.agent is not None and only.agent not in agents:
        raise NotFound(f"There is no agent {only.agent[:80]!r}. {did_you_mean(only.agent[:80], agents)}")
    if only.kind is not None and only.kind not in KINDS:
        raise Refused(f"{only.kind[:80]!r} is not a kind of turn. {did_you_mean(only.kind[:80], KINDS)}")
    own, delegated = ([row for row in rows if only.has(row.use)] for rows in (found.own, found.delegated))
    return UsageOverview(
        found.zone,
        found.days[0],
        found.days[-1],
        _figures(total(own)),
        _named(summed(own, lambda row: row.day.isoformat())),
        _named(ranked(own, lambda row: row.use.agent)),
        _named(ranked(own, lambda row: model_of(row.use))),
        _named(ranked(own, lambda row: row.use.kind)),
        _named(ranked(delegated, lambda row: row.use.delegated)),
        *await allowances(runtime, only.agent),
    )
