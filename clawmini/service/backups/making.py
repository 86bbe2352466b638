"""Making a backup. It has its name only once it is whole, on the disk, and read back."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from clawmini import __version__
from clawmini.config.atomic import sync_directory
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.service.backups import members, wrapping
from clawmini.service.backups.destination import check_destination
from clawmini.service.backups.gathering import Gathering
from clawmini.service.backups.members import Manifest
from clawmini.service.backups.places import lock_file, partial_of, work_folder
from clawmini.service.runtime import wall_clock
from clawmini.service.standalone import standalone
from clawmini.service.times import timestamp
from clawmini.store import snapshot
from clawmini.store.blobs import Blobs
from clawmini.store.identity import load_identity
from clawmini.store.locks import is_locked, locked

Say = Callable[[str], None]
Progress = Callable[[int, int], None]

_REMARKS_KEPT = 1000
_STEPS = 1000


class Remark(msgspec.Struct):
    path: str
    reason: str


class Made(msgspec.Struct, rename="camel"):
    """`remarks` name the first of the `incomplete` files: those that are left out, or may be torn."""

    file: str
    encrypted: bool
    bytes: int = 0
    events: int = 0
    files: int = 0
    incomplete: int = 0
    remarks: list[Remark] = []


def stretch(progress: Progress, start: float, end: float, total: int) -> Callable[[int], None]:
    """Progress in one step of the work, as that share of the whole."""
    return lambda done: progress(int(_STEPS * (start + (end - start) * min(1, done / max(1, total)))), _STEPS)


def printable(path: object) -> str:
    """A file's name need not be UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()


def check_target(workspace: Workspace, out: Path) -> None:
    check_destination(workspace, out)
    if not out.parent.is_dir():
        raise Refused(f"The directory {out.parent} does not exist. Make it, or mount its disk.")
    if out.is_dir():
        raise Refused(f"{out} is a directory. Name a file, such as {out / 'clawmini.tar.gz'}.")
    if out.is_file():
        with out.open("rb") as file:
            beginning = file.read(wrapping.BEGINNING_BYTES)
    if out.exists() and (not out.is_file() or (beginning and not wrapping.is_backup(beginning))):
        raise Refused(f"{out} exists and is not a backup, so it is not replaced. Choose another name.")


async def _copy_log(workspace: Workspace, work: Path, say: Say, progress: Progress) -> snapshot.Snapshot:
    async with standalone(workspace, say) as runtime:
        taken = await snapshot.write(runtime.journal, work, stretch(progress, 0, 0.2, await runtime.log.feed_head()))
    blobs = Blobs(work / "blobs")
    found = await snapshot.verify(work, load_identity(workspace).key, blobs, stretch(progress, 0.2, 0.3, taken.events))
    if found.flaws:
        raise Refused(f"The log is damaged ({found.flaws[0]}), so no backup was made. Run `clawmini audit verify`.")
    return taken


@contextlib.contextmanager
def _replacing(out: Path) -> Iterator[BinaryIO]:
    partial = partial_of(out)
    try:
        partial.unlink(missing_ok=True)
        with open(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as file:
            yield file
        partial.replace(out)
        sync_directory(out.parent)
    except OSError as error:
        raise Refused(f"The backup cannot be written to {out}: {error.strerror}. Check that disk.") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


async def make_backup(
    workspace: Workspace, out: Path, passphrase: str | None, excluded: Sequence[str], say: Say, progress: Progress
) -> Made:
    check_target(workspace, out)
    out, work, now = out.resolve(), work_folder(workspace), wall_clock()
    made = Made(printable(out), passphrase is not None)

    def remark(path: str, reason: str) -> None:
        made.incomplete += 1
        made.remarks += [Remark(printable(path), printable(reason))][: _REMARKS_KEPT - len(made.remarks)]

    def pieces() -> Iterator[bytes]:
        yield members.beginning(manifest, now / 1000)
        for piece in gathering.pieces():
            packed(gathering.done)
            yield piece
        yield members.END

    if is_locked(lock_file(workspace)):
        say("Waiting for another backup to finish…")
    with locked(lock_file(workspace)), contextlib.ExitStack() as stack:
        shutil.rmtree(work, ignore_errors=True)
        stack.callback(shutil.rmtree, work, ignore_errors=True)
        taken = await _copy_log(workspace, work, say, progress)
        manifest = Manifest(members.FORMAT, __version__, timestamp(now), printable(workspace.root), taken.position)
        gathering = Gathering(workspace, work, excluded, remark)
        packed = stretch(progress, 0.3, 0.85, gathering.measure())
        with _replacing(out) as file:
            for piece in filter(None, wrapping.wrap(pieces(), passphrase)):
                file.write(piece)
                file.flush()
            os.fsync(file.fileno())
            made.bytes, made.events = file.tell(), taken.events
            with wrapping.unwrap(file, passphrase, stretch(progress, 0.85, 1, made.bytes)) as stream:
                made.files = members.read(stream)[1]
    return made
