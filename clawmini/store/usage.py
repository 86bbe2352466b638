"""The view of what agents have used. It is kept by the quarter of an hour, from which any zone's days can be summed."""

from collections.abc import Iterable

import msgspec

from clawmini.config.manifest import kind_of
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.store.connection import Argument
from clawmini.store.entries import Entry
from clawmini.store.log import PAGE, Log

QUARTER = 15 * 60 * 1000
_FIRST_LOOK = 8


class Use(msgspec.Struct, frozen=True, order=True, array_like=True):
    """`kind` is the kind of turn, and `delegated` the key of the integration whose run it was."""

    agent: str
    driver: str
    model: str
    kind: str
    delegated: str


class Tally(msgspec.Struct, frozen=True, array_like=True):
    """`cost` is the sum of those that are known. `unpriced` counts the runs whose cost is not."""

    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0

    @classmethod
    def of(cls, used: e.Usage) -> "Tally":
        return cls(1, used.input_tokens, used.output_tokens, used.cached_tokens, used.cost or 0, int(used.cost is None))

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Tally(*(mine + theirs for mine, theirs in pairs))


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

    async def project(self, records: Iterable[e.Record]) -> list[Argument]:
        queued: dict[tuple[str, int], e.TurnQueued | None] = {}
        added: list[tuple[int, Use, Tally]] = []
        for record in records:
            if type(event := record.event) is e.TurnQueued:
                queued[record.stream, event.turn] = event
            elif type(event) is e.UsageRecorded:
                if (place := (record.stream, event.turn)) not in queued:
                    queued[place] = await self._queued(*place)
                turn = queued[place]
                use = Use(event.agent, event.driver, event.model, kind_of(turn) if turn else "unknown", event.delegated)
                added.append((record.time // QUARTER, use, Tally.of(event.usage)))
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
            changes += ["ZREMRANGEBYSCORE", self._slot, number, number, "ZADD", self._slot, number, sealed]
        return [*changes, "ZREMRANGEBYRANK", self._slot, 0, -limits.USAGE_QUARTERS_IN_VIEW - 1]
