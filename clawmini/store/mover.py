"""Moving old events from Redis to the archive.

A move writes a file, reads it back, and only then trims Redis, in one script. Readers prefer the file wherever both
have an event, so a crash at any point loses and repeats nothing, and the next move completes the trim.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from clawmini.config.atomic import sync_directory
from clawmini.core import limits
from clawmini.core.errors import Unavailable
from clawmini.core.events import ContentErased, LossAccepted, RequestEvent
from clawmini.core.streams import SYSTEM, stream_named
from clawmini.store.archive import Archive, File
from clawmini.store.archive_file import Draft, Index, Line
from clawmini.store.connection import Argument, Script
from clawmini.store.entries import WAS_MOVED, Entry, Flaw, RawEntry, open_entry
from clawmini.store.history import History
from clawmini.store.journal import Journal
from clawmini.store.log import PAGE, Link, seq_of

Progress = Callable[[int], None]

_FEWEST_IN_A_FILE = 1000

# KEYS: the request index, the feed, and each stream with its cached state.
# ARGV: the first id to keep in the feed and in each stream, and then the request ids that the archive now has.
_TRIM = Script("""
redis.call('XTRIM', KEYS[2], 'MINID', ARGV[1])
local taken = 1
for index = 3, #KEYS, 2 do
  taken = taken + 1
  redis.call('XTRIM', KEYS[index], 'MINID', ARGV[taken])
  if redis.call('XLEN', KEYS[index]) == 0 then redis.call('DEL', KEYS[index + 1]) end
end
for index = taken + 1, #ARGV do redis.call('HDEL', KEYS[1], ARGV[index]) end
""")


def quietly(_: int) -> None:
    pass


class Mover:
    """Damage that the user has not accepted stops a move, so that it stays where it can be seen and mended."""

    def __init__(self, journal: Journal, progress: Progress = quietly) -> None:
        self._journal = journal
        self._log = journal.log
        self._archive = journal.log.archive
        self._progress = progress

    async def archive(self, *, everything: bool = False) -> int:
        """Move what is due, or all. Return how many events that was."""
        async with self._archive.held():
            return await self.move(await self._log.feed_head() if everything else await self._due())

    async def _due(self) -> int:
        """Whole files, and less only where large events fill Redis."""
        start, head = self._archive.end(), await self._log.feed_head()
        if head - start > _FEWEST_IN_A_FILE and await self._log.redis.used_memory() > limits.ARCHIVE_ABOVE_BYTES:
            return head - PAGE
        files = max(0, head - start - limits.EVENTS_KEPT_IN_REDIS) // limits.ARCHIVE_FILE_EVENTS
        return start + files * limits.ARCHIVE_FILE_EVENTS

    async def move(self, until: int) -> int:
        """Move the feed up to `until`. The caller holds the archive."""
        for partial in self._archive.folder.glob(".partial-*"):
            partial.unlink()
        await self._trim()
        moved = 0
        while self._archive.end() < until:
            moved += await self.write_file(self._archive, until)
            await History(self._log).lay_waypoints(self._archive.end())
            await self._trim()
        return moved

    async def write_file(self, target: Archive, until: int) -> int:
        """Add the next file to `target`, which may be a copy of the archive. Redis stays as it is."""
        draft = Draft(target.end() + 1, target.heads())
        while draft.last < until and draft.events < limits.ARCHIVE_FILE_EVENTS:
            if draft.size >= limits.ARCHIVE_FILE_BYTES:
                break
            count = min(PAGE, limits.ARCHIVE_FILE_EVENTS - draft.events)
            links = [link for link in await self._log.links(draft.last, count) if link.position <= until]
            if draft.last < draft.first and not (links and links[0].position == draft.first and _ends_well(target)):
                await self._require_accepted_gaps(draft)
            await self._add(draft, links)
            draft.last = links[-1].position if links else until
            self._progress(draft.last)
        target.put(File(draft.first, draft.last), draft.finish(self._log.sealer))
        return draft.events

    async def _require_accepted_gaps(self, draft: Draft) -> None:
        """The file before this one is lost. To go on would bury it, even if the user then put it back."""
        for name, head in self._journal.checkpoints.all().items():
            first = draft.heads.get(name, (0, ""))[0] + 1
            if first <= head.seq and not await self._log.page(name, first, first):
                await self._journal.states.report(self._log.missing(name, first, first))

    async def _add(self, draft: Draft, links: list[Link]) -> None:
        reach: dict[str, int] = {}
        for link in links:
            reach[link.stream] = max(link.seq, reach.get(link.stream, 0))
        waiting = {name: await self._fetch(name, draft, seq) for name, seq in reach.items() if stream_named(name)}
        checked = await self._log.checked_links(draft.last, len(links)) if links else []
        report, moved = self._journal.states.report, {link.position for link, is_in_place in checked if not is_in_place}
        for position, stream, seq in links:
            if stream not in waiting:
                await report(Flaw(SYSTEM.name, 0, 0, f"entry {position} of the feed names no event"))
                continue
            if seq <= draft.heads.get(stream, (0, ""))[0]:
                await report(Flaw(stream, seq, seq, "the feed links it twice, or out of order"))
                continue
            entries = waiting[stream]
            while entries and seq_of(entries[0][0].decode()) <= seq:
                if flaw := self._take(draft, Link(position, stream, seq), entries.popleft()):
                    await report(flaw)
            if draft.heads.get(stream, (0, ""))[0] != seq:
                await report(self._log.missing(stream, seq, seq))
            elif position in moved:
                await report(Flaw(stream, seq, seq, WAS_MOVED))

    def _take(self, draft: Draft, link: Link, raw: RawEntry) -> Flaw | None:
        entry = open_entry(self._log.sealer, link.stream, raw)
        if isinstance(entry, Flaw):
            return entry
        seq, event = entry.record.seq, entry.record.event
        position = link.position if seq == link.seq else 0
        flaw = self._flaw_in(entry, *draft.heads.get(link.stream, (0, "")))
        line = Line(position, link.stream, seq, entry.previous, entry.seal, raw[1][b"event"], entry.content or b"")
        draft.add(line, event.request if isinstance(event, RequestEvent) else None)
        if isinstance(event, ContentErased):
            draft.erasures.append((link.stream, seq))
        return flaw if position else Flaw(link.stream, seq, seq, "missing from the feed")

    def _flaw_in(self, entry: Entry, seq_before: int, seal_before: str) -> Flaw | None:
        """What a good seal does not rule out."""
        stream, seq, digest = entry.record.stream, entry.record.seq, entry.envelope.content
        spans_a_loss = seq != seq_before + 1 or isinstance(entry.record.event, LossAccepted)
        if not spans_a_loss and entry.previous != seal_before.encode():
            return Flaw(stream, seq, seq, "it does not follow from the event before it")
        if digest and entry.content is None and not self._log.blobs.path(digest).exists():
            return Flaw(stream, seq, seq, "its content is missing or was changed")
        return None

    async def _fetch(self, stream: str, draft: Draft, last: int) -> deque[RawEntry]:
        found: deque[RawEntry] = deque()
        start, key = f"({draft.heads.get(stream, (0, ''))[0]}-0", self._log.redis.key(stream)
        while raw := await self._log.redis.call("XRANGE", key, start, f"{last}-0", "COUNT", PAGE):
            found += raw
            if len(raw) < PAGE or raw[-1][0] == b"%d-0" % last:
                break
            start = f"({raw[-1][0].decode()}"
        return found

    async def _trim(self) -> None:
        """Drop from Redis what each file is proved to hold."""
        redis, archive = self._log.redis, self._archive
        oldest = await redis.call("XRANGE", redis.key("feed"), "-", "+", "COUNT", 1)
        for file in archive.files():
            if not oldest or file.last < seq_of(oldest[0][0].decode()):
                continue
            archive.announce()
            sync_directory(archive.folder)
            sync_directory(archive.folder.parent)
            archive.forget()
            if (index := await _read_back(archive, file)) is None:
                raise Unavailable(
                    f"Nothing more is archived, since {file.name} does not read back. Redis still holds its events: "
                    f"remove that file from {archive.folder}, and any after it, and check the disk."
                )
            streams = sorted({stream for block in index.blocks for stream in block.streams})
            keys = [redis.key("request-index"), redis.key("feed")]
            keys += [key for stream in streams for key in (redis.key(stream), self._log.state_key(stream))]
            arguments: list[Argument] = [f"{file.last + 1}-0", *(f"{index.heads[name][0]}-1" for name in streams)]
            arguments += {request for block in index.blocks for request in block.requests.split()}
            await redis.run(_TRIM, keys, arguments)


async def _read_back(archive: Archive, file: File) -> Index | None:
    index = archive.index(file)
    for number in range(len(index.blocks) if index else 0):
        if archive.block(file, number) is None:
            return None
        await asyncio.sleep(0)
    return index


def _ends_well(archive: Archive) -> bool:
    return all(map(archive.index, archive.files()[-1:]))
