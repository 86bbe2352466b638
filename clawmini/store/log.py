"""Reading and appending sealed entries. This knows nothing of state; journal.py builds on it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from clawmini.core import limits
from clawmini.core.errors import Damaged, NotFound
from clawmini.core.events import LossAccepted, RequestOpened, event_id
from clawmini.store.blobs import Blobs, digest_of
from clawmini.store.checkpoints import Head
from clawmini.store.connection import Argument, Connection, Script
from clawmini.store.entries import Entry, Flaw, Salted, open_entry
from clawmini.store.identity import Sealer

Body = TypeVar("Body")

PAGE = 200
_RECENT_ENTRIES = 128
_HIGHEST_FRACTION = 2**64 - 1
_APPEND = Script((Path(__file__).parent / "append.lua").read_text())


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
        self.flaw = Flaw(stream, seq, seq, "its content was erased")


class Log:
    def __init__(self, redis: Connection, sealer: Sealer, blobs: Blobs) -> None:
        self.redis = redis
        self.sealer = sealer
        self.blobs = blobs
        self._feed = redis.key("feed")
        self._damage = redis.key("damage")
        self._requests = redis.key("request-index")
        self._recent: dict[tuple[str, int], Entry] = {}

    async def append(self, writes: list[Write], idempotency_key: str | None = None) -> None:
        """Append to all the streams or to none. An idempotency key belongs to the first."""
        keys = [self._feed, self._damage, self._requests, self._idempotency(writes[0].stream, idempotency_key or "")]
        records = [entry.record for write in writes for entry, _ in write.entries]
        receipt = f"{records[0].seq} {writes[0].entries[-1][0].record.seq}" if idempotency_key else ""
        opened = [(r.event.request, r.stream) for r in records if isinstance(r.event, RequestOpened)]
        arguments: list[Argument] = [receipt, limits.IDEMPOTENCY_SECONDS, len(opened)]
        arguments += [value for pair in opened for value in pair]
        for write in writes:
            keys += [self.redis.key(write.stream), self.state_key(write.stream)]
            accepts_loss = any(isinstance(entry.record.event, LossAccepted) for entry, _ in write.entries)
            arguments += [write.stream, write.expected_id, write.expected_seal, int(accepts_loss)]
            arguments += [write.cached_state, len(write.entries)]
            for entry, stored in write.entries:
                content = entry.content or b""
                if len(content) > limits.CONTENT_IN_REDIS_BYTES:
                    await asyncio.to_thread(self.blobs.put, content)
                    content = b""
                arguments += [entry.record.seq, stored, entry.previous, entry.seal, content]
        match await self.redis.run(_APPEND, keys, arguments):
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
        return found.decode(errors="replace") if found else None

    async def page(self, stream: str, first: int, last: int | None = None) -> list[Entry | Flaw]:
        """Up to PAGE entries as they lie, without looking for gaps."""
        raw = await self.redis.call("XRANGE", self.redis.key(stream), first, last or "+", "COUNT", PAGE)
        return [open_entry(self.sealer, stream, entry) for entry in raw]

    async def walk(self, stream: str, after: Head) -> AsyncIterator[Entry | Flaw]:
        """Every entry after `after`, in order, and every flaw in the chain. A flawed entry itself is left out."""
        seq, seal = after
        known = True  # Whether `seal` is that of the entry `seq`.
        start = f"({seq}-0" if seq else "-"
        while raw := await self.redis.call("XRANGE", self.redis.key(stream), start, "+", "COUNT", PAGE):
            for item in (open_entry(self.sealer, stream, entry) for entry in raw):
                at = item.first if isinstance(item, Flaw) else item.record.seq
                if isinstance(item, Flaw):
                    yield item  # Before the gap that a forgery's wild number leaves, since this is the thing to name.
                if at > seq + 1:
                    yield Flaw(stream, seq + 1, at - 1, "missing")
                elif isinstance(item, Entry) and known and item.previous != seal:
                    yield Flaw(stream, at, at, "it does not follow from the event before it")
                if isinstance(item, Entry):
                    yield item
                    seq, seal, known = at, item.seal, True
                elif at > seq:
                    seq, known = at, False
            if len(raw) < PAGE:
                return
            start = f"({raw[-1][0].decode()}"

    async def backwards(self, stream: str, before: int | None = None, page: int = 100) -> AsyncIterator[Entry]:
        """The sound entries before `before`, newest first."""
        end = f"({before}-0" if before else "+"
        while raw := await self.redis.call("XREVRANGE", self.redis.key(stream), end, "-", "COUNT", page):
            for item in (open_entry(self.sealer, stream, entry) for entry in raw):
                if isinstance(item, Entry):
                    yield item
            end = f"({raw[-1][0].decode()}"

    async def entry(self, stream: str, seq: int) -> Entry:
        found: Sequence[Entry | Flaw] = self.recent(stream, seq, seq) or await self.page(stream, seq, seq)
        if found and isinstance(found[0], Entry):
            return found[0]
        raise Lost(found[0] if found and isinstance(found[0], Flaw) else Flaw(stream, seq, seq, "missing"))

    def content(self, entry: Entry, kind: type[Body]) -> Body:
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
        if not await self.redis.call("EXISTS", key):
            return "0-0"
        return str((await self.redis.call("XINFO STREAM", key))["last-generated-id"].decode())

    async def last_seq(self, stream: str) -> int:
        return seq_of(await self.last_id(stream))

    async def links(self, after: int, count: int = PAGE, wait: float = 0) -> list[Link]:
        """The feed after the position `after`. With `wait`, block for up to that long until there is some."""
        block = ("BLOCK", max(1, int(wait * 1000))) if wait else ()
        start = f"{after}-{_HIGHEST_FRACTION}"
        found = await self.redis.call("XREAD", "COUNT", count, *block, "STREAMS", self._feed, start, blocks_for=wait)
        return _links(found[0][1]) if found else []

    async def last_links(self, before: int | None, count: int) -> list[Link]:
        """The feed before the position `before`, newest first."""
        end = f"({before}-0" if before else "+"
        return _links(await self.redis.call("XREVRANGE", self._feed, end, "-", "COUNT", count))

    async def feed_head(self) -> int:
        last = await self.last_links(None, 1)
        return last[0].position if last else 0

    async def linked(self, links: Iterable[Link]) -> list[Entry | Flaw]:
        """What each link leads to, in their order."""
        links = [link for link in links if link.stream]
        wanted: dict[str, list[int]] = {}
        for link in links:
            wanted.setdefault(link.stream, []).append(link.seq)
        found: dict[tuple[str, int], Entry | Flaw] = {}
        for stream, numbers in wanted.items():
            for item in await self.page(stream, min(numbers), max(numbers)):
                found.setdefault((stream, item.first if isinstance(item, Flaw) else item.record.seq), item)
        return [
            found.get((stream, seq)) or next(iter(await self.page(stream, seq, seq)), Flaw(stream, seq, seq, "missing"))
            for _, stream, seq in links
        ]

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
        sound = fraction == b"0" and len(fields) == 2 and seq.isdigit() and len(seq) < 19 and int(seq) > 0
        stream = fields.get(b"stream", b"").decode(errors="replace") if sound else ""
        links.append(Link(int(position), stream, int(seq) if sound else 0))
    return links
