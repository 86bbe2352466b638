"""Writing a bundle of chats, piece by piece."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Sequence

import msgspec
from msgspec.structs import replace

from clawmini.config.workspace import check_chat_id
from clawmini.core import limits
from clawmini.core.errors import Conflict, Damaged, NotFound, Refused
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.auditing.bundles import layout, signing
from clawmini.service.auditing.bundles.layout import ChatListing, Line, Manifest
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.runtime import Runtime
from clawmini.service.times import timestamp
from clawmini.store.checkpoints import Head
from clawmini.store.entries import Entry, Flaw
from clawmini.store.states import Loaded

_PIECE_BYTES = limits.MIB
_encode = msgspec.json.Encoder().encode


class Export:
    """Made by `prepare`. `done` counts the events that are written, up to `total`.

    Only what passes the log's own checks is signed, so damage that the user has not accepted ends it with an error.
    """

    def __init__(self, reading: Reading, chats: dict[str, Loaded[Chat]]) -> None:
        self.chat_ids = list(chats)
        self.total = sum(loaded.head.seq for loaded in chats.values())
        self.done = 0
        self.public_key = ""
        self._runtime = reading.runtime
        self._zone = reading.zone
        self._chats = chats
        self._written: set[bytes] = set()
        self._erasures = dict(self._runtime.log.archive.erasures())

    async def _line(self, entry: Entry, accepted: Sequence[tuple[int, int]]) -> tuple[bytes, list[str]]:
        """With the stored files that must come before it. Content that was too large for Redis goes in the line."""
        blobs, record, envelope = self._runtime.blobs, entry.record, entry.envelope
        line = Line(record.seq, entry.previous.decode(), entry.seal.decode(), msgspec.Raw(_encode(envelope)))
        needed = [digest for digest in entry.needed_blobs() if bytes.fromhex(digest) not in self._written]
        for digest in needed:
            if not await asyncio.to_thread(blobs.is_sound, digest):
                flaw = Flaw(
                    record.stream, record.seq, record.seq, f"its stored file {digest} is missing or was changed"
                )
                if not flaw.is_within(list(accepted)):
                    raise Damaged(record.stream, str(flaw))
                return _encode(replace(line, withheld="lost")) + b"\n", []
        if entry.erased:
            line = replace(line, withheld="erased")
        elif envelope.content:
            salted = entry.content or await asyncio.to_thread(blobs.get, envelope.content)
            line = replace(line, content=msgspec.Raw(salted))
        return _encode(line) + b"\n", [digest for digest in dict.fromkeys(needed) if digest != envelope.content]

    async def _blob(self, digest: str) -> AsyncGenerator[bytes, None]:
        self._written.add(bytes.fromhex(digest))
        path, found = self._runtime.blobs.path(digest), hashlib.sha256()
        with path.open("rb") as file:
            size = path.stat().st_size
            yield layout.header(layout.blob_name(digest), size)
            while data := await asyncio.to_thread(file.read, _PIECE_BYTES):
                found.update(data)
                yield data
        if found.hexdigest() != digest:
            raise NotFound(f"The stored file {digest} changed while it was read. Run `clawmini audit verify`.")
        yield layout.padding(size)

    async def _chat(self, chat_id: str, loaded: Loaded[Chat]) -> AsyncGenerator[bytes, None]:
        stream, before = chat_stream(chat_id).name, self.done
        piece, number, reached = bytearray(), 1, Head()
        async for item in self._runtime.log.walk(stream, Head()):
            if isinstance(item, Flaw):
                if not item.is_within(loaded.accepted):
                    raise Damaged(stream, str(item))
                continue
            line, blobs = await self._line(item, loaded.accepted)
            for digest in blobs:
                async for data in self._blob(digest):
                    yield data
            piece += line
            reached, self.done = item.head, before + item.record.seq
            if len(piece) >= _PIECE_BYTES or reached.seq >= loaded.head.seq:
                yield layout.member(layout.piece_name(chat_id, number), bytes(piece))
                piece, number = bytearray(), number + 1
            if reached.seq >= loaded.head.seq:
                break
        if reached != loaded.head:
            raise Damaged(stream, str(Flaw(stream, loaded.head.seq, loaded.head.seq, "missing, or replaced")))

    async def _members(self) -> AsyncGenerator[bytes, None]:
        listed = tuple(ChatListing(name, at.head.seq, at.head.seal.decode()) for name, at in self._chats.items())
        now = timestamp(self._runtime.clock())
        manifest = Manifest(layout.KIND, layout.VERSION, now, self._zone.key, self.public_key, listed)
        yield layout.member(layout.MANIFEST, _encode(manifest) + b"\n")
        for chat_id, loaded in self._chats.items():
            async for data in self._chat(chat_id, loaded):
                yield data

    async def data(self) -> AsyncGenerator[bytes, None]:
        key, whole = await asyncio.to_thread(signing.private_key, self._runtime.workspace), hashlib.sha256()
        self.public_key = signing.as_line(key.public_key())
        async for data in self._members():
            whole.update(data)
            yield data
        if self._runtime.log.archive.erasures() != self._erasures:
            raise Conflict("Content was erased during the export, and the bundle could still hold it. Export again.")
        yield layout.trailer(key.sign(layout.statement(whole.hexdigest())))


async def prepare(runtime: Runtime, chat_ids: Sequence[str]) -> Export:
    """With no `chat_ids`, it is of every chat that has events and is not deleted."""
    await runtime.views.catch_up()
    chats: dict[str, Loaded[Chat]] = {}
    for chat_id in chat_ids or sorted(await runtime.views.chats()):
        await Reading.of(runtime, check_chat_id(chat_id))
        chats[chat_id] = await runtime.journal.states.load(chat_stream(chat_id))
        if not chats[chat_id].head.seq:
            raise Refused(f"The chat {chat_id} has no events yet, so there is nothing to export.")
    if not chats:
        raise Refused("No chat has events yet, so there is nothing to export.")
    return Export(Reading(runtime), chats)
