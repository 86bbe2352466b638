"""An event as Redis stores it, and the checks that an entry must pass before anything believes it."""

import hmac
import os
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import msgspec

from clawmini.core import limits
from clawmini.core.content import Content
from clawmini.core.events import (
    FORMAT_VERSION,
    Actor,
    AnyEvent,
    ConnectionDecided,
    GuardDecided,
    Record,
    RequestOpened,
    Stored,
    event_id,
)
from clawmini.store.blobs import digest_of
from clawmini.store.checkpoints import Head
from clawmini.store.identity import Sealer

Body = TypeVar("Body")
RawEntry = tuple[bytes, dict[bytes, bytes]]
FlatEntry = tuple[bytes, list[bytes]]  # As Redis sends it: each name, and then its value.

FROM_A_NEWER_VERSION = "a newer clawmini wrote it, so upgrade this one"
WAS_MOVED = "its link in the feed was moved or changed"
WAS_ERASED = "its content was erased"

_FIELDS = {b"event", b"previous", b"seal", b"content"}
_AS_APPENDED = [b"event", b"previous", b"seal", b"content"], [b"event", b"previous", b"seal"]
_SALT_BYTES = 12
_KEY_TO_SALTS = os.urandom(32)


class WithoutContent(dict[bytes, bytes]):
    """The fields of an entry whose content was erased. Only the archive gives these, so Redis cannot claim it."""


class Envelope(Stored, frozen=True):
    """`content` is the digest of the salted content, and `blobs` those of the files that the event refers to."""

    v: int
    time: int
    actor: Actor
    event: AnyEvent
    cause: str | None = None
    content: str | None = None
    blobs: tuple[str, ...] = ()


class Salted(msgspec.Struct, Generic[Body]):
    """The salt keeps a digest from giving away short content once that is erased."""

    salt: str
    body: Body


class Entry(msgspec.Struct, frozen=True, gc=False):
    """An event whose seal has checked. Content that is too large for Redis is None here, and lies in a blob."""

    record: Record
    envelope: Envelope
    previous: bytes
    seal: bytes
    content: bytes | None
    erased: bool = False

    @property
    def head(self) -> Head:
        return Head(self.record.seq, self.seal)

    def content_blobs(self) -> list[str]:
        """The stored files that are part of its content, and go when that is erased."""
        spilled = [self.envelope.content] if self.envelope.content and self.content is None else []
        rules = _rules_of(self.record.event)
        return [*spilled, *(digest for digest in self.envelope.blobs if digest not in rules)]

    def needed_blobs(self) -> list[str]:
        return [*(() if self.erased else self.content_blobs()), *_rules_of(self.record.event)]


def _rules_of(event: AnyEvent) -> list[str]:
    return [event.rules] if isinstance(event, RequestOpened | ConnectionDecided | GuardDecided) and event.rules else []


class Flaw(NamedTuple):
    """Something wrong with a stream's events from `first` to `last`."""

    stream: str
    first: int
    last: int
    what: str

    def __str__(self) -> str:
        span = "" if self.first == self.last else f" to {self.last}"
        return f"event {event_id(self.stream, self.first)}{span}: {self.what}"

    def is_within(self, ranges: tuple[tuple[int, int], ...] | list[tuple[int, int]]) -> bool:
        reached = self.first
        for first, last in sorted(ranges):
            if first <= reached <= last:
                reached = last + 1
        return reached > self.last


class Chain:
    """Follows one stream, entry by entry. `why_missing` may know the cause of a gap."""

    def __init__(self, stream: str, after: Head, why_missing: Callable[[str, int], str | None]) -> None:
        self._stream = stream
        self._seq = after.seq
        self._seal: bytes | None = after.seal  # None after an entry that is flawed.
        self._why_missing = why_missing

    def flaws_at(self, item: Entry | Flaw) -> list[Flaw]:
        stream, seq = self._stream, self._seq
        if type(item) is Entry and item.previous == self._seal and item.record.seq == seq + 1:
            self._seq, self._seal = seq + 1, item.seal
            return []
        # A flawed entry comes before the gap that a forgery's wild number leaves, since it is the thing to name.
        at, flaws = (item.first, [item]) if isinstance(item, Flaw) else (item.record.seq, [])
        if at > seq + 1:
            flaws.append(Flaw(stream, seq + 1, at - 1, self._why_missing(stream, seq + 1) or "missing"))
        elif isinstance(item, Entry) and self._seal is not None and item.previous != self._seal:
            flaws.append(Flaw(stream, at, at, "it does not follow from the event before it"))
        if isinstance(item, Entry):
            self._seq, self._seal = at, item.seal
        elif at > seq:
            self._seq, self._seal = at, None
        return flaws


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Envelope).decode


def _salted(stream: str, content: Content) -> bytes:
    """Large content is stored before its append, which may be tried many times.

    So this process always gives it the same salt. Or else each try would leave a copy that no erasure knows of.
    """
    body = _encode(content)
    salted = _encode(Salted(os.urandom(_SALT_BYTES).hex(), msgspec.Raw(body)))
    if len(salted) <= limits.CONTENT_IN_REDIS_BYTES:
        return salted
    salt = hmac.digest(_KEY_TO_SALTS, b"%b\0%b" % (stream.encode(), body), "sha256")[:_SALT_BYTES]
    return _encode(Salted(salt.hex(), msgspec.Raw(body)))


def seal_entry(sealer: Sealer, record: Record, content: Content | None, previous: bytes) -> tuple[Entry, bytes]:
    """The entry, and the event's bytes as they are stored."""
    salted = _salted(record.stream, content) if content is not None else None
    envelope = Envelope(
        FORMAT_VERSION,
        record.time,
        record.actor,
        record.event,
        record.cause,
        digest_of(salted) if salted else None,
        (*(content.blobs() if content is not None else ()), *_rules_of(record.event)),
    )
    stored = _encode(envelope)
    return Entry(record, envelope, previous, sealer.seal(previous, record.stream, record.seq, stored), salted), stored


def open_entry(sealer: Sealer, stream: str, raw: RawEntry) -> Entry | Flaw:
    entry_id, fields = raw
    number, _, fraction = entry_id.partition(b"-")
    is_well_formed = fraction == b"0" and fields.keys() <= _FIELDS
    stored, previous = fields.get(b"event", b""), fields.get(b"previous", b"")
    seal = fields.get(b"seal", b"") if is_well_formed else b""
    erased = type(fields) is WithoutContent
    return open_fields(sealer, stream, int(number), stored, previous, seal, fields.get(b"content"), erased)


def with_names(entry: FlatEntry) -> RawEntry:
    entry_id, flat = entry
    return entry_id, dict(zip(flat[::2], flat[1::2], strict=True))


def open_flat(sealer: Sealer, stream: str, entry: FlatEntry) -> Entry | Flaw:
    """As `open_entry`, and quicker for an entry that has the shape of ours."""
    entry_id, flat = entry
    if flat[::2] in _AS_APPENDED and entry_id[-2:] == b"-0":
        content = flat[7] if len(flat) > 7 else None
        return open_fields(sealer, stream, int(entry_id[:-2]), flat[1], flat[3], flat[5], content, False)
    return open_entry(sealer, stream, with_names(entry))


def open_fields(
    sealer: Sealer,
    stream: str,
    seq: int,
    stored: bytes,
    previous: bytes,
    seal: bytes,
    content: bytes | None,
    erased: bool,
) -> Entry | Flaw:
    if not hmac.compare_digest(seal, sealer.seal(previous, stream, seq, stored)):
        return Flaw(stream, seq, seq, "its seal does not match, so it was changed or clawmini did not write it")
    try:
        envelope = _decode(stored)
    except msgspec.DecodeError:
        envelope = None
    if envelope is None or envelope.v > FORMAT_VERSION:
        return Flaw(stream, seq, seq, FROM_A_NEWER_VERSION)
    if content is not None and digest_of(content) != envelope.content:
        return Flaw(stream, seq, seq, "its content was changed")
    record = Record(stream, seq, envelope.time, envelope.actor, envelope.event, envelope.cause)
    return Entry(record, envelope, previous, seal, content, erased)
