"""A copy of the whole log that needs no Redis: writing one, checking one, and going on from one.

A snapshot is a folder with `archive/`, `blobs/` and `checkpoints/`, laid out as in `.clawmini/state`. To restore it,
put those there, with `identity.json`, and call `adopt`.
"""

import asyncio
import contextlib
import functools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from clawmini.core.errors import Refused
from clawmini.core.streams import PATTERNS
from clawmini.store import erasure
from clawmini.store.archive import Archive
from clawmini.store.blobs import Blobs, writing_to_disk
from clawmini.store.checkpoints import Checkpoints, Head
from clawmini.store.entries import Flaw
from clawmini.store.history import History
from clawmini.store.identity import Sealer
from clawmini.store.journal import Journal
from clawmini.store.mover import Mover, Progress, quietly
from clawmini.store.verification import Findings, Inspection
from clawmini.store.views import Views


@dataclass(frozen=True)
class Snapshot:
    """The log up to and with `position` in the feed."""

    position: int
    events: int


async def write(journal: Journal, folder: Path, progress: Progress = quietly) -> Snapshot:
    """Copy the log, as it is now, into a folder that has no snapshot yet. Appends go on, and Redis is not changed.

    A log with damage that the user has not accepted is refused, since its copy could not be restored. An erasure waits
    until the copy is whole. The blobs are not read, which `verify` does. `progress` is given positions in the feed.
    """
    log, target = journal.log, Archive(folder / "archive", journal.log.sealer)
    if target.files():
        raise Refused(f"{folder} already holds a copy of a log. Choose an empty folder.")
    await erasure.resume(journal)
    async with log.archive.held():
        promised = await asyncio.to_thread(journal.checkpoints.all)
        position = await log.feed_head()
        with writing_to_disk():
            for name in ("archive", "blobs", "checkpoints"):
                (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            for file in log.archive.files():
                if (source := log.archive.folder / file.name).exists():
                    await asyncio.to_thread(shutil.copy, source, target.folder)
                progress(file.last)
        target.forget()
        while target.end() < position:
            await Mover(journal, progress).write_file(target, position)
        (target.folder / ".changes").unlink(missing_ok=True)
        take_along = functools.partial(_take_along, log.blobs, Blobs(folder / "blobs"))
        found = await _inspect(target, promised, None, quietly, take_along)
    if found.flaws:
        raise Refused(f"The log is damaged ({found.flaws[0]}), so it was not copied. Run `clawmini audit verify`.")
    with writing_to_disk():
        for stream, (seq, seal) in target.heads().items():
            await asyncio.to_thread(Checkpoints(folder / "checkpoints").advance, stream, Head(seq, seal.encode()))
    return Snapshot(position, found.events)


def _take_along(source: Blobs, target: Blobs, digest: str) -> None:
    """Were one missing, and not accepted as lost, `verify` says so."""
    if (path := target.path(digest)).exists():
        return
    with writing_to_disk(), contextlib.suppress(FileNotFoundError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            os.link(source.path(digest), path)
        except OSError:
            shutil.copy(source.path(digest), path)


async def verify(folder: Path, key: str, blobs: Blobs | None, progress: Progress = quietly) -> Findings:
    """Check a snapshot with the `key` of its identity, and with no Redis. It is sound if there are no `flaws`.

    Nothing is written. With `blobs`, the stored files are checked too. `progress` is given counts of events.
    """
    archive, checkpoints = Archive(folder / "archive", Sealer(key)), Checkpoints(folder / "checkpoints").all()
    found = await _inspect(archive, checkpoints, blobs, progress, None)
    for stream, (seq, _) in archive.heads().items():
        if checkpoints.get(stream, Head()).seq < seq:
            found.flaws.append(Flaw(stream, seq, seq, "its checkpoint is missing or behind"))
    return found


async def _inspect(
    archive: Archive,
    checkpoints: dict[str, Head],
    blobs: Blobs | None,
    progress: Progress,
    on_blob: Callable[[str], None] | None,
) -> Findings:
    inspection = Inspection(archive, blobs, lambda name: [checkpoints.get(name, Head())], progress, on_blob)
    await inspection.read_archive()
    for stream in {*checkpoints, *inspection.proofs, *archive.heads()}:
        inspection.reach_end(stream)
    return inspection.conclude()


async def adopt(journal: Journal, progress: Progress = quietly) -> int:
    """Have an empty Redis go on from the snapshot that lies in this journal's state folder. Return its position.

    Readers and appends find the heads in the archive, so this only has to build the views and the caches. It is safe
    to repeat until something is appended. A Redis that has events under this workspace's id is refused.
    """
    log = journal.log
    for pattern in ("feed", *PATTERNS):
        if await log.redis.names(pattern):
            raise Refused(
                f"This Redis already holds a log with the id {log.redis.prefix}. Use another Redis or database."
            )
    async for position in Views(journal).rebuild():
        progress(position)
    await History(log).lay_waypoints()
    return log.archive.end()
