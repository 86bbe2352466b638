"""Reading and appending sealed entries. This knows nothing of state; journal.py builds on it.

The older entries lie in the archive. Any of them may move there during a read, so each reader that does not find
in Redis just what it expects looks at the archive once more.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from clawmini.core import limits
from clawmini.core.errors import Damaged, NotFound
from clawmini.core.events import LossAccepted, Record, RequestEvent, RequestOpened, event_id
from clawmini.store.archive import Archive
from clawmini.store.blobs import Blobs, digest_of
from clawmini.store.checkpoints import Head
from clawmini.store.connection import Argument, Connection, Script
from clawmini.store.entries import (
    WAS_ERASED,
    Chain,
    Entry,
    FlatEntry,
    Flaw,
    RawEntry,
    Salted,
    open_entry,
    open_flat,
    with_names,
)
from clawmini.store.identity import Sealer

Body = TypeVar("Body")

PAGE = 200
_RECENT_ENTRIES = 128
_HIGHEST_FRACTION = 2**64 - 1
_APPEND = Script((Path(__file__).parent / "append.lua").read_text())
_RANGES = Script("""
local found = {}
for n, key in ipairs(KEYS) do found[n] = redis.call('XRANGE', key, ARGV[3*n - 2], ARGV[3*n - 1], 'COUNT', ARGV[3*n]) end
return found
""")


class Link(NamedTuple):
    """An entry of the feed. One that makes no sense names no stream."""

    position: int
    stream: str
    seq: int


@dataclass
class Write:
    """One stream's part in an append. With no entries, it only checks that the stream is still at `expected_id`."""

    stream: str
    expected_id: str
    expected_seal: bytes
    entries: list[tuple[Entry, bytes]]
    cached_state: bytes = b""


class Moved(Exception):
    """A stream is no longer where the decision saw it."""

    def __init__(self, stream: str) -> None:
        self.stream = stream


class Duplicate(Exception):
    """The idempotency key was used before, for the events `first` to `last`."""

    def __init__(self, receipt: bytes) -> None:
        self.first, self.last = map(int, receipt.split())


class RequestIdTaken(Exception):
    pass


class Lost(NotFound):
    """An event that another one refers to cannot be read."""

    def __init__(self, flaw: Flaw) -> None:
        super().__init__(f"Part of the log is lost ({flaw}). `clawmini audit verify` says more.")
        self.flaw = flaw


class Erased(Lost):
    """The user had this event's content erased. That is no damage."""

    def __init__(self, stream: str, seq: int) -> None:
        NotFound.__init__(self, f"The content of event {event_id(stream, seq)} was erased.")
        self.flaw = Flaw(stream, seq, seq, WAS_ERASED)


class Log:
    def __init__(self, redis: Connection, sealer: Sealer, blobs: Blobs) -> None:
        self.redis = redis
        self.sealer = sealer
        self.blobs = blobs
        self.archive = Archive(blobs.folder.with_name("archive"), sealer)
        self._feed = redis.key("feed")
        self._damage = redis.key("damage")
        self._requests = redis.key("request-index")
        self._recent: dict[tuple[str, int], Entry] = {}

    async def append(self, writes: list[Write], idempotency_key: str | None = None) -> list[Link]:
        """Append to all the streams or to none, and return the new links. An idempotency key belongs to the first."""
        keys = [self._feed, self._damage, self._requests, self._idempotency(writes[0].stream, idempotency_key or "")]
        records = [entry.record for write in writes for entry, _ in write.entries]
        receipt = f"{records[0].seq} {writes[0].entries[-1][0].record.seq}" if idempotency_key else ""
        opened = [(r.event.request, r.stream) for r in records if isinstance(r.event, RequestOpened)]
        if any(self.archived_request(request_id) for request_id, _ in opened):
            raise RequestIdTaken
        archived = self.archive.heads()
        arguments: list[Argument] = [receipt, limits.IDEMPOTENCY_SECONDS, self.archive.end(), len(opened)]
        arguments += [value for pair in opened for value in pair]
        for write in writes:
            keys += [self.redis.key(write.stream), self.state_key(write.stream)]
            accepts_loss = any(isinstance(entry.record.event, LossAccepted) for entry, _ in write.entries)
            arguments += [write.stream, write.expected_id, write.expected_seal, *archived.get(write.stream, (0, ""))]
            arguments += [int(accepts_loss), write.cached_state, len(write.entries)]
            for entry, stored in write.entries:
                content = entry.content or b""
                if len(content) > limits.CONTENT_IN_REDIS_BYTES:
                    await asyncio.to_thread(self.blobs.put, content)
                    content = b""
                arguments += [entry.record.seq, stored, entry.previous, entry.seal, content]
                arguments.append(self.sealer.link_key(write.stream, entry.record.seq))
        match answer := await self.redis.run(_APPEND, keys, arguments):
            case [b"conflict", _] if self.archive.heads() != archived:  # Its head may have left Redis just now.
                return await self.append(writes, idempotency_key)
            case [b"conflict", stream]:
                raise Moved(stream.decode())
            case [b"damaged", stream, finding]:
                raise Damaged(stream.decode(), finding.decode(errors="replace"))
            case [b"duplicate", earlier]:
                raise Duplicate(earlier)
            case [b"taken"]:
                raise RequestIdTaken
        for entry in (entry for write in writes for entry, _ in write.entries):
            if len(entry.content or b"") <= limits.CONTENT_IN_REDIS_BYTES:
                self._recent[entry.record.stream, entry.record.seq] = entry
        while len(self._recent) > _RECENT_ENTRIES:
            del self._recent[next(iter(self._recent))]
        first = answer[1] - len(records) + 1
        return [Link(position, record.stream, record.seq) for position, record in enumerate(records, first)]

    def recent(self, stream: str, first: int, last: int) -> list[Entry] | None:
        """These entries, if this process has only just appended them all. That spares a turn several reads."""
        if last - first >= _RECENT_ENTRIES:
            return None
        try:
            return [self._recent[stream, seq] for seq in range(first, last + 1)]
        except KeyError:
            return None

    def forget_recent(self) -> None:
        self._recent.clear()

    def state_key(self, stream: str) -> str:
        return self.redis.key(f"state:{stream}")

    def _idempotency(self, stream: str, key: str) -> str:
        return self.redis.key(f"once:{digest_of(f'{stream} {key}'.encode())[:32]}")

    async def check_unused(self, stream: str, idempotency_key: str) -> None:
        if earlier := await self.redis.call("GET", self._idempotency(stream, idempotency_key)):
            raise Duplicate(earlier)

    async def stream_of_request(self, request_id: str) -> str | None:
        found: bytes | None = await self.redis.call("HGET", self._requests, request_id)
        if found:
            return found.decode(errors="replace")
        return next((record.stream for record in self.archived_request(request_id)), None)

    def archived_request(self, request_id: str) -> list[Record]:
        """Those of a request's events that have reached the archive."""
        items = (line.open(self.sealer) for line in self.archive.request_lines(request_id))
        records = (item.record for item in items if isinstance(item, Entry))
        return [r for r in records if isinstance(r.event, RequestEvent) and r.event.request == request_id]

    async def _range(self, stream: str, start: str, first: int, last: int | None) -> list[RawEntry]:
        """Up to PAGE entries from the id `start`, where the event `first` is expected."""
        found: list[RawEntry] = []
        while True:
            if first <= (archived := self.archive.head(stream)):
                found += [line.raw() for line in self.archive.lines(stream, first, last, PAGE - len(found))]
                await asyncio.sleep(0)  # A long read of files must not hold up the other work.
                if len(found) == PAGE or (last and last <= archived):
                    return found
                archived = max(archived, seq_of(found[-1][0].decode())) if found else archived
                start, first = f"({archived}-0", archived + 1
            key, count = self.redis.key(stream), PAGE - len(found)
            raw: list[RawEntry] = await self.redis.call("XRANGE", key, start, last or "+", "COUNT", count)
            if (raw and raw[0][0] == b"%d-0" % first) or self.archive.head(stream) < first:
                return found + raw

    async def page(self, stream: str, first: int, last: int | None = None) -> list[Entry | Flaw]:
        """Up to PAGE entries as they lie, without looking for gaps."""
        raw = await self._range(stream, str(first), max(first, 1), last)
        return [open_entry(self.sealer, stream, entry) for entry in raw]

    async def holds(self, stream: str, head: Head) -> bool:
        found = await self.page(stream, head.seq, head.seq)
        return bool(found) and isinstance(found[0], Entry) and found[0].head == head

    def missing(self, stream: str, first: int, last: int) -> Flaw:
        return Flaw(stream, first, last, self.archive.why_missing(stream, first) or "missing")

    async def walk(self, stream: str, after: Head) -> AsyncIterator[Entry | Flaw]:
        """Every entry after `after`, in order, and every flaw in the chain. A flawed entry itself is left out."""
        chain = Chain(stream, after, self.archive.why_missing)
        start, first = f"({after.seq}-0" if after.seq else "-", after.seq + 1
        while raw := await self._range(stream, start, first, None):
            for item in (open_entry(self.sealer, stream, entry) for entry in raw):
                for flaw in chain.flaws_at(item):
                    yield flaw
                if isinstance(item, Entry):
                    yield item
            if len(raw) < PAGE:
                return
            start, first = f"({raw[-1][0].decode()}", seq_of(raw[-1][0].decode()) + 1

    async def backwards(self, stream: str, before: int | None = None, page: int = 100) -> AsyncIterator[Entry]:
        """The sound entries before `before`, newest first."""
        end, last = (f"({before}-0", before - 1) if before else ("+", _HIGHEST_FRACTION)
        while last > (archived := self.archive.head(stream)):
            raw = await self.redis.call("XREVRANGE", self.redis.key(stream), end, f"({archived}-0", "COUNT", page)
            if not raw:
                break
            for item in (open_entry(self.sealer, stream, entry) for entry in raw):
                if isinstance(item, Entry):
                    last = item.record.seq - 1
                    yield item
            end = f"({raw[-1][0].decode()}"
        while lines := self.archive.lines_backwards(stream, last, page):
            for item in (line.open(self.sealer) for line in lines):
                if isinstance(item, Entry):
                    yield item
            last = lines[-1].seq - 1
            await asyncio.sleep(0)

    async def entry(self, stream: str, seq: int) -> Entry:
        found: Sequence[Entry | Flaw] = self.recent(stream, seq, seq) or await self.page(stream, seq, seq)
        if found and isinstance(found[0], Entry):
            return found[0]
        raise Lost(found[0] if found and isinstance(found[0], Flaw) else self.missing(stream, seq, seq))

    def content(self, entry: Entry, kind: type[Body]) -> Body:
        if entry.erased:
            raise Erased(entry.record.stream, entry.record.seq)
        try:
            salted = entry.content or self.blobs.get(entry.envelope.content or "")
        except NotFound:
            stream, seq = entry.record.stream, entry.record.seq
            raise Lost(Flaw(stream, seq, seq, "its content is missing or was changed")) from None
        return msgspec.json.decode(salted, type=Salted[kind]).body  # type: ignore[valid-type]

    async def content_at(self, stream: str, seq: int, kind: type[Body]) -> Body:
        return self.content(await self.entry(stream, seq), kind)

    async def last_id(self, stream: str) -> str:
        """The highest id that the stream ever gave out, even if that entry is gone."""
        key = self.redis.key(stream)
        exists = await self.redis.call("EXISTS", key)
        given: bytes = (await self.redis.call("XINFO STREAM", key))["last-generated-id"] if exists else b"0-0"
        archived = self.archive.head(stream)
        return given.decode() if seq_of(given.decode()) >= archived else f"{archived}-0"

    async def last_seq(self, stream: str) -> int:
        return seq_of(await self.last_id(stream))

    async def links(self, after: int, count: int = PAGE, wait: float = 0) -> list[Link]:
        """The feed after the position `after`. With `wait`, block for up to that long until there is some."""
        links: list[Link] = []
        while True:
            if after < (archived := self.archive.end()):
                links += map(Link._make, self.archive.links(after, count - len(links)))
                await asyncio.sleep(0)
                if len(links) == count:
                    return links
                after = max(archived, links[-1].position) if links else archived
            block: tuple[Argument, ...] = ("BLOCK", max(1, int(wait * 1000))) if wait and not links else ()
            source = ("STREAMS", self._feed, f"{after}-{_HIGHEST_FRACTION}")
            found = await self.redis.call("XREAD", "COUNT", count - len(links), *block, *source, blocks_for=wait)
            fresh = _links(found[0][1]) if found else []
            if (fresh and fresh[0].position == after + 1) or self.archive.end() <= after:
                return links + fresh

    async def checked_links(self, after: int, count: int) -> list[tuple[Link, bool]]:
        """The part of the feed that is in Redis. With each link comes whether it was made for its place."""
        return self.checked(await self.flat_links(after, count))

    async def flat_links(self, after: int, count: int) -> list[FlatEntry]:
        start = f"({after}-{_HIGHEST_FRACTION}"
        flat: list[FlatEntry] = await self.redis.call("XRANGE", self._feed, start, "+", "COUNT", count, as_sent=True)
        return flat

    def checked(self, flat: list[FlatEntry]) -> list[tuple[Link, bool]]:
        raw = list(map(with_names, flat))
        return [
            (link, fields.get(b"seal") == self.sealer.seal_link(entry_id, link.stream, link.seq))
            for (entry_id, fields), link in zip(raw, _links(raw), strict=True)
        ]

    async def feed_head(self) -> int:
        last = _links(await self.redis.call("XREVRANGE", self._feed, "+", "-", "COUNT", 1))
        return max(last[0].position if last else 0, self.archive.end())

    async def linked(self, links: Iterable[Link]) -> list[Entry | Flaw]:
        """What each link leads to, in their order."""
        links = [link for link in links if link.stream]
        wanted: dict[str, list[int]] = {}
        for link in links:
            wanted.setdefault(link.stream, []).append(link.seq)
        found: dict[tuple[str, int], Entry | Flaw] = {}
        at_once = await self._at_once(wanted) if len(wanted) > 1 else {}
        for stream, numbers in wanted.items():
            for item in at_once.get(stream) or await self.page(stream, min(numbers), max(numbers)):
                found.setdefault((stream, item.first if isinstance(item, Flaw) else item.record.seq), item)
        return [
            found.get((stream, seq)) or (await self.page(stream, seq, seq) or [self.missing(stream, seq, seq)])[0]
            for _, stream, seq in links
        ]

    async def _at_once(self, wanted: dict[str, list[int]]) -> dict[str, list[Entry | Flaw]]:
        """What Redis has of these events, in one round trip. A stream that needs the archive is left out."""
        archived = self.archive.heads()
        live = {name: seqs for name, seqs in wanted.items() if min(seqs) > archived.get(name, (0, ""))[0]}
        bounds = [bound for seqs in live.values() for bound in (min(seqs), max(seqs), len(seqs))]
        ranges = await self.redis.run(_RANGES, [self.redis.key(name) for name in live], bounds)
        return {
            name: [open_flat(self.sealer, name, entry) for entry in raw] for name, raw in zip(live, ranges, strict=True)
        }

    async def damage(self) -> dict[str, str]:
        """The streams that are marked as damaged, each with what was found."""
        marks = await self.redis.call("HGETALL", self._damage)
        return {name.decode(errors="replace"): finding.decode(errors="replace") for name, finding in marks.items()}

    async def mark_damaged(self, stream: str, finding: str) -> None:
        await self.redis.call("HSETNX", self._damage, stream, finding)

    async def unmark(self, stream: str) -> None:
        await self.redis.call("HDEL", self._damage, stream)


def seq_of(entry_id: str) -> int:
    return int(entry_id.partition("-")[0])


def _links(raw: list[tuple[bytes, dict[bytes, bytes]]]) -> list[Link]:
    links = []
    for entry_id, fields in raw:
        seq = fields.get(b"seq", b"")
        position, _, fraction = entry_id.partition(b"-")
        if fraction == b"0" and len(fields) <= 3 and seq.isdigit() and len(seq) < 19 and (number := int(seq)):
            link = int(position), fields.get(b"stream", b"").decode("utf-8", "replace"), number
        else:
            link = int(position), "", 0
        links.append(tuple.__new__(Link, link))  # This runs for every event, and takes half the time of `Link(...)`.
    return links
