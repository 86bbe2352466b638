"""The shape of a bundle: a plain tar file whose last member signs every byte before it. See docs/audit.md.

It is not compressed, so nothing in it can be larger than the file itself.
"""

import tarfile
from typing import Literal

import msgspec

from clawmini.core.events import Stored

VERSION = 1
KIND = "clawmini-bundle"
MANIFEST = "bundle.json"
SIGNATURE = "signature"
SIGNATURE_BYTES = 64
BLOCK = tarfile.BLOCKSIZE
TRAILER_BYTES = 4 * BLOCK


class ChatListing(Stored, frozen=True):
    """`last` is the number of its last event, and `seal` that event's seal."""

    id: str
    last: int
    seal: str


class Manifest(Stored, frozen=True):
    format: str
    version: int
    created_at: str
    timezone: str
    public_key: str
    chats: tuple[ChatListing, ...]


class Line(Stored, frozen=True):
    """One event. `event` and `content` are as the log stores them. Lost content is `withheld`, as erased content is."""

    seq: int
    previous: str
    seal: str
    event: msgspec.Raw
    content: msgspec.Raw = msgspec.Raw()
    withheld: Literal["erased", "lost"] | None = None


def piece_name(chat_id: str, number: int) -> str:
    return f"chats/{chat_id}/{number:08}.jsonl"


def blob_name(digest: str) -> str:
    return f"blobs/{digest}"


def header(name: str, size: int) -> bytes:
    """A name and a size allow just this one header, so no link, owner or extension can hide in a bundle."""
    member = tarfile.TarInfo(name)
    member.size, member.mode = size, 0o600
    return member.tobuf(tarfile.USTAR_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def member(name: str, data: bytes) -> bytes:
    return header(name, len(data)) + data + padding(len(data))


def trailer(signature: bytes) -> bytes:
    return member(SIGNATURE, signature) + bytes(2 * BLOCK)


def statement(digest: str) -> bytes:
    """What is signed, given the SHA-256 of all that comes before the trailer."""
    return f"{KIND} {VERSION} {digest}".encode()
