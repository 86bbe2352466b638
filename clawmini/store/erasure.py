"""Carrying out erasures: in the archive, in Redis and its files, and among the blobs.

An erasure is first an event. All the rest follows from the events, and may be done any number of times, so a mark
on the disk is enough for whoever comes next to finish what a crash cut short.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import msgspec

from clawmini.config.atomic import sync_directory, write_atomically
from clawmini.store import scrubbing
from clawmini.store.archive import Archive, File, Ranges
from clawmini.store.archive_file import ERASED, Line, assemble, pack, read_index
from clawmini.store.blobs import writing_to_disk
from clawmini.store.entries import Entry
from clawmini.store.history import History
from clawmini.store.journal import Journal
from clawmini.store.log import Log
from clawmini.store.mover import Mover, Progress, quietly


@dataclass
class Remains:
    """`kept` has each stored file that stays, with an event that needs it. `unreached` is for people to read."""

    kept: dict[str, str] = field(default_factory=dict)
    unreached: list[str] = field(default_factory=list)


@contextlib.asynccontextmanager
async def erasing(journal: Journal, progress: Progress = quietly) -> AsyncIterator[Remains]:
    """Append the erasure within this block. Leaving it carries that out, and fills in what remains."""
    archive, remains = journal.log.archive, Remains()
    async with archive.held():
        with writing_to_disk():
            archive.folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(archive.erasing, b"")
            sync_directory(archive.folder.parent)
        began = archive.erasing.stat().st_mtime_ns
        yield remains
        await journal.flush()
        await Mover(journal, progress).move(await journal.log.feed_head())
        await _carry_out(journal.log, remains, began)
        archive.erasing.unlink()


async def resume(journal: Journal) -> Remains | None:
    """Finish an erasure that was cut short, if there is one."""
    if not journal.log.archive.erasing.exists():
        return None
    async with erasing(journal) as remains:
        return remains


async def _carry_out(log: Log, remains: Remains, began: int) -> None:
    archive = log.archive
    archive.forget()
    erasures, doomed = archive.erasures(), set[str]()
    for file in archive.files():
        await _strip(archive, file, erasures, doomed)
        if damage := archive.damaged.get(file.name):
            remains.unreached.append(f"Whatever cannot be read where {damage}.")
    archive.announce()
    log.forget_recent()
    await _remove_blobs(log, {digest for digest in doomed if log.blobs.path(digest).exists()}, remains, began)
    remains.unreached += await scrubbing.scrub(log.redis, list(erasures))


def _overlaps(ranges: Ranges, first: int, last: int) -> bool:
    return any(low <= last and first <= high for low, high in ranges)


async def _strip(archive: Archive, file: File, erasures: dict[str, Ranges], doomed: set[str]) -> None:
    """Write the file again without the content, and collect the blobs that went with that."""
    index = archive.index(file)
    stripped: dict[int, list[Line]] = {}
    for number, block in enumerate(index.blocks if index else ()):
        if not any(_overlaps(erasures.get(stream, []), *span) for stream, span in block.streams.items()):
            continue
        lines = list(archive.block(file, number) or ())
        for at, line in enumerate(lines):
            if _overlaps(erasures.get(line.stream, []), line.seq, line.seq):
                entry = line.open(archive.sealer)
                if isinstance(entry, Entry) and entry.envelope.content:
                    doomed.update(entry.content_blobs())
                    if not entry.erased:
                        lines[at], stripped[number] = msgspec.structs.replace(line, content=ERASED), lines
        await asyncio.sleep(0)
    if not stripped:
        return
    with (archive.folder / file.name).open("rb") as handle:
        opened = read_index(archive.sealer, handle, file.name)
        assert opened is not None
        packed = [
            pack(stripped[number], block.last, block.requests)
            if number in stripped
            else (block, opened.stored(handle, number))
            for number, block in enumerate(opened.index.blocks)
        ]
    rewritten = msgspec.structs.replace(opened.index, blocks=[block for block, _ in packed])
    archive.put(file, assemble(archive.sealer, rewritten, [data for _, data in packed]))


async def _remove_blobs(log: Log, doomed: set[str], remains: Remains, began: int) -> None:
    if not doomed:
        return

    def spare_those_of(item: object) -> None:
        if isinstance(item, Entry):
            for digest in doomed.intersection(item.needed_blobs()):
                remains.kept.setdefault(digest, item.record.id)

    for lines in log.archive.every_block():
        for line in lines:
            if b'"blobs":' in line.event:
                spare_those_of(line.open(log.sealer))
        await asyncio.sleep(0)
    async for _, item in History(log).read(log.archive.end()):
        spare_those_of(item)
    with writing_to_disk():
        for digest in doomed - remains.kept.keys():
            path = log.blobs.path(digest)
            if path.stat().st_mtime_ns > began:  # It was stored once more, and its event is on the way.
                remains.kept[digest] = "that is being stored"
            else:
                path.unlink()
                sync_directory(path.parent)
