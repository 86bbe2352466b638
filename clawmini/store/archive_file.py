"""One file of the archive: a stretch of the feed with its events, sealed and compressed.

It is a row of gzip members, so that `zcat` reads it whole and we can read any block alone. See docs/archive.md.
"""

import errno
import functools
import hmac
import itertools
import os
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import msgspec

from clawmini.core import limits
from clawmini.core.errors import Unavailable
from clawmini.core.events import FORMAT_VERSION
from clawmini.store.blobs import digest_of
from clawmini.store.entries import Entry, Flaw, RawEntry, WithoutContent, open_fields
from clawmini.store.identity import Sealer

ERASED = b"erased"
NAME = re.compile(r"(\d{16})-(\d{16})\.gz")

_GZIP = 31
_BLOCK_LINES = 128
_BLOCK_BYTES = 256 * limits.KIB
_LENGTH = re.compile(rb"index (\d{10}) ")


class Line(msgspec.Struct, gc=False):
    """An entry as Redis held it. The `position` is 0 for one whose link was lost."""

    position: int
    stream: str
    seq: int
    previous: bytes
    seal: bytes
    event: bytes
    content: bytes

    def open(self, sealer: Sealer) -> Entry | Flaw:
        erased = self.content == ERASED
        content = None if erased else self.content or None
        return open_fields(sealer, self.stream, self.seq, self.event, self.previous, self.seal, content, erased)

    def raw(self) -> RawEntry:
        fields = {b"event": self.event, b"previous": self.previous, b"seal": self.seal}
        if self.content == ERASED:
            fields = WithoutContent(fields)
        elif self.content:
            fields[b"content"] = self.content
        return b"%d-0" % self.seq, fields


class Block(msgspec.Struct, frozen=True):
    """`last` is its last position, `streams` has each one's first and last event, and `requests` the ids it names."""

    size: int
    digest: str
    last: int
    streams: dict[str, tuple[int, int]]
    requests: str


class Index(msgspec.Struct, frozen=True):
    """`heads` has every stream so far, also those with nothing in this file. `erasures` are this file's own."""

    first: int
    last: int
    heads: dict[str, tuple[int, str]]
    erasures: list[tuple[str, int]]
    blocks: list[Block]


def name_for(first: int, last: int) -> str:
    return f"{first:016}-{last:016}.gz"


@functools.lru_cache(maxsize=256)
def _quoted(stream: str) -> bytes:
    return msgspec.json.encode(stream)


@functools.lru_cache(maxsize=256)
def _unquoted(stream: bytes) -> str:
    return msgspec.json.decode(stream, type=str)


def pack(lines: list[Line], last: int, requests: str) -> tuple[Block, bytes]:
    streams: dict[str, tuple[int, int]] = {}
    rows = []
    for it in lines:
        streams[it.stream] = streams.get(it.stream, (it.seq,))[0], it.seq
        place = b"%d\t%b\t%d" % (it.position, _quoted(it.stream), it.seq)
        rows.append(b"\t".join((place, it.previous, it.seal, it.event, it.content)) + b"\n")
    data = zlib.compress(b"".join(rows), wbits=_GZIP)
    return Block(len(data), digest_of(data), last, streams, requests), data


def unpack(data: bytes) -> list[Line]:
    rows = (row.split(b"\t") for row in zlib.decompress(data, _GZIP).split(b"\n")[:-1])
    return [
        Line(int(position), _unquoted(stream), int(seq), previous, seal, event, content)
        for position, stream, seq, previous, seal, event, content in rows
    ]


def _header(length: int, seal: bytes) -> bytes:
    """A member that is stored as it is, and spelt out here so that no zlib can change its length or a byte of it."""
    line = b"clawmini archive %d index %010d seal %b\n" % (FORMAT_VERSION, length, seal)
    stored = struct.pack("<BHH", 1, len(line), len(line) ^ 0xFFFF) + line
    return b"\x1f\x8b\x08\0\0\0\0\0\0\xff" + stored + struct.pack("<II", zlib.crc32(line), len(line))


_HEADER_BYTES = len(_header(0, bytes(64)))


def assemble(sealer: Sealer, index: Index, blocks: list[bytes]) -> bytes:
    packed = zlib.compress(msgspec.json.encode(index) + b"\n", wbits=_GZIP)
    return b"".join([_header(len(packed), sealer.seal_archive(packed)), packed, *blocks])


class Draft:
    """A file that is being filled."""

    def __init__(self, first: int, heads: dict[str, tuple[int, str]]) -> None:
        self.first = first
        self.last = first - 1
        self.heads = dict(heads)
        self.erasures: list[tuple[str, int]] = []
        self.events = self.size = 0
        self._blocks: list[tuple[Block, bytes]] = []
        self._lines: list[Line] = []
        self._named: set[str] = set()
        self._packed = 0

    def add(self, line: Line, request: str | None) -> None:
        self._lines.append(line)
        self.heads[line.stream] = line.seq, line.seal.decode()
        self.last = max(self.last, line.position)
        self.events += 1
        self.size += len(line.event) + len(line.content)
        if request:
            self._named.add(request)
        if len(self._lines) == _BLOCK_LINES or self.size - self._packed >= _BLOCK_BYTES:
            self._close_block()

    def _close_block(self) -> None:
        self._blocks.append(pack(self._lines, self.last, " ".join(sorted(self._named))))
        self._lines, self._named, self._packed = [], set(), self.size

    def finish(self, sealer: Sealer) -> bytes:
        if self._lines:
            self._close_block()
        index = Index(self.first, self.last, self.heads, self.erasures, [block for block, _ in self._blocks])
        return assemble(sealer, index, [data for _, data in self._blocks])


class Opened(msgspec.Struct, frozen=True):
    """An index whose seal has checked, and where each of its blocks begins."""

    index: Index
    offsets: list[int]

    def stored(self, file: BinaryIO, number: int) -> bytes:
        return os.pread(file.fileno(), self.index.blocks[number].size, self.offsets[number])

    def lines(self, file: BinaryIO, number: int) -> list[Line] | None:
        data = self.stored(file, number)
        return unpack(data) if digest_of(data) == self.index.blocks[number].digest else None


def read_index(sealer: Sealer, file: BinaryIO, name: str) -> Opened | None:
    """None if the file is not the one that was sealed under this name."""
    size = os.fstat(file.fileno()).st_size
    header = os.pread(file.fileno(), _HEADER_BYTES, 0)
    length = _LENGTH.search(header)
    packed = os.pread(file.fileno(), min(size, int(length[1])), _HEADER_BYTES) if length else b""
    if not hmac.compare_digest(header, _header(len(packed), sealer.seal_archive(packed))):
        return None
    index = msgspec.json.decode(zlib.decompress(packed, _GZIP), type=Index)
    offsets = list(itertools.accumulate((block.size for block in index.blocks), initial=_HEADER_BYTES + len(packed)))
    return Opened(index, offsets) if name == name_for(index.first, index.last) and size <= offsets[-1] else None


def raise_unless_damage(path: Path, error: OSError) -> None:
    """A shortage of descriptors, or a wrong mode, must not be taken for a loss."""
    if error.errno not in (errno.ENOENT, errno.EIO, errno.EISDIR):
        raise Unavailable(f"The archive file {path} cannot be read: {error.strerror}. Check its owner.") from error
