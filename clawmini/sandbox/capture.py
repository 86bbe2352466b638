"""What a process prints, in bounded memory: the beginning in memory, more in a file, and the rest only counted."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from clawmini.core import limits
from clawmini.sandbox.secrets import Secrets, StreamRedactor


class Capture:
    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.size = 0
        self.kept = 0
        self.beginning = bytearray()
        self._folder = folder
        self._redactor = StreamRedactor(secrets)
        self._spill: BinaryIO | None = None
        self._path: Path | None = None
        self._room = limits.OUTPUT_BYTES

    def feed(self, piece: bytes) -> None:
        self._keep(self._redactor.feed(piece) if self.kept < self._room else piece)

    def finish(self) -> None:
        self._keep(self._redactor.finish())
        if self._spill:
            self._spill.close()

    def _keep(self, piece: bytes) -> None:
        self.size += len(piece)
        piece = piece[: self._room - self.kept]
        if not piece:
            return
        try:
            if self._spill is None and self.kept + len(piece) > limits.REPLY_BYTES:
                self._spill = self._open()
            if self._spill and (written := self._spill.write(piece)) < len(piece):
                piece, self._room = piece[:written], self.kept + written
        except OSError:  # A full disk cuts the output short, and the cut is stated like any other.
            self._room = self.kept
            return
        self.kept += len(piece)
        self.beginning += piece[: limits.REPLY_BYTES - len(self.beginning)]

    def _open(self) -> BinaryIO:
        descriptor, name = tempfile.mkstemp(dir=self._folder, prefix="output-")
        with open(descriptor, "wb") as file:
            file.write(self.beginning)
        self._path = Path(name)
        return self._path.open("ab", buffering=0)

    def file(self) -> Path:
        """All that was kept, as a file. It lasts as long as the run's folder."""
        if self._path is None:
            self._open().close()
        assert self._path is not None
        return self._path

    def text(self, most: int = limits.REPLY_BYTES) -> str:
        return self.beginning[:most].decode(errors="replace")

    def read_from(self, descriptor: int) -> bool:
        """Take what a non-blocking pipe has. Return whether there was any."""
        try:
            piece = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return False
        self.feed(piece)
        return bool(piece)


class Lines(Capture):
    """Also hands over each line as it comes, with its secrets still in it. None stands for one that is too long."""

    def __init__(self, folder: Path, secrets: Secrets, take: Callable[[bytes | None], None], *, keep: bool) -> None:
        super().__init__(folder, secrets)
        self._take = take
        self._keeps = keep
        self._line: bytearray | None = bytearray()

    def feed(self, piece: bytes) -> None:
        if self._keeps:
            super().feed(piece)
        for number, part in enumerate(piece.split(b"\n")):
            if number:
                self._end_line()
            if self._line is not None:
                self._line += part
                if len(self._line) > limits.AGENT_LINE_BYTES:
                    self._line = None

    def _end_line(self) -> None:
        line, self._line = self._line, bytearray()
        if line is None or line:
            self._take(None if line is None else bytes(line))

    def finish(self) -> None:
        self._end_line()
        super().finish()
