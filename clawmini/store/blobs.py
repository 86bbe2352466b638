"""Large things, kept as files that are named by the SHA-256 of their bytes."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clawmini.config.atomic import sync_directory, write_atomically
from clawmini.core.errors import NotFound, Unavailable

_DIGEST = re.compile(r"[0-9a-f]{64}")


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def writing_to_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The workspace's disk cannot be written ({error.strerror}). Make room there; work resumes by itself."
        ) from error


class Blobs:
    """These calls wait for the disk. Make them in a thread where the blob may be large."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        if not _DIGEST.fullmatch(digest):
            raise NotFound(f"{digest[:80]!r} is not a digest. Give all 64 of its hexadecimal digits.")
        return self.folder / digest[:2] / digest

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if not self._renew(digest):
            with writing_to_disk():
                write_atomically(self.path(digest), data, mode=0o600)
                sync_directory(self.folder)
        return digest

    def put_file(self, source: Path) -> str:
        """Like `put`, without holding the bytes in memory."""
        digest = digest_of_file(source)
        if not self._renew(digest):
            with writing_to_disk(), source.open("rb") as file:
                write_atomically(self.path(digest), file, mode=0o600)
                sync_directory(self.folder)
        return digest

    def _renew(self, digest: str) -> bool:
        """Whether it is there already. Its new time tells an erasure under way that it is wanted again."""
        with suppress(OSError):
            os.utime(self.path(digest))
        return self.is_sound(digest)

    def get(self, digest: str) -> bytes:
        try:
            data = self.path(digest).read_bytes()
        except OSError:
            data = None
        if data is None or digest_of(data) != digest:
            raise NotFound(f"The stored file {digest} is missing or was changed. Run `clawmini audit verify`.")
        return data

    def is_sound(self, digest: str) -> bool:
        path = self.path(digest)
        return os.path.isfile(path) and digest_of_file(path) == digest
