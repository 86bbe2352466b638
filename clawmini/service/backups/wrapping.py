"""The outside of a backup: a gzip file that ends in its own digest, and that may be encrypted as a whole."""

import contextlib
import functools
import gzip
import hashlib
import io
import itertools
import os
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO

from clawmini.core import limits
from clawmini.core.errors import Refused

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

Pieces = Iterable[bytes]

CHUNK = 64 * limits.KIB
_TAG = 16
_SALT = 16
_COMPRESSION = 3
_ENCRYPTED = b"clawmini backup, encrypted 1\n"


class Unsound(Refused):
    def __init__(self, finding: str = "it was cut off or changed") -> None:
        super().__init__(f"This backup cannot be used: {finding}. Use another copy, or an earlier backup.")


def _remark(comment: bytes) -> bytes:
    """A gzip member with a comment and no data. Other programs pass over it."""
    return b"\x1f\x8b\x08\x10\0\0\0\0\0\xff" + comment + b"\0\x03\0" + bytes(8)


def _ending(digest: str) -> bytes:
    return _remark(b"sha256 " + digest.encode())


_PLAIN = _remark(b"clawmini backup")
_ENDING_BYTES = len(_ending(hashlib.sha256().hexdigest()))
BEGINNING_BYTES = max(len(_PLAIN), len(_ENCRYPTED))


def is_backup(beginning: bytes) -> bool:
    return beginning.startswith((_PLAIN, _ENCRYPTED))


def is_encrypted(beginning: bytes) -> bool:
    return beginning.startswith(_ENCRYPTED)


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = iter(pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        self._rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _as_file(pieces: Pieces) -> BinaryIO:
    return io.BufferedReader(_Joined(pieces), CHUNK)


def _chunks(file: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk with its nonce, which holds its number and whether it is the last. So a cut shows."""
    chunk = file.read(size)
    for number in itertools.count():
        following = file.read(size)
        yield number.to_bytes(11) + bytes([not following]), chunk
        if not (chunk := following):
            return


@functools.lru_cache(maxsize=1)
def _cipher(passphrase: str, salt: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    typed = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return AESGCM(Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(typed))


def _compressed(pieces: Pieces) -> Iterator[bytes]:
    compressor, digest = zlib.compressobj(_COMPRESSION, wbits=31), hashlib.sha256(_PLAIN)
    yield _PLAIN
    for piece in pieces:
        digest.update(data := compressor.compress(piece))
        yield data
    digest.update(data := compressor.flush())
    yield data + _ending(digest.hexdigest())


def wrap(pieces: Pieces, passphrase: str | None) -> Iterator[bytes]:
    """The file's bytes. The first piece alone makes it known as a backup."""
    if passphrase is None:
        yield from _compressed(pieces)
        return
    yield _ENCRYPTED + (salt := os.urandom(_SALT))
    cipher = _cipher(passphrase, salt)
    for nonce, chunk in _chunks(_as_file(_compressed(pieces)), CHUNK):
        yield cipher.encrypt(nonce, chunk, None)


def _decrypted(file: BinaryIO, passphrase: str) -> Iterator[bytes]:
    from cryptography.exceptions import InvalidTag

    cipher = _cipher(passphrase, file.read(len(_ENCRYPTED) + _SALT)[len(_ENCRYPTED) :])
    for number, (nonce, chunk) in enumerate(_chunks(file, CHUNK + _TAG)):
        try:
            yield cipher.decrypt(nonce, chunk, None)
        except InvalidTag:
            if number:
                raise Unsound from None
            raise Refused("The passphrase is wrong, or the backup was cut off or changed. Try it again.") from None


def _proved(pieces: Pieces) -> Iterator[bytes]:
    digest, held = hashlib.sha256(), b""
    for piece in pieces:
        data, held = (held + piece)[:-_ENDING_BYTES], (held + piece)[-_ENDING_BYTES:]
        digest.update(data)
        yield data
    if held != _ending(digest.hexdigest()):
        raise Unsound


@contextlib.contextmanager
def unwrap(file: BinaryIO, passphrase: str | None, progress: Callable[[int], None]) -> Iterator[io.BufferedIOBase]:
    """What was wrapped. Nothing that is read from it is proved until the block has ended."""

    def watched(pieces: Pieces) -> Iterator[bytes]:
        for piece in pieces:
            progress(file.tell())
            yield piece

    file.seek(0)
    if not is_backup(beginning := file.read(BEGINNING_BYTES)):
        raise Refused("This file is not a clawmini backup, or its beginning was changed. Check its name.")
    file.seek(0)
    pieces = _decrypted(file, passphrase or "") if is_encrypted(beginning) else iter(lambda: file.read(CHUNK), b"")
    try:
        with gzip.GzipFile(fileobj=_as_file(_proved(watched(pieces)))) as unzipped:
            yield unzipped
            while unzipped.read(CHUNK):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Unsound from None
