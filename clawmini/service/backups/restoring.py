"""Checking a backup, and making a workspace of it. That is built aside, and moved into place once it is safe."""

import contextlib
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from clawmini.config.atomic import sync_directory, write_atomically
from clawmini.config.workspace import FOLDER, Workspace, owner_of
from clawmini.core.errors import Refused, Unavailable
from clawmini.service.backups import members, wrapping
from clawmini.service.backups.gathering import is_vital
from clawmini.service.backups.making import Progress, Say, printable, stretch
from clawmini.service.backups.members import Parts
from clawmini.service.backups.settling import Closed, settle
from clawmini.service.backups.wrapping import Unsound
from clawmini.service.standalone import standalone
from clawmini.store import snapshot
from clawmini.store.blobs import Blobs
from clawmini.store.identity import Identity, load_identity
from clawmini.store.locks import try_lock
from clawmini.store.private_redis import PrivateRedis

_ASIDE = ".clawmini-restoring"


class Checked(msgspec.Struct, rename="camel"):
    """`made_in` is where the workspace lay."""

    created_at: str
    made_in: str
    events: int
    files: int


class Restored(Checked):
    workspace: str
    closed: Closed


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    if not stat.S_ISREG(path.stat().st_mode):
        raise Refused(f"{path} is not a regular file. Name the file that `clawmini backup` wrote.")
    with path.open("rb") as file:
        yield file


def needs_passphrase(path: Path) -> bool:
    with _opened(path) as file:
        return wrapping.is_encrypted(file.read(wrapping.BEGINNING_BYTES))


def _look_through(file: BinaryIO, passphrase: str | None, progress: Progress) -> None:
    """Before anything is written."""
    with wrapping.unwrap(file, passphrase, stretch(progress, 0, 0.2, os.fstat(file.fileno()).st_size)) as stream:
        members.read(stream)


async def _unpack(
    file: BinaryIO, passphrase: str | None, workspace: Workspace, wanted: Callable[[Parts], bool], progress: Progress
) -> tuple[Checked, Identity]:
    with wrapping.unwrap(file, passphrase, stretch(progress, 0.2, 0.6, os.fstat(file.fileno()).st_size)) as stream:
        manifest, files = members.read(stream, workspace.root, wanted)
    if not (workspace.state / "identity.json").is_file():
        raise Unsound("it has no key to its log")
    identity, blobs = load_identity(workspace), Blobs(workspace.state / "blobs")
    found = await snapshot.verify(workspace.state, identity.key, blobs, stretch(progress, 0.6, 0.8, manifest.position))
    if found.flaws:
        raise Unsound(f"its log is damaged ({found.flaws[0]})")
    return Checked(manifest.created_at, manifest.workspace, found.events, files), identity


async def verify_backup(path: Path, passphrase: str | None, progress: Progress) -> Checked:
    with _opened(path) as file:
        _look_through(file, passphrase, progress)
        with tempfile.TemporaryDirectory(prefix="clawmini-verify-") as scratch:
            return (await _unpack(file, passphrase, Workspace(Path(scratch, "log")), is_vital, progress))[0]


def check_empty(root: Path, backup: Path) -> None:
    if os.path.lexists(root) and not root.is_dir():
        raise Refused(f"{root} is not a directory. Restore into an empty or a new one.")
    harmless = {root / _ASIDE, root / "lost+found", backup.parent.resolve() / backup.name}
    if used := sorted(set(root.iterdir()) - harmless if root.is_dir() else ()):
        raise Refused(f"{root} is not empty: it has {used[0].name}. Restore into an empty or a new directory.")
    if owner := owner_of(root):
        raise Refused(f"An agent of the workspace {owner.root} can write in {root}. Restore somewhere else.")


@contextlib.contextmanager
def _aside(root: Path) -> Iterator[Workspace]:
    """A place inside `root`, which may be a disk of its own. After a failure, `root` is as it was."""
    aside, new = root / _ASIDE, [folder for folder in (root, *root.parents) if not folder.exists()]
    staged = Workspace(aside / "workspace")
    root.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(aside / "lock")) is None:
        raise Refused(f"Another restore into {root} is under way. Wait for it.")
    try:
        PrivateRedis(staged).stop()  # A restore that was killed leaves these behind.
        shutil.rmtree(staged.root, ignore_errors=True)
        yield staged
    finally:
        shutil.rmtree(aside, ignore_errors=True)
        os.close(lock)
        with contextlib.suppress(OSError):
            for folder in new:
                folder.rmdir()


async def _take_over(staged: Workspace, made_at: str, say: Say, progress: Callable[[int], None]) -> Closed:
    async with standalone(staged, say) as runtime:
        try:
            await snapshot.adopt(runtime.journal, progress)
            return await settle(runtime, made_at)
        except BaseException:
            with contextlib.suppress(Unavailable):
                for name in await runtime.redis.names("*"):
                    await runtime.redis.call("DEL", runtime.redis.key(name))
            raise


def _move_in(staged: Workspace, root: Path) -> None:
    """The settings come last: only with them is it a workspace."""
    entries = sorted(staged.root.iterdir(), key=lambda entry: entry.name == FOLDER)
    os.sync()
    for entry in entries:
        if not os.path.lexists(root / entry.name):
            entry.rename(root / entry.name)
    sync_directory(root)


async def restore_backup(path: Path, root: Path, passphrase: str | None, say: Say, progress: Progress) -> Restored:
    check_empty(root, path)
    with _opened(path) as file:
        _look_through(file, passphrase, progress)
        with _aside(root) as staged:
            check_empty(root, path)
            checked, identity = await _unpack(file, passphrase, staged, lambda _: True, progress)
            # The id is no part of any seal. With a new one, the original can go on using the same Redis.
            renamed = msgspec.structs.replace(identity, id=secrets.token_hex(6))
            write_atomically(staged.state / "identity.json", msgspec.json.encode(renamed) + b"\n", mode=0o600)
            closed = await _take_over(staged, checked.created_at, say, stretch(progress, 0.8, 1, checked.events))
            _move_in(staged, root)
    return Restored(**msgspec.structs.asdict(checked), workspace=printable(root), closed=closed)
