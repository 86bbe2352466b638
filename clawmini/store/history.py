"""The whole log in the order of its appends, and any stream as it was at any point. Reading it causes no effect."""

from collections.abc import AsyncGenerator

from clawmini.core.decision import State, Stream
from clawmini.store.checkpoints import Head
from clawmini.store.entries import Entry, Flaw
from clawmini.store.log import PAGE, Log


class History:
    def __init__(self, log: Log) -> None:
        self._log = log

    async def read(self, after: int = 0, until: int | None = None) -> AsyncGenerator[tuple[int, Entry | Flaw], None]:
        """Each event with its position in the feed, up to and with `until`, which by default is the present end."""
        end = await self._log.feed_head() if until is None else until
        while after < end and (links := await self._log.links(after, min(PAGE, end - after))):
            sound = [link for link in links if link.stream]
            for link, item in zip(sound, await self._log.linked(sound), strict=True):
                yield link.position, item
            after = links[-1].position

    async def position_at(self, time: int) -> int:
        """The position of the last event before the first that is later than `time`, or 0."""
        found = 0
        async for position, item in self.read():
            if isinstance(item, Entry) and item.record.time > time:
                break
            found = position
        return found

    async def position_of(self, stream: str, seq: int) -> int | None:
        async for position, item in self.read():
            if isinstance(item, Entry) and (item.record.stream, item.record.seq) == (stream, seq):
                return position
        return None

    async def heads_at(self, position: int) -> dict[str, int]:
        """How far each stream had come."""
        return {i.record.stream: i.record.seq async for _, i in self.read(0, position) if isinstance(i, Entry)}

    async def state_at(self, stream: Stream[State], seq: int) -> State:
        state = stream.initial
        async for item in self._log.walk(stream.name, Head()):
            if isinstance(item, Entry):
                if item.record.seq > seq:
                    break
                state = stream.evolve(state, item.record)
        return state
