"""A chat's transcript, a batch at a time. Each batch is stored with the place that it ends at, so any run resumes."""

import contextlib
import functools
import hashlib
import os
import stat
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from clawmini.core import limits, text
from clawmini.core.content import OldLine
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Refused
from clawmini.core.events import LineImported, TranscriptImported
from clawmini.core.state import Chat
from clawmini.service.importing import lines
from clawmini.service.importing.intake import Intake

Batch = list[tuple[LineImported, OldLine]]

_BATCH_LINES = 500
_BATCH_BYTES = limits.MIB


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        cause = "it is a symbolic link, which is not followed" if path.is_symlink() else error.strerror
        raise Refused(f"it cannot be read: {cause}. Put a readable copy there, and import again.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Refused("it is not a regular file. Put the transcript itself there, and import again.")
    with open(descriptor, "rb") as file:
        yield file


class _Source:
    """A file, with the number of the line that comes next and the digest of all before."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._digest = hashlib.sha256()
        self.offset = 0
        self.number = 1

    def consume(self, data: bytes) -> None:
        self._digest.update(data)
        self.offset += len(data)
        self.number += data.count(b"\n")

    def place(self) -> TranscriptImported:
        return TranscriptImported(self.offset, self._digest.hexdigest() if self.offset else "")

    def skip_to(self, offset: int) -> None:
        while data := self._file.read(min(limits.MIB, offset - self.offset)):
            self.consume(data)

    def peek_line(self) -> bytes:
        return self._file.readline(limits.IMPORTED_LINE_BYTES + 1)

    def consume_long_line(self, beginning: bytes) -> None:
        self.consume(data := beginning)
        while not data.endswith(b"\n") and (data := self._file.readline(limits.MIB)):
            self.consume(data)


def _batches(intake: Intake, path: Path, source: _Source) -> Iterator[Batch]:
    batch: Batch = []
    began_at = source.offset
    time = int(path.lstat().st_mtime * 1000)  # A line with no time of its own gets that of the one before.
    while raw := source.peek_line():
        if len(raw) > limits.IMPORTED_LINE_BYTES:
            intake.skip(path, f"it is longer than {text.size(limits.IMPORTED_LINE_BYTES)}.", source.number)
            source.consume_long_line(raw)
            continue
        try:
            fields = lines.parse(raw)
        except Refused as refusal:
            fields = None
            intake.skip(path, str(refusal), source.number)
            if not raw.endswith(b"\n"):  # The rest of it may yet be written.
                break
        source.consume(raw)
        if fields:
            time = lines.milliseconds(fields.pop("timestamp", None)) or time
            batch.append((LineImported(fields["role"], time), OldLine(intake.secrets.redact_within(fields))))
        if len(batch) == _BATCH_LINES or source.offset - began_at >= _BATCH_BYTES:
            yield batch
            batch, began_at = [], source.offset
    if source.offset > began_at:
        yield batch


def _append(before: TranscriptImported, batch: Batch, after: TranscriptImported, chat: Decision[Chat]) -> None:
    if chat.state.imported.transcript != before:
        raise Conflict("its chat was deleted or imported meanwhile. Import again.")
    for event, content in batch:
        chat.emit(event, content)
    chat.emit(after)


async def import_transcript(
    intake: Intake, chat_id: str, path: Path, advanced: Callable[[int], Awaitable[None]]
) -> None:
    """`advanced` is told how far the file has been read, after each batch."""
    reached = (await intake.state(chat_id)).imported.transcript
    with opened(path) as file:
        source = _Source(file)
        source.skip_to(reached.bytes)
        if source.place() != reached:
            raise Refused(
                "the part that was imported before has changed, so there is no telling which lines are new. "
                "Put the earlier file back and add to its end, or copy this one into a new chat's folder."
            )
        for batch in _batches(intake, path, source):
            await intake.decide(chat_id, functools.partial(_append, reached, batch, source.place()))
            reached = source.place()
            intake.counts.lines += len(batch)
            await advanced(source.offset)
