"""The view of what agents have used. It is kept by the quarter of an hour, from which any zone's days can be summed."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from clawmini.config.manifest import kind_of
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.bounded import with_newest
from clawmini.store.connection import Argument
from clawmini.store.entries import Entry
from clawmini.store.log import PAGE, Log

QUARTER = 15 * 60 * 1000
_FIRST_LOOK = 8
_AFTER_ALL_QUARTERS = 2**50  # The newest windows lie in the same sorted set, with this score.
_NEVER_REACHED_A_MODEL = ("login", "rate_limit", "unreachable", "missing_program")


class Use(msgspec.Struct, frozen=True, order=True, array_like=True):
    """`kind` is the kind of turn, and `delegated` the key of the integration whose run it was.

    A turn that reported no usage has neither a driver nor a model.
    """

    agent: str
    driver: str
    model: str
    kind: str
    delegated: str


class Tally(msgspec.Struct, frozen=True, array_like=True):
    """`cost` is the sum of those that are known. `unpriced` counts the runs whose cost is not.

    `uncounted` are those among them whose tokens are not known either.
    """

    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0
    uncounted: int = 0

    @classmethod
    def of(cls, used: e.Usage) -> "Tally":
        return cls(1, used.input_tokens, used.output_tokens, used.cached_tokens, used.cost or 0, int(used.cost is None))

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Tally(*(mine + theirs for mine, theirs in pairs))


class Reading(msgspec.Struct, frozen=True, array_like=True):
    """The last that a backend said of one window, and when."""

    agent: str
    driver: str
    window: e.Window
    time: int


class _Quarter(msgspec.Struct, array_like=True):
    number: int
    uses: list[tuple[Use, Tally]]


class UsageView:
    """`slot` is how the projector's commit names `key`."""

    def __init__(self, log: Log, key: str, slot: int) -> None:
        self._log, self._key, self._slot = log, key, slot

    async def _quarters(self, first: int, last: int) -> dict[int, dict[Use, Tally]]:
        stored = await self._log.redis.call("ZRANGEBYSCORE", self._key, first, last)
        genuine = filter(None, (self._log.sealer.unwrap("usage", each, _Quarter) for each in stored))
        return {quarter.number: dict(quarter.uses) for quarter in genuine if first <= quarter.number <= last}

    async def between(self, first: int, last: int) -> dict[int, dict[Use, Tally]]:
        """The quarters that hold these instants and all between, by the instant at which each begins."""
        found = await self._quarters(first // QUARTER, last // QUARTER)
        return {number * QUARTER: uses for number, uses in found.items()}

    async def _queued(self, stream: str, turn: int) -> e.TurnQueued | None:
        """A turn is queued in the same append as the event that calls for it."""
        for count in (_FIRST_LOOK, PAGE):
            page = await self._log.page(stream, turn, turn + count - 1)
            for event in (item.record.event for item in page if isinstance(item, Entry)):
                if isinstance(event, e.TurnQueued) and event.turn == turn:
                    return event
        return None

    async def readings(self) -> list[Reading]:
        stored = await self._log.redis.call("ZRANGEBYSCORE", self._key, _AFTER_ALL_QUARTERS, _AFTER_ALL_QUARTERS)
        return [it for each in stored for it in self._log.sealer.unwrap("windows", each, list[Reading]) or ()]

    def _replacing(self, score: int, sealed: bytes) -> list[Argument]:
        return ["ZREMRANGEBYSCORE", self._slot, score, score, "ZADD", self._slot, score, sealed]

    async def project(self, records: Iterable[e.Record]) -> list[Argument]:
        queued: dict[tuple[str, int], e.TurnQueued | None] = {}
        added: list[tuple[int, Use, Tally]] = []
        unknown: Counter[tuple[int, str, str]] = Counter()
        readings: list[Reading] = []
        for record in records:
            if type(event := record.event) is e.TurnQueued:
                queued[record.stream, event.turn] = event
            elif type(event) is e.WindowsReported:
                readings += [Reading(event.agent, event.driver, window, record.time) for window in event.windows]
            elif type(event) is e.UsageRecorded or (
                type(event) is e.TurnEnded and not event.metered and event.failure not in _NEVER_REACHED_A_MODEL
            ):
                if (place := (record.stream, event.turn)) not in queued:
                    queued[place] = await self._queued(*place)
                turn, number = queued[place], record.time // QUARTER
                kind: str = kind_of(turn) if turn else "unknown"
                if type(event) is e.UsageRecorded:
                    use = Use(event.agent, event.driver, event.model, kind, event.delegated)
                    added.append((number, use, Tally.of(event.usage)))
                elif turn and not turn.callback and turn.routine != e.COMMIT:  # These may have asked no model.
                    unknown[number, turn.agent, kind] += 1
        for (number, agent, kind), runs in unknown.items():
            added.append((number, Use(agent, "", "", kind, ""), Tally(runs, unpriced=runs, uncounted=runs)))
        return [*await self._with_readings(readings), *await self._with_uses(added)]

    async def _with_readings(self, readings: list[Reading]) -> list[Argument]:
        if not readings:
            return []
        newest: dict[str, Reading] = {}
        for it in (*await self.readings(), *readings):
            newest = with_newest(newest, f"{it.agent}/{it.driver}/{it.window.name}", it, limits.WINDOWS_IN_VIEW)
        return self._replacing(_AFTER_ALL_QUARTERS, self._log.sealer.wrap("windows", list(newest.values())))

    async def _with_uses(self, added: list[tuple[int, Use, Tally]]) -> list[Argument]:
        if not added:
            return []
        touched = sorted({number for number, _, _ in added})
        quarters = await self._quarters(touched[0], touched[-1])
        for number, use, tally in added:
            uses = quarters.setdefault(number, {})
            uses[use] = uses.get(use, Tally()) + tally
        changes: list[Argument] = []
        for number in touched:
            sealed = self._log.sealer.wrap("usage", _Quarter(number, list(quarters[number].items())))
            changes += self._replacing(number, sealed)
        return [*changes, "ZREMRANGEBYRANK", self._slot, 0, -limits.USAGE_QUARTERS_IN_VIEW - 1]
