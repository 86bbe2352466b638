"""The head of each stream, kept outside Redis, so that a log that was cut short shows."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from clawmini.config.atomic import sync_directory
from clawmini.store.locks import locked

_WRITE_THROUGH = getattr(os, "fdatasync", os.fsync)


class Head(NamedTuple):
    seq: int = 0
    seal: bytes = b""


def _parse(data: bytes) -> tuple[str, Head] | None:
    fields = data.removesuffix(b"\n").split(b" ", 2)
    if len(fields) == 3 and fields[0].isdigit():
        return fields[2].decode(errors="replace"), Head(int(fields[0]), fields[1])
    return None


class Checkpoints:
    """One small file for each stream: `SEQUENCE SEAL STREAM`. It keeps its length, so one write replaces it whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, stream: str) -> Path:
        return self._folder / hashlib.sha256(stream.encode()).hexdigest()[:32]

    def read(self, stream: str) -> Head:
        try:
            found = _parse(self._path(stream).read_bytes())
        except FileNotFoundError:
            return Head()
        return found[1] if found else Head()

    def all(self) -> dict[str, Head]:
        return dict(filter(None, (_parse(path.read_bytes()) for path in self._folder.glob("*"))))

    def advance(self, stream: str, head: Head) -> Head:
        """Move the checkpoint to `head`, unless it is that far already. Return where it stood."""
        with locked(self._path(stream)) as descriptor:
            found = _parse(os.pread(descriptor, 8192, 0))
            before = found[1] if found else Head()
            if head.seq > before.seq:
                os.pwrite(descriptor, b"%020d %b %b\n" % (head.seq, head.seal, stream.encode()), 0)
                _WRITE_THROUGH(descriptor)
                if not found:
                    sync_directory(self._folder)
            return before
