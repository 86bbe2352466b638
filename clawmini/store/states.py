"""The state of each stream: folded from sealed events, cached, and held against the checkpoints."""

import asyncio
import contextlib
from typing import Any, Generic

import msgspec

from clawmini.core.decision import State, Stream
from clawmini.core.errors import Damaged
from clawmini.core.events import LossAccepted
from clawmini.core.streams import stream_named
from clawmini.store.checkpoints import Checkpoints, Head
from clawmini.store.entries import WAS_ERASED, Entry, Flaw
from clawmini.store.log import Log
from clawmini.store.waypoints import Waypoints

_STREAMS_IN_MEMORY = 4096
_CACHE_VERSION = 9  # Raise it whenever a fold or the shape of a state changes.


class Loaded(msgspec.Struct, Generic[State], frozen=True):
    """`accepted` holds the ranges of events whose loss the user has accepted."""

    state: State
    head: Head = Head()
    accepted: tuple[tuple[int, int], ...] = ()


def folded(stream: Stream[State], loaded: Loaded[State], entry: Entry) -> Loaded[State]:
    event = entry.record.event
    accepted = loaded.accepted + event.ranges if isinstance(event, LossAccepted) else loaded.accepted
    return Loaded(stream.evolve(loaded.state, entry.record), entry.head, accepted)


def state_waypoints(log: Log, stream: Stream[State]) -> Waypoints[Loaded[State]]:
    kind: Any = Loaded[type(stream.initial)]  # type: ignore[misc]
    return Waypoints(log, stream.name, _CACHE_VERSION, kind)


def note(flaws: list[Flaw], flaw: Flaw) -> None:
    """Add a flaw to a list, as part of the last one if it only continues that."""
    if (
        flaws
        and flaws[-1]._replace(first=0, last=0) == flaw._replace(first=0, last=0)
        and (flaws[-1].last + 1 == flaw.first)
    ):
        flaws[-1] = flaws[-1]._replace(last=flaw.last)
    else:
        flaws.append(flaw)


class States:
    def __init__(self, log: Log, checkpoints: Checkpoints) -> None:
        self._log = log
        self._checkpoints = checkpoints
        self._memory: dict[str, Loaded[Any]] = {}

    def remembered(self, stream: Stream[State]) -> Loaded[State] | None:
        """The state as this process last saw it, which may be behind."""
        return self._memory.get(stream.name)

    def remembered_heads(self) -> dict[str, Head]:
        return {name: loaded.head for name, loaded in self._memory.items() if loaded.head.seq}

    def remember(self, stream: Stream[State], loaded: Loaded[State]) -> Loaded[State]:
        known = self._memory.pop(stream.name, loaded)
        newest = self._memory[stream.name] = known if known.head.seq > loaded.head.seq else loaded
        if len(self._memory) > _STREAMS_IN_MEMORY:
            del self._memory[next(iter(self._memory))]
        return newest

    def for_cache(self, stream: Stream[State], loaded: Loaded[State]) -> bytes:
        return self._log.sealer.wrap(f"state {_CACHE_VERSION} {stream.name}", loaded)

    async def _from_cache(self, stream: Stream[State]) -> Loaded[State]:
        wrapped = await self._log.redis.call("GET", self._log.state_key(stream.name))
        kind: Any = Loaded[type(stream.initial)]  # type: ignore[misc]
        loaded: Loaded[State] | None = self._log.sealer.unwrap(f"state {_CACHE_VERSION} {stream.name}", wrapped, kind)
        holds = self._log.holds
        if loaded and await holds(stream.name, loaded.head):
            return loaded
        _, noted = await state_waypoints(self._log, stream).last(lambda _: True, lambda at: holds(stream.name, at.head))
        return noted or Loaded(stream.initial)

    async def load(self, stream: Stream[State], at_least: int | None = None) -> Loaded[State]:
        """The state now, or any that has come as far as `at_least`. Raises Damaged."""
        loaded = self.remembered(stream)
        if loaded and at_least is not None and loaded.head.seq >= at_least:
            return loaded
        checkpoint = self._checkpoints.read(stream.name)  # First, so that the stream cannot be rightly behind it.
        loaded = loaded or await self._from_cache(stream)
        reached = checkpoint.seq < loaded.head.seq or checkpoint == loaded.head
        async for item in self._log.walk(stream.name, loaded.head):
            if isinstance(item, Flaw) or isinstance(item.record.event, LossAccepted):
                return await self.reload(stream)
            loaded = folded(stream, loaded, item)
            reached = reached or checkpoint == loaded.head
        return self.remember(stream, loaded) if reached else await self.reload(stream)

    async def reload(self, stream: Stream[State]) -> Loaded[State]:
        """Fold the stream from its start, because something about it is in doubt."""
        finding = (await self._log.damage()).get(stream.name)
        if finding is None:
            loaded, flaws = await self.examine(stream)
            if not flaws:
                return self.remember(stream, loaded)
            finding = str(flaws[0])
            await self._log.mark_damaged(stream.name, finding)
        raise Damaged(stream.name, finding)

    async def examine(self, stream: Stream[State]) -> tuple[Loaded[State], list[Flaw]]:
        """Fold all of the stream's sound events, and list the flaws that the user has not accepted."""
        name = stream.name
        remembered = self.remembered(stream)
        witnesses = {self._checkpoints.read(name), remembered.head if remembered else Head()}
        promised = max(await self._log.last_seq(name), *(head.seq for head in witnesses))
        loaded: Loaded[State] = Loaded(stream.initial)
        flaws: list[Flaw] = []
        async for item in self._log.walk(name, Head()):
            if isinstance(item, Flaw):
                note(flaws, item)
                continue
            loaded = folded(stream, loaded, item)
            if any(head.seq == item.record.seq and head.seal != item.seal for head in witnesses):
                note(flaws, Flaw(name, item.record.seq, item.record.seq, "it is not the event that was checkpointed"))
        reached = max([loaded.head.seq, *(flaw.last for flaw in flaws)])
        if reached < promised:
            what = self._log.archive.why_missing(name, reached + 1) or "missing from the end of the stream"
            flaws.append(Flaw(name, reached + 1, promised, what))
        return loaded, [flaw for flaw in flaws if not flaw.is_within(loaded.accepted)]

    async def check_heads(self) -> None:
        """Mark each stream that no longer holds its checkpoint."""
        for name, head in (await asyncio.to_thread(self._checkpoints.all)).items():
            if (stream := stream_named(name)) and not await self._log.holds(name, head):
                with contextlib.suppress(Damaged):
                    await self.reload(stream)

    async def report(self, flaw: Flaw) -> None:
        """Stop the stream in which a reader met this flaw, by raising Damaged, unless that loss is accepted."""
        stream = stream_named(flaw.stream)
        if stream and flaw.what != WAS_ERASED and not flaw.is_within((await self.load(stream)).accepted):
            await self._log.mark_damaged(flaw.stream, str(flaw))
            raise Damaged(flaw.stream, str(flaw))
