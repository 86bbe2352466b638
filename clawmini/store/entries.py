"""An event as Redis stores it, and the checks that an entry must pass before anything believes it."""

import hmac
import os
from typing import Generic, NamedTuple, TypeVar

import msgspec

from clawmini.core.content import Content
from clawmini.core.events import (
    FORMAT_VERSION,
    Actor,
    AnyEvent,
    ConnectionDecided,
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

FROM_A_NEWER_VERSION = "a newer clawmini wrote it, so upgrade this one"

_FIELDS = {b"event", b"previous", b"seal", b"content"}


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


class Entry(msgspec.Struct, frozen=True):
    """An event whose seal has checked. Content that is too large for Redis is None here, and lies in a blob."""

    record: Record
    envelope: Envelope
    previous: bytes
    seal: bytes
    content: bytes | None

    @property
    def head(self) -> Head:
        return Head(self.record.seq, self.seal)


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


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Envelope).decode


def seal_entry(sealer: Sealer, record: Record, content: Content | None, previous: bytes) -> tuple[Entry, bytes]:
    """The entry, and the event's bytes as they are stored."""
    salted = _encode(Salted(os.urandom(12).hex(), content)) if content is not None else None
    rules = [record.event.rules] if isinstance(record.event, RequestOpened | ConnectionDecided) else []
    envelope = Envelope(
        FORMAT_VERSION,
        record.time,
        record.actor,
        record.event,
        record.cause,
        digest_of(salted) if salted else None,
        (*(content.blobs() if content is not None else ()), *rules),
    )
    stored = _encode(envelope)
    return Entry(record, envelope, previous, sealer.seal(previous, record.stream, record.seq, stored), salted), stored


def open_entry(sealer: Sealer, stream: str, raw: RawEntry) -> Entry | Flaw:
    entry_id, fields = raw
    number, _, fraction = entry_id.partition(b"-")
    seq = int(number)
    stored, previous, seal = fields.get(b"event", b""), fields.get(b"previous", b""), fields.get(b"seal", b"")
    expected = sealer.seal(previous, stream, seq, stored)
    if fraction != b"0" or not fields.keys() <= _FIELDS or not hmac.compare_digest(seal, expected):
        return Flaw(stream, seq, seq, "its seal does not match, so it was changed or clawmini did not write it")
    try:
        envelope = _decode(stored)
    except msgspec.DecodeError:
        envelope = None
    if envelope is None or envelope.v > FORMAT_VERSION:
        return Flaw(stream, seq, seq, FROM_A_NEWER_VERSION)
    content = fields.get(b"content")
    if content is not None and digest_of(content) != envelope.content:
        return Flaw(stream, seq, seq, "its content was changed")
    record = Record(stream, seq, envelope.time, envelope.actor, envelope.event, envelope.cause)
    return Entry(record, envelope, previous, seal, content)
