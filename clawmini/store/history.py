"""The whole log in the order of its appends, and any stream as it was at any point. Reading it changes no event.

Each answer starts from the nearest waypoint, so its cost does not grow with the log.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable

import msgspec

from clawmini.core.decision import State, Stream
from clawmini.core.events import FORMAT_VERSION, LossAccepted
from clawmini.core.streams import stream_named
from clawmini.store import waypoints
from clawmini.store.checkpoints import Head
from clawmini.store.entries import Entry, Flaw
from clawmini.store.log import PAGE, Log
from clawmini.store.states import Loaded, folded, note, state_waypoints
from clawmini.store.waypoints import Waypoints

_STRETCHES_REMEMBERED = 16


class Progress(msgspec.Struct):
    """The feed up to `position`, whose event has this `seal`. `latest` is the highest time so far.

    `unread` has the position at which each stretch of flaws began. Once one of those is mended, this is out of date.
    """

    position: int = 0
    seal: bytes = b""
    latest: int = 0
    heads: dict[str, int] = {}
    unread: list[int] = []


class History:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._waypoints = Waypoints(log, "feed", FORMAT_VERSION, Progress)

    async def page(self, after: int, count: int = PAGE) -> list[tuple[int, Entry | Flaw | None]]:
        """The next `count` positions of the feed, each with its event, or None if it names none. Fewer is the end.

        A stretch of the archive that cannot be read comes as one flaw, in the stream `feed`, that names the file.
        """
        log, sealer = self._log, self._log.sealer
        lines = log.archive.feed(after, count)
        found = [(it.position, it.open(sealer) if it.stream else self._damage_at(it.position)) for it in lines]
        if len(found) == count:
            await asyncio.sleep(0)  # A long read of files must not hold up the other work.
            return found
        links = await log.links(found[-1][0] if found else after, count - len(found))
        items = iter(await log.linked(links))
        return found + [
            (position, next(items) if stream else self._damage_at(position)) for position, stream, _ in links
        ]

    def _damage_at(self, position: int) -> Flaw | None:
        damage = self._log.archive.damage_at(position)
        return Flaw("feed", position, position, damage) if damage else None

    async def read(self, after: int = 0, until: int | None = None) -> AsyncGenerator[tuple[int, Entry | Flaw], None]:
        """Each event with its position in the feed, up to and with `until`, which by default is the present end."""
        end = await self._log.feed_head() if until is None else until
        while after < end and (page := await self.page(after, min(PAGE, end - after))):
            for position, item in page:
                if item and position <= end:
                    yield position, item
            after = page[-1][0]

    async def _seal_at(self, position: int) -> bytes | None:
        seals = [item.seal async for _, item in self.read(position - 1, position) if isinstance(item, Entry)]
        return seals[0] if seals else None

    async def _holds(self, progress: Progress) -> bool:
        if await self._seal_at(progress.position) != progress.seal:
            return False
        return not any([await self._seal_at(position) for position in progress.unread])

    async def _follow(
        self, fits: Callable[[Progress], bool], until: int | None = None
    ) -> tuple[int, Progress, Entry | None]:
        """Go along the feed while it `fits`. Return the last position that did, the progress, and the event beyond."""
        number, found = await self._waypoints.last(fits, self._holds)
        progress = found or Progress()
        since, is_in_flaws = 0, False
        async with contextlib.aclosing(self.read(progress.position, until)) as items:
            async for position, item in items:
                before, progress.position = progress.position, position
                if isinstance(item, Flaw):
                    if not is_in_flaws:
                        progress.unread = [*progress.unread, position][-_STRETCHES_REMEMBERED:]
                    is_in_flaws = True
                    continue
                record, is_in_flaws = item.record, False
                progress.seal, progress.latest = item.seal, max(progress.latest, record.time)
                progress.heads[record.stream] = max(record.seq, progress.heads.get(record.stream, 0))
                if not fits(progress):
                    return before, progress, item
                if (since := since + 1) % waypoints.EVERY == 0:
                    self._waypoints.note(number := number + 1, progress)
        return progress.position, progress, None

    async def position_at(self, time: int) -> int:
        """The position of the last event before the first that is later than `time`, or 0."""
        return (await self._follow(lambda progress: progress.latest <= time))[0]

    async def position_of(self, stream: str, seq: int) -> int | None:
        _, progress, entry = await self._follow(lambda progress: progress.heads.get(stream, 0) < seq)
        return progress.position if entry and (entry.record.stream, entry.record.seq) == (stream, seq) else None

    async def heads_at(self, position: int) -> dict[str, int]:
        """How far each stream had come."""
        return (await self._follow(lambda progress: progress.position <= position, position))[1].heads

    async def state_at(self, stream: Stream[State], seq: int) -> State:
        noted = state_waypoints(self._log, stream)
        number, found = await noted.last(
            lambda loaded: loaded.head.seq <= seq, lambda at: self._log.holds(stream.name, at.head)
        )
        loaded, since = found or Loaded(stream.initial), 0
        flaws: list[Flaw] = []
        async for item in self._log.walk(stream.name, loaded.head):
            if isinstance(item, Flaw):
                note(flaws, item)
                continue
            if item.record.seq > seq:
                break
            if found and isinstance(item.record.event, LossAccepted):
                loaded = await self._without_the_lost(stream, item.record.seq)
            loaded = folded(stream, loaded, item)
            if (since := since + 1) >= waypoints.EVERY and all(flaw.is_within(loaded.accepted) for flaw in flaws):
                noted.note(number := number + 1, loaded)
                since = 0
        return loaded.state

    async def _without_the_lost(self, stream: Stream[State], before: int) -> Loaded[State]:
        """A waypoint may be older than a loss, and remember what the lost events did."""
        loaded: Loaded[State] = Loaded(stream.initial)
        async for item in self._log.walk(stream.name, Head()):
            if isinstance(item, Entry):
                if item.record.seq >= before:
                    break
                loaded = folded(stream, loaded, item)
        return loaded

    async def lay_waypoints(self, until: int | None = None) -> None:
        """Bring the waypoints up to a position, or to the present, so that no question has to wait for them."""
        heads = await self.heads_at(await self._log.feed_head() if until is None else until)
        for name, seq in heads.items():
            if seq >= waypoints.EVERY and (stream := stream_named(name)):
                await self.state_at(stream, seq - seq % waypoints.EVERY)
