"""Reading the files that hold the older part of the log. mover.py writes them.

A file is in place, and announced, before its events leave Redis. So whoever misses an event in Redis and looks here
afterwards finds it, in any process and with no lock.
"""

import asyncio
import bisect
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

from clawmini.config.atomic import write_atomically
from clawmini.core.bounded import with_newest
from clawmini.core.events import ContentErased
from clawmini.store.archive_file import NAME, Index, Line, Opened, name_for, raise_unless_damage, read_index
from clawmini.store.blobs import writing_to_disk
from clawmini.store.entries import Entry
from clawmini.store.identity import Sealer
from clawmini.store.locks import try_lock

Ranges = list[tuple[int, int]]

_INDEXES_IN_MEMORY = 16
_BLOCKS_IN_MEMORY = 8
_LOCK_POLL_SECONDS = 0.05


class File(NamedTuple):
    """The positions of the feed that a file holds, or would if it were there."""

    first: int
    last: int

    @property
    def name(self) -> str:
        return name_for(self.first, self.last)


class Archive:
    """`damaged` has what is wrong with each file that this process could not read."""

    def __init__(self, folder: Path, sealer: Sealer) -> None:
        self.folder = folder
        self.sealer = sealer
        self.erasing = folder / ".erasing"
        self._watched = str(folder), str(folder / ".changes")
        self.forget()

    def forget(self) -> None:
        self.damaged: dict[str, str] = {}
        self._seen: tuple[int, int] | None = None
        self._files: list[File] = []
        self._heads: dict[str, tuple[int, str]] | None = None
        self._indexes: dict[File, Opened] = {}
        self._blocks: dict[tuple[File, int], list[Line]] = {}
        self._requests: dict[File, str] = {}

    def files(self) -> list[File]:
        """A folder's time is too coarse to show every change, so each also adds a byte to a file."""
        folder, changes = self._watched
        seen = (0, 0)
        if self._files or os.access(folder, os.F_OK):
            with contextlib.suppress(FileNotFoundError):
                seen = os.stat(folder).st_mtime_ns, 0
                seen = seen[0], os.stat(changes).st_size
        if seen != self._seen:
            names = os.listdir(folder) if seen != (0, 0) else []
            self.forget()
            self._seen, self._files = seen, _in_a_row(names)
        return self._files

    def end(self) -> int:
        """The last position of the feed that is archived."""
        files = self.files()
        return files[-1].last if files else 0

    def heads(self) -> dict[str, tuple[int, str]]:
        """The number and the seal of each stream's last archived event."""
        files = self.files()
        if self._heads is None:
            heads = self._heads_at(len(files) - 1)
            if files and files[-1].name in self.damaged:  # It may be mended at any moment.
                return heads
            self._heads = heads
        return self._heads

    def head(self, stream: str) -> int:
        return self.heads().get(stream, (0, ""))[0]

    def warnings(self) -> list[str]:
        self.files()
        found = [f"In the log, {what}. `clawmini audit verify` says more." for what in self.damaged.values()]
        if self.erasing.exists():
            found.append("An erasure is not finished yet. It goes on by itself; `clawmini logs` says what holds it up.")
        return found

    # One file

    def _note_damage(self, file: File) -> None:
        what = "is damaged" if (self.folder / file.name).exists() else "is missing"
        self.damaged[file.name] = f"the archive file {file.name} {what}"

    def _opened(self, file: File) -> Opened | None:
        opened = self._indexes.pop(file, None)
        if opened is None:
            try:
                with (self.folder / file.name).open("rb", buffering=0) as handle:
                    opened = read_index(self.sealer, handle, file.name)
            except OSError as error:
                raise_unless_damage(self.folder / file.name, error)
            if opened is None:
                self._note_damage(file)
                return None
            self.damaged.pop(file.name, None)
        self._indexes[file] = opened
        if len(self._indexes) > _INDEXES_IN_MEMORY:
            del self._indexes[next(iter(self._indexes))]
        return opened

    def index(self, file: File) -> Index | None:
        opened = self._opened(file)
        return opened.index if opened else None

    def block(self, file: File, number: int) -> list[Line] | None:
        if (lines := self._blocks.get((file, number))) is not None:
            return lines
        try:
            with (self.folder / file.name).open("rb", buffering=0) as handle:
                opened = self._opened(file)
                lines = opened.lines(handle, number) if opened else None
                if lines is None and (opened := read_index(self.sealer, handle, file.name)):
                    lines = opened.lines(handle, number)  # An erasure may have replaced the file just now.
        except OSError as error:
            raise_unless_damage(self.folder / file.name, error)
        if lines is None:
            self._note_damage(file)
        else:
            self._blocks = with_newest(self._blocks, (file, number), lines, _BLOCKS_IN_MEMORY)
        return lines

    def every_block(self) -> Iterator[list[Line]]:
        """All that can be read, in the order of the feed."""
        for file in self.files():
            index = self.index(file)
            for number in range(len(index.blocks) if index else 0):
                yield self.block(file, number) or []

    # By stream

    def _heads_at(self, at: int) -> dict[str, tuple[int, str]]:
        indexes = (self.index(self._files[number]) for number in range(at, -1, -1))
        return next((index.heads for index in indexes if index), {})

    def _reach(self, stream: str, at: int) -> int:
        return self._heads_at(at).get(stream, (0, ""))[0]

    def _file_reaching(self, stream: str, seq: int) -> int:
        return bisect.bisect_left(range(len(self._files)), seq, key=lambda at: self._reach(stream, at))

    def _blocks_of(self, at: int, stream: str, first: int, last: int) -> list[int]:
        index = self.index(self._files[at])
        spans = enumerate(block.streams.get(stream) for block in (index.blocks if index else ()))
        return [number for number, span in spans if span and span[0] <= last and span[1] >= first]

    def lines(self, stream: str, first: int, last: int | None, count: int) -> list[Line]:
        """Up to `count` of a stream's lines from `first` on. What cannot be read is left out."""
        head = self.head(stream)
        last = head if last is None else min(head, last)
        found: list[Line] = []
        while first <= last and (at := self._file_reaching(stream, first)) < len(self._files):
            for number in self._blocks_of(at, stream, first, last):
                lines = self.block(self._files[at], number) or ()
                found += [line for line in lines if line.stream == stream and first <= line.seq <= last]
                if len(found) >= count:
                    return found[:count]
            first = max(first, self._reach(stream, at)) + 1
        return found

    def lines_backwards(self, stream: str, last: int, count: int) -> list[Line]:
        last = min(last, self.head(stream))
        found: list[Line] = []
        while last > 0 and (at := self._file_reaching(stream, last)) < len(self._files):
            for number in reversed(self._blocks_of(at, stream, 1, last)):
                lines = self.block(self._files[at], number) or []
                found += [line for line in reversed(lines) if line.stream == stream and line.seq <= last]
                if len(found) >= count:
                    return found[:count]
            last = min(last - 1, self._reach(stream, at - 1))
        return found

    def why_missing(self, stream: str, seq: int) -> str | None:
        """What is wrong with the file that should hold this event, if anything is."""
        files = self.files()
        at = self._file_reaching(stream, seq)
        if at < len(files) and (numbers := self._blocks_of(at, stream, seq, seq)):
            return None if self.block(files[at], numbers[0]) else self.damaged[files[at].name]
        suspects = []
        while (at := at - 1) >= 0 and self._reach(stream, at) <= seq - 1:
            if self.index(files[at]) is None:
                suspects.append(self.damaged[files[at].name])
            elif self._blocks_of(at, stream, 1, seq):
                break
        return ", or ".join(reversed(suspects)) or None

    # By position

    def _stretches(self, file: File) -> list[tuple[int, int, int | None]]:
        """The first and last position of each block, with its number."""
        index = self.index(file)
        if index is None:
            return [(file.first, file.last, None)]
        starts = [file.first, *(block.last + 1 for block in index.blocks)]
        return [(starts[number], block.last, number) for number, block in enumerate(index.blocks)]

    def _linked_in(self, file: File, first: int, number: int | None) -> list[Line]:
        lines = None if number is None else self.block(file, number)
        return [Line(first, "", 0, b"", b"", b"", b"")] if lines is None else [it for it in lines if it.position]

    def feed(self, after: int, count: int) -> list[Line]:
        """The lines after a position. One that names no stream stands for a damaged stretch."""
        files = self.files()
        found: list[Line] = []
        for file in files[bisect.bisect_right(files, after, key=lambda file: file.last) :]:
            for first, last, number in self._stretches(file):
                if last > after:
                    found += [line for line in self._linked_in(file, first, number) if line.position > after]
                    if len(found) >= count:
                        return found[:count]
        return found

    def links(self, after: int, count: int) -> list[tuple[int, str, int]]:
        return [(line.position, line.stream, line.seq) for line in self.feed(after, count)]

    def damage_at(self, position: int) -> str | None:
        return next((self.damaged.get(file.name) for file in self._files if file.first <= position <= file.last), None)

    # By what happened

    def request_lines(self, request_id: str) -> list[Line]:
        """The lines that may be about this request, in order."""
        found: list[Line] = []
        for file in self.files():
            if file not in self._requests and (index := self.index(file)):
                self._requests[file] = " ".join(block.requests for block in index.blocks if block.requests)
            if request_id and request_id in self._requests.get(file, "") and (index := self.index(file)):
                for number, block in enumerate(index.blocks):
                    if request_id in block.requests.split():
                        found += [line for line in self.block(file, number) or () if request_id.encode() in line.event]
        return found

    def erasures(self) -> dict[str, Ranges]:
        """The events of each stream whose content a sealed event has ordered to be erased."""
        found: dict[str, Ranges] = {}
        for index in filter(None, map(self.index, self.files())):
            for stream, seq in index.erasures:
                for line in self.lines(stream, seq, seq, 1):
                    entry = line.open(self.sealer)
                    if isinstance(entry, Entry) and isinstance(entry.record.event, ContentErased):
                        found.setdefault(stream, []).extend(entry.record.event.ranges)
        return found

    # Changing it

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Keep every other move and erasure waiting. Appending and reading go on."""
        with writing_to_disk():
            while (lock := try_lock(self.folder.with_name("archive.lock"))) is None:
                await asyncio.sleep(_LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            os.close(lock)

    def put(self, file: File, data: bytes) -> None:
        """This does not go to a thread, where it could outlive a cancelled task and that task's lock."""
        with writing_to_disk():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self.folder / file.name, data, mode=0o600)
        self.announce()

    def announce(self) -> None:
        with writing_to_disk(), open(self._watched[1], "ab") as changes:
            changes.write(b".")


def _in_a_row(names: list[str]) -> list[File]:
    """The files in order, with one in place of each gap."""
    found = (File(int(named[1]), int(named[2])) for name in names if (named := NAME.fullmatch(name)))
    row: list[File] = []
    for file in sorted(found, key=lambda file: (file.first, -file.last)):
        due = row[-1].last + 1 if row else 1
        if file.first > due:
            row.append(File(due, file.first - 1))
        if due <= file.first <= file.last:
            row.append(file)
    return row
