"""The inside of a backup: a tar of a manifest and the workspace, in which nothing can lead outside."""

import contextlib
import io
import itertools
import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import msgspec

from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.service.backups.wrapping import Unsound

Parts = tuple[str, ...]

FORMAT = 1
END = bytes(2 * tarfile.BLOCKSIZE)
LONGEST_PATH_BYTES = 2048
DEEPEST = 100
_MANIFEST = "backup.json"
_TOP = "workspace"
_LAST_SECOND = 2**33


class Manifest(msgspec.Struct, rename="camel"):
    """`workspace` is where it lay, and `position` the last of the feed that it holds."""

    format: int
    version: str
    created_at: str
    workspace: str
    position: int


def _header(name: str, kind: bytes, mode: int, time: float, size: int = 0, target: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.linkname = kind, mode & 0o777, size, target
    member.mtime = min(max(0, int(time)), _LAST_SECOND)
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def header(parts: Parts, kind: bytes, found: os.stat_result, size: int = 0, target: str = "") -> bytes:
    return _header("/".join((_TOP, *parts)), kind, found.st_mode, found.st_mtime, size, target)


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def beginning(manifest: Manifest, time: float) -> bytes:
    data = msgspec.json.encode(manifest) + b"\n"
    first = _header(_MANIFEST, tarfile.REGTYPE, 0o600, time, len(data)) + data + padding(len(data))
    return first + _header(_TOP, tarfile.DIRTYPE, 0o700, time)


def _are_names(parts: Parts | list[str]) -> bool:
    return all(part not in ("", ".", "..") and "\0" not in part for part in parts)


def _stays_inside(link: Parts, target: str) -> bool:
    """Steps up may only come first. After a name they could undo another link, and so go anywhere."""
    steps = target.split("/")
    names = list(itertools.dropwhile(lambda step: step == "..", steps))
    return target == "." or (_are_names(names) and len(steps) - len(names) < len(link))


def _manifest(tar: tarfile.TarFile) -> Manifest:
    member = tar.next()
    if member is None or member.name != _MANIFEST or not member.isreg() or member.size > limits.MIB:
        raise Unsound("it has no manifest")
    data = _data(tar, member).read()
    if msgspec.json.decode(data, type=dict[str, object]).get("format") != FORMAT:
        raise Refused("A newer clawmini made this backup. Upgrade this one.")
    return msgspec.json.decode(data, type=Manifest)


def _data(tar: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    return tar.extractfile(member) or io.BytesIO()


def _checked(tar: tarfile.TarFile) -> Iterator[tuple[Parts, tarfile.TarInfo]]:
    """Sorted names cannot repeat, and each member lies in a directory that came before it, and so behind no link."""
    last: Parts = ()
    folder: Parts = ()
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
        parts, shown = tuple(member.name.split("/")), text.quote(text.shorten(member.name, 200))
        if parts[0] != _TOP or not _are_names(parts):
            raise Unsound(f"the path {shown} leads outside the workspace")
        if parts <= last or parts[:-1] != folder[: len(parts) - 1] or len(parts) > DEEPEST + 1:
            raise Unsound(f"the path {shown} comes twice, out of order or behind a link")
        if member.issym() and not _stays_inside(parts[1:], member.linkname):
            raise Unsound(f"the link {shown} leads outside the workspace")
        if member.type not in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE) or member.issparse():
            raise Unsound(f"{shown} is no plain file, directory or symbolic link")
        last, folder = parts, parts if member.isdir() else parts[:-1]
        yield parts[1:], member


def _create(path: Path, member: tarfile.TarInfo, tar: tarfile.TarFile) -> None:
    """Each call fails on a name that is taken, as it can be where the file system ignores case."""
    if member.isdir():
        path.mkdir(mode=0o700)
        path.chmod(member.mode & 0o777 | 0o700)
    elif member.issym():
        path.symlink_to(member.linkname)
    else:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            shutil.copyfileobj(_data(tar, member), file)
            os.fchmod(file.fileno(), member.mode & 0o777)
        with contextlib.suppress(OverflowError):
            os.utime(path, (member.mtime, member.mtime))


def read(
    stream: io.BufferedIOBase, root: Path | None = None, wanted: Callable[[Parts], bool] = lambda _: True
) -> tuple[Manifest, int]:
    """Check every member, and give the manifest and the number of files. The `wanted` are made in a new `root`."""
    files = 0
    try:
        with tarfile.open(fileobj=stream, mode="r|", encoding="utf-8") as tar:
            manifest = _manifest(tar)
            for parts, member in _checked(tar):
                files += member.isreg()
                if root and wanted(parts):
                    _create(root.joinpath(*parts), member, tar)
    except (tarfile.TarError, ValueError, RecursionError):
        raise Unsound from None
    return manifest, files
