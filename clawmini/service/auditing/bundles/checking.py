"""Reading a bundle. Nothing is ever unpacked, and but for the manifest nothing is parsed before the signature holds."""

import array
import bisect
import contextlib
import hashlib
import os
import re
import stat
import tarfile
from collections.abc import Callable, Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from clawmini.config.timing import zone_named
from clawmini.config.workspace import check_chat_id
from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.core.events import FORMAT_VERSION, ContentErased, LossAccepted, Record, event_id
from clawmini.core.state import Chat, evolve
from clawmini.core.streams import chat_stream
from clawmini.service.auditing.bundles import layout, signing
from clawmini.service.auditing.bundles.layout import ChatListing, Line, Manifest
from clawmini.service.auditing.inquiry.places import is_event_id, place_of
from clawmini.service.auditing.inquiry.steps import Player
from clawmini.service.auditing.inquiry.times import parse_time
from clawmini.service.auditing.inquiry.wording import Json
from clawmini.store.blobs import digest_of
from clawmini.store.entries import WAS_ERASED, Entry, Envelope, Flaw, Salted

Progress = Callable[[int, int], None]

_BLOB = re.compile(r"blobs/([0-9a-f]{64})")
_GZIP = b"\x1f\x8b"
_LAST_INSTANT = 250_000_000_000_000  # In the year 9892. Python's dates end soon after.
_WITHHELD = {"erased": WAS_ERASED, "lost": "its content is lost"}


class _Bad(Exception):
    """Why a bundle is refused."""


class Proof(msgspec.Struct, rename="camel"):
    """`erased` counts events whose content was erased, and `lost` those whose loss the user accepted."""

    created_at: str
    public_key: str
    chats: list[str]
    events: int = 0
    files: int = 0
    erased: int = 0
    lost: int = 0
    ok: bool = True


class Held(NamedTuple):
    record: Record
    content: Json | None
    problem: str | None


class _Chain:
    """One chat's events, as far as they have been read."""

    def __init__(self, listing: ChatListing, blobs: set[bytes], proof: Proof) -> None:
        self.listing = listing
        self.pieces = 0
        self._stream = chat_stream(listing.id).name
        self._blobs = blobs
        self._proof = proof
        self._seq, self._seal = 0, ""
        self._gaps: list[Flaw] = []
        self._accepted: list[tuple[int, int]] = []
        self._erased = array.array("q")

    @property
    def is_whole(self) -> bool:
        return self._seq >= self.listing.last

    def _content(self, line: Line, entry: Entry) -> Json | None:
        name = entry.record.id
        if line.withheld and line.content:
            raise _Bad(f"event {name} has content that is said to be gone")
        if line.withheld == "lost":
            self._gaps.append(Flaw(self._stream, line.seq, line.seq, "its content is missing"))
            return None
        if entry.erased:
            self._erased.append(line.seq)
        elif (digest_of(bytes(line.content)) if line.content else None) != entry.envelope.content:
            raise _Bad(f"the content of event {name} is missing or was changed")
        if missing := [digest for digest in entry.needed_blobs() if bytes.fromhex(digest) not in self._blobs]:
            raise _Bad(f"it lacks the stored file {missing[0][:64]} of event {name}")
        return msgspec.json.decode(line.content, type=Salted[dict[str, Any]]).body if line.content else None

    def add(self, data: bytes) -> Held:
        line = msgspec.json.decode(data, type=Line)
        name = event_id(self._stream, line.seq)
        try:
            envelope = msgspec.json.decode(line.event, type=Envelope)
        except msgspec.ValidationError:
            envelope = None
        if envelope is None or envelope.v > FORMAT_VERSION or not 0 <= envelope.time < _LAST_INSTANT:
            raise _Bad(f"event {name} is of no kind that this version knows. If a newer clawmini wrote it, upgrade")
        if not self._seq < line.seq <= self.listing.last:
            raise _Bad(f"event {name} is out of order")
        if line.seq > self._seq + 1:
            self._gaps.append(Flaw(self._stream, self._seq + 1, line.seq - 1, "missing"))
        elif line.previous != self._seal:
            self._gaps.append(Flaw(self._stream, line.seq, line.seq, "it does not follow from the event before it"))
        self._seq, self._seal = line.seq, line.seal
        if isinstance(envelope.event, LossAccepted):
            self._accepted += envelope.event.ranges
        if isinstance(envelope.event, ContentErased):
            self._account_for(envelope.event.ranges)
        self._proof.events += 1
        record = Record(self._stream, line.seq, envelope.time, envelope.actor, envelope.event, envelope.cause)
        entry = Entry(record, envelope, b"", b"", bytes(line.content), erased=line.withheld == "erased")
        return Held(record, self._content(line, entry), _WITHHELD.get(line.withheld or ""))

    def _account_for(self, ranges: tuple[tuple[int, int], ...]) -> None:
        for first, last in ranges:
            start, end = bisect.bisect_left(self._erased, first), bisect.bisect_right(self._erased, last)
            self._proof.erased += len(self._erased[start:end])
            del self._erased[start:end]

    def close(self) -> None:
        if self._erased:
            raise _Bad(f"event {event_id(self._stream, self._erased[0])} has no content, and no erasure explains that")
        if (self._seq, self._seal) != (self.listing.last, self.listing.seal):
            raise _Bad(f"the chat {self.listing.id} does not end at the event that the manifest names")
        for gap in self._gaps:
            if not gap.is_within(self._accepted):
                raise _Bad(str(gap))
            self._proof.lost += gap.last - gap.first + 1


class Bundle:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = os.fstat(file.fileno()).st_size - layout.TRAILER_BYTES
        self._signed = ""
        self._read_so_far = hashlib.sha256()
        self.manifest = self._read_manifest()

    @property
    def zone(self) -> tzinfo:
        """That of the user who exported it, if it has a name that means the same here."""
        with contextlib.suppress(Refused):
            return zone_named(self.manifest.timezone) if "/" in self.manifest.timezone else UTC
        return UTC

    def _take(self, size: int) -> bytes:
        data = self._file.read(size) if self._file.tell() + size <= self._end else b""
        if len(data) < size:
            raise _Bad("it is cut off, or was altered")
        self._read_so_far.update(data)
        return data

    def _header(self) -> tuple[str, int]:
        block = self._take(layout.BLOCK)
        with contextlib.suppress(tarfile.HeaderError, ValueError):
            member = tarfile.TarInfo.frombuf(block, "utf-8", "strict")
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise _Bad(f"the path {member.name!r} in it leads outside")
            if block == layout.header(member.name, member.size):
                return member.name, member.size
        raise _Bad("it is not a bundle as clawmini writes them, or was altered")

    def _pieces(self, size: int) -> Iterator[bytes]:
        for start in range(0, size, limits.MIB):
            yield self._take(min(limits.MIB, size - start))

    def _whole(self, name: str, size: int) -> bytes:
        if size > limits.BUNDLE_PIECE_BYTES:
            raise _Bad(f"{name!r} in it is too large")
        data = self._take(size)
        self._take(len(layout.padding(size)))
        return data

    def _rewind(self) -> None:
        self._file.seek(0)
        self._read_so_far = hashlib.sha256()

    def _read_manifest(self) -> Manifest:
        if self._file.read(len(_GZIP)) == _GZIP:
            raise _Bad("it is compressed, and a bundle is a plain tar file. If it is one, gunzip it first")
        if self._end < layout.BLOCK:
            raise _Bad("it is too short to be a bundle")
        self._rewind()
        name, size = self._header()
        if name != layout.MANIFEST or size > limits.MIB:
            raise _Bad(f"it does not begin with a {layout.MANIFEST}, as a bundle does")
        manifest = msgspec.json.decode(self._whole(name, size), type=Manifest)
        if (manifest.format, manifest.version) != (layout.KIND, layout.VERSION):
            raise _Bad("it was altered, or a newer clawmini wrote it. If so, upgrade this one")
        return manifest

    def _check_signature(self, key: Ed25519PublicKey, progress: Progress) -> None:
        self._file.seek(self._end)
        trailer = self._file.read()
        signature = trailer[layout.BLOCK :][: layout.SIGNATURE_BYTES]
        if trailer != layout.trailer(signature):
            raise _Bad("it does not end with its signature, so it is cut off, or was altered")
        self._rewind()
        for _ in self._pieces(self._end):
            progress(self._file.tell(), self._end)
        try:
            key.verify(signature, layout.statement(self._read_so_far.hexdigest()))
        except InvalidSignature:
            if signing.as_line(key) != self.manifest.public_key:
                raise _Bad("it was not signed with that key. Check that the key is the exporter's") from None
            raise _Bad("its signature does not match, so it was altered") from None
        self._signed = self._read_so_far.hexdigest()

    def _check_blob(self, digest: str, size: int) -> None:
        found = hashlib.sha256()
        for data in self._pieces(size):
            found.update(data)
        self._take(len(layout.padding(size)))
        if found.hexdigest() != digest:
            raise _Bad(f"the stored file {digest} was changed")

    def _events(self, proof: Proof, progress: Progress) -> Iterator[Held]:
        blobs: set[bytes] = set()
        self._rewind()
        self._whole(*self._header())
        for listing in self.manifest.chats:
            chain = _Chain(listing, blobs, proof)
            while not chain.is_whole:
                name, size = self._header()
                if blob := _BLOB.fullmatch(name):
                    self._check_blob(blob[1], size)
                    blobs.add(bytes.fromhex(blob[1]))
                elif name == layout.piece_name(listing.id, chain.pieces + 1):
                    chain.pieces += 1
                    yield from (chain.add(line[0]) for line in re.finditer(rb"[^\n]+", self._whole(name, size)))
                else:
                    raise _Bad(f"{name!r} has no place in it")
                progress(self._file.tell(), self._end)
            chain.close()
        if self._file.tell() != self._end:
            raise _Bad(f"{self._header()[0]!r} has no place in it")
        if self._read_so_far.hexdigest() != self._signed:
            raise _Bad("it changed while it was read")
        proof.files = len(blobs)

    def _blank_proof(self) -> Proof:
        return Proof(self.manifest.created_at, self.manifest.public_key, [chat.id for chat in self.manifest.chats])

    def verify(self, key: Ed25519PublicKey | None, progress: Progress) -> Proof:
        """Without a `key`, the bundle's own is used. That shows accidents, but not who made it."""
        try:
            key = key or signing.parse_public_key(self.manifest.public_key)
            chat_ids = {check_chat_id(chat.id) for chat in self.manifest.chats}
        except Refused:
            raise _Bad("its manifest names a key or a chat that cannot be") from None
        self._check_signature(key, lambda done, total: progress(done, 10 * total))  # That is the quick part.
        if signing.as_line(key) != self.manifest.public_key or len(chat_ids) < len(self.manifest.chats):
            raise _Bad("its manifest names another key than the one that signed it, or a chat twice")
        proof = self._blank_proof()
        for _ in self._events(proof, lambda done, total: progress(total + 9 * done, 10 * total)):
            pass
        return proof

    def _chosen(self, chat_id: str | None) -> ChatListing:
        names = [chat.id for chat in self.manifest.chats]
        if chat_id in names or (chat_id is None and len(names) == 1):
            return self.manifest.chats[names.index(chat_id or names[0])]
        wrong = f"has no chat {chat_id!r}" if chat_id else "holds several chats"
        raise NotFound(f"The bundle {wrong}. Choose with --chat from: {', '.join(names)}.")

    def _bound(self, typed: str, listing: ChatListing, now: int) -> Callable[[Record], int]:
        """Says whether an event lies before (-1), within (0) or after (1) a time or an event."""
        if not is_event_id(typed):
            span = parse_time(typed, now, self.zone)
            return lambda record: (record.time > span.last) - (record.time < span.first)
        stream, seq = place_of(typed)
        if stream != chat_stream(listing.id).name or not 0 < seq <= listing.last:
            raise NotFound(f"{typed[:80]!r} is no event of the chat {listing.id}, which ends at {listing.last}.")
        return lambda record: (record.seq > seq) - (record.seq < seq)

    def steps(self, chat_id: str | None, since: str | None, until: str | None, now: int) -> Iterator[Json]:
        """One chat's replay. Call `verify` first."""
        listing = self._chosen(chat_id)
        start, end = (self._bound(typed, listing, now) if typed else None for typed in (since, until))
        stream, chat, player = chat_stream(listing.id).name, Chat(), None
        for held in self._events(self._blank_proof(), lambda done, total: None):
            if held.record.stream != stream:
                continue
            if end and end(held.record) > 0:
                return
            if player is None and start and start(held.record) < 0:
                chat = evolve(chat, held.record)
                continue
            player = player or Player(chat, self.zone)
            try:
                step = player.step(*held)
            except (KeyError, TypeError, AttributeError):
                raise _Bad(f"the content of event {held.record.id} has no shape that clawmini writes") from None
            yield step


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Bundle]:
    """Whatever is found wrong with the bundle, also later within the block, is raised as a refusal."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise Refused(f"{path} is not a regular file. Name the file that `clawmini audit export` wrote.")
    with path.open("rb") as file:
        try:
            yield Bundle(file)
        except _Bad as bad:
            raise Refused(f"{path} is refused: {bad}.") from None
        except (msgspec.DecodeError, ValueError, RecursionError, OverflowError):
            raise Refused(f"{path} is refused: it holds JSON that no bundle has, so it was altered.") from None
