"""Where the adapters sent an event. An adapter delivers in the feed's order, so its stream can be searched."""

import math

import msgspec

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.roles import ADAPTERS
from clawmini.core.streams import adapter_stream
from clawmini.service.auditing.inquiry.places import place_of
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.times import local_time
from clawmini.store.entries import Entry
from clawmini.store.log import PAGE

_PROBE = 8


class Delivery(msgspec.Struct, rename="camel"):
    """What became of one piece of the event `source`, which is the receipt's `what`. `event` is the record of it.

    Besides the outcomes of a delivery there are `heard`, `card_updated` and `card_closed`.
    """

    what: str
    source: str
    adapter: str
    outcome: str
    time: str
    event: str
    channel: str = ""
    message: str = ""
    piece: int = 0


def _position(entry: Entry) -> int | None:
    event = entry.record.event
    return event.position if isinstance(event, e.DeliveryStarted | e.DeliveryEnded | e.PositionReached) else None


class _Outbox:
    """One adapter's stream. `passed` is a number up to which it had delivered nothing that is still sought."""

    def __init__(self, reading: Reading, adapter: str, passed: int, end: int) -> None:
        self._reading = reading
        self._adapter = adapter
        self._passed = passed
        self._end = end

    async def _entries(self, first: int, count: int) -> list[Entry]:
        page = await self._reading.runtime.log.page(adapter_stream(self._adapter).name, first, first + count - 1)
        return [item for item in page if isinstance(item, Entry)]

    async def _is_before(self, seq: int, position: int) -> bool:
        """Whether the first event from `seq` on that has a position has an earlier one."""
        count, last = _PROBE, min(self._end, seq + limits.EXPLAINED_EVENTS)
        while seq <= last:
            for found in map(_position, await self._entries(seq, count)):
                if found is not None:
                    return found < position
            seq, count = seq + count, PAGE
        return False

    async def _approach(self, position: int) -> None:
        """Most deliveries follow at once, so the steps begin short, double until one overshoots, and then halve."""
        step, beyond = _PROBE, self._end + 1
        while beyond - self._passed > _PROBE:
            probe = min(self._passed + step, (self._passed + beyond) // 2)
            if await self._is_before(probe, position):
                self._passed, step = probe, 2 * step
            else:
                beyond = probe

    def _noted(self, what: str, source: e.Record, names: set[str], record: e.Record) -> Delivery | None:
        event, time = record.event, local_time(record.time, self._reading.zone)
        request = source.event.request if isinstance(source.event, e.RequestEvent) else None
        if isinstance(event, e.DeliveryEnded) and (event.source in names or event.request == request):
            place = event.channel, event.message, event.piece
            what = "card" if event.request else what
            return Delivery(what, event.source, self._adapter, event.outcome, time, record.id, *place)
        if isinstance(event, e.CardUpdated) and event.request == request:
            outcome = "card_closed" if event.closed else "card_updated"
            return Delivery("card", "", self._adapter, outcome, time, record.id)
        return None

    async def find(self, what: str, source: e.Record, position: int, last_position: float) -> list[Delivery]:
        """What quiet hours held back is sent later, under the name of the notice that let it go."""
        await self._approach(position)
        names = {source.id}
        found: list[Delivery] = []
        seq, count, last = self._passed + 1, 2 * _PROBE, min(self._end, self._passed + limits.EXPLAINED_EVENTS)
        while seq <= last:
            for entry in await self._entries(seq, count):
                if (_position(entry) or 0) > last_position:
                    return found
                if isinstance(notice := entry.record.event, e.NoticeQueued) and notice.held == source.id:
                    names.add(entry.record.id)
                if noted := self._noted(what, source, names, entry.record):
                    found.append(noted)
                    last_position = math.inf if noted.outcome == "held" else last_position
            seq, count = seq + count, PAGE
        return found


async def heard(reading: Reading, message: Entry) -> list[Delivery]:
    """The platform's message that became this one. An adapter notes that in the same append, or just after it."""
    record = message.record
    if record.actor.door not in ADAPTERS:
        return []
    position = await reading.position_of(message)
    async for _, item in reading.runtime.history.read(max(0, position - _PROBE), position + 2 * PAGE):
        if (
            isinstance(item, Entry)
            and isinstance(note := item.record.event, e.MessageHeard)
            and note.stored == record.id
        ):
            time, place = local_time(item.record.time, reading.zone), (note.channel, note.message)
            return [Delivery("message", record.id, record.actor.door, "heard", time, item.record.id, *place)]
    return []


async def of(reading: Reading, sources: list[tuple[str, Entry]]) -> list[Delivery]:
    """`sources` are events of one stream, each with a word for what it is."""
    runtime = reading.runtime
    ends = {name: end for name in ADAPTERS if (end := await runtime.log.last_seq(adapter_stream(name).name))}
    if not ends or not sources:
        return []
    ordered = sorted(sources, key=lambda source: source[1].record.seq)
    positions = [await reading.position_of(entry) for _, entry in ordered]
    heads = await runtime.history.heads_at(positions[0])
    # A card may be posted again for as long as it is open, as when the adapter is set up later.
    answered = (at for (what, _), at in zip(ordered, positions, strict=True) if what in ("answer", "result"))
    card_closed = next(answered, math.inf)
    found: dict[str, Delivery] = {}
    for name, end in ends.items():
        outbox = _Outbox(reading, name, heads.get(adapter_stream(name).name, 0), end)
        for (what, entry), position in zip(ordered, positions, strict=True):
            noted = await outbox.find(what, entry.record, position, card_closed if what == "card" else position)
            found |= {delivery.event: delivery for delivery in noted}
    return sorted(found.values(), key=lambda delivery: (delivery.adapter, place_of(delivery.event)))
