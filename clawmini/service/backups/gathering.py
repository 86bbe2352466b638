"""Reading a workspace's files as tar members, while agents may be changing them. Nothing here can block."""

import contextlib
import fnmatch
import os
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from clawmini.config.source import SettingsSource
from clawmini.config.territory import Territory
from clawmini.config.workspace import FOLDER, Workspace
from clawmini.core import limits
from clawmini.core.errors import Refused, SettingsError
from clawmini.service.backups import members, wrapping
from clawmini.service.backups.members import Parts
from clawmini.service.backups.places import WORK_FOLDER

_STATE = (FOLDER, "state")
_LOG_FOLDERS = ("archive", "blobs", "checkpoints")
_VITAL = (*_LOG_FOLDERS, "identity.json", "secrets.json", "logins.json")
_NEVER = {
    *((FOLDER, name) for name in ("run", "logs", "tmp", "captures")),
    *((*_STATE, name) for name in ("redis", "cache", "outside-redis", "chat-history", WORK_FOLDER)),
}
_READ_WHOLE_BYTES = 4 * limits.MIB
_HOLLOW_BYTES = 1024 * limits.MIB
_OPEN = os.O_RDONLY | os.O_NONBLOCK


def is_vital(parts: Parts) -> bool:
    """Without these there is no backup."""
    return parts[:2] == _STATE[: len(parts)] and (len(parts) < 3 or parts[2] in _VITAL)


def _agent_directories(workspace: Workspace) -> set[Path]:
    """Those of the past too. Where the settings do not say, it is all of the workspace."""
    try:
        settings = SettingsSource(workspace).current()
    except SettingsError:
        return {workspace.root}
    if settings.broken:
        return {workspace.root}
    return {*(agent.directory for agent in settings.agents.values()), *workspace.past_agent_directories()}


class Gathering:
    """`log` has the copy of the log, which takes the live one's place. `remark` is told of all that is not whole."""

    def __init__(
        self, workspace: Workspace, log: Path, excluded: Sequence[str], remark: Callable[[str, str], None]
    ) -> None:
        self._workspace = workspace
        self._root = Path(os.path.realpath(workspace.root))
        self._log = log
        self._excluded = [pattern.removeprefix("./").rstrip("/") for pattern in excluded]
        self._remark = remark
        directories = _agent_directories(workspace)
        self._territory = Territory({workspace.homes, *directories} - {workspace.root})
        places = {*directories, *(Path(os.path.realpath(path)) for path in directories), workspace.folder}
        self._tops = {path.relative_to(self._root).parts for path in places if path.is_relative_to(self._root)}
        self._is_measuring = False
        self.done = 0

    def measure(self) -> int:
        """About how far `done` will go."""
        self._is_measuring = True
        for _ in self.pieces():
            pass
        total, self.done, self._is_measuring = self.done, 0, False
        return total

    def pieces(self) -> Iterator[bytes]:
        root = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield from self._contents(root, (), self._names(root, ()), frozenset())
        finally:
            os.close(root)

    def _leave_out(self, parts: Parts, why: str) -> None:
        if is_vital(parts):
            raise Refused(f"{'/'.join(parts)} cannot be backed up: {why}. Check that file and its owner.")
        if not self._is_measuring:
            self._remark("/".join(parts), why)

    def _names(self, folder: int, parts: Parts) -> list[str]:
        if not any(parts[: len(top)] == top for top in self._tops):
            return sorted({top[len(parts)] for top in self._tops if top[: len(parts)] == parts})
        return sorted({*os.listdir(folder), *(_LOG_FOLDERS if parts == _STATE else ())})

    def _is_excluded(self, parts: Parts) -> bool:
        if parts[0] == FOLDER and (len(parts) < 3 or parts[1] != "homes"):
            return parts in _NEVER or parts[-1].startswith((".partial-", "before-format"))
        path = "/".join(parts)
        return any(fnmatch.fnmatchcase(path if "/" in pattern else parts[-1], pattern) for pattern in self._excluded)

    def _is_the_users_link(self, parts: Parts) -> bool:
        """One among the settings, as to a larger disk or to dotfiles. What it leads to is what must be kept."""
        path = self._workspace.root.joinpath(*parts)
        return parts[0] == FOLDER and (path == self._workspace.homes or not self._territory.contains(path))

    def _contents(self, folder: int, parts: Parts, names: list[str], above: frozenset[object]) -> Iterator[bytes]:
        for name in names:
            inner = (*parts, name)
            if self._is_excluded(inner):
                continue
            if len(inner) > members.DEEPEST or len(os.fsencode("/".join(inner))) > members.LONGEST_PATH_BYTES:
                self._leave_out(inner, "its path is too long")
                continue
            with contextlib.ExitStack() as stack:
                try:
                    source = str(self._log / name) if parts == _STATE and name in _LOG_FOLDERS else name
                    pieces = self._member(stack, folder, source, inner, above)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    self._leave_out(inner, f"it cannot be read ({error.strerror})")
                    continue
                yield from pieces

    def _member(
        self, stack: contextlib.ExitStack, folder: int, name: str, parts: Parts, above: frozenset[object]
    ) -> Iterator[bytes]:
        """All that can fail is done before the first piece, so that a member is whole or absent."""
        found, flags = os.lstat(name, dir_fd=folder), _OPEN | os.O_NOFOLLOW
        if stat.S_ISLNK(found.st_mode):
            if not self._is_the_users_link(parts):
                return self._link(parts, found, os.readlink(name, dir_fd=folder))
            found, flags = os.stat(name, dir_fd=folder), _OPEN
        if stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode):
            stack.callback(os.close, descriptor := os.open(name, flags, dir_fd=folder))
            found = os.fstat(descriptor)
            if stat.S_ISREG(found.st_mode):
                return self._file(descriptor, parts, found)
            if stat.S_ISDIR(found.st_mode) and (found.st_dev, found.st_ino) not in above:
                return self._directory(descriptor, parts, found, self._names(descriptor, parts), above)
        if not stat.S_ISSOCK(found.st_mode):
            self._leave_out(parts, "it is no plain file or directory")
        return iter(())

    def _directory(
        self, folder: int, parts: Parts, found: os.stat_result, names: list[str], above: frozenset[object]
    ) -> Iterator[bytes]:
        yield members.header(parts, tarfile.DIRTYPE, found)
        yield from self._contents(folder, parts, names, above | {(found.st_dev, found.st_ino)})

    def _link(self, parts: Parts, found: os.stat_result, written: str) -> Iterator[bytes]:
        folder = self._root.joinpath(*parts[:-1])
        target = Path(os.path.normpath(folder / written))
        if target.is_relative_to(self._root):
            yield members.header(parts, tarfile.SYMTYPE, found, target=os.path.relpath(target, folder))
        else:
            self._leave_out(parts, f"it is a link to {written}, outside the workspace")

    def _file(self, descriptor: int, parts: Parts, found: os.stat_result) -> Iterator[bytes]:
        if not is_vital(parts) and wrapping.is_backup(os.pread(descriptor, wrapping.BEGINNING_BYTES, 0)):
            return iter(())  # Or else each backup would hold all that came before, and itself.
        if found.st_size > max(_HOLLOW_BYTES, 100 * 512 * found.st_blocks):
            self._leave_out(parts, "it is a huge sparse file")
            return iter(())
        if self._is_measuring:
            self.done += found.st_size
            return iter(())
        if found.st_size > _READ_WHOLE_BYTES:
            return self._large_file(descriptor, parts, found)
        data = os.pread(descriptor, found.st_size, 0)
        self.done += len(data)
        return iter((members.header(parts, tarfile.REGTYPE, found, len(data)), data, members.padding(len(data))))

    def _large_file(self, descriptor: int, parts: Parts, found: os.stat_result) -> Iterator[bytes]:
        yield members.header(parts, tarfile.REGTYPE, found, found.st_size)
        for offset in range(0, found.st_size, limits.MIB):
            size = min(limits.MIB, found.st_size - offset)
            self.done += size
            yield os.pread(descriptor, size, offset).ljust(size, b"\0")
        yield members.padding(found.st_size)
        if os.fstat(descriptor).st_mtime_ns != found.st_mtime_ns:
            self._remark("/".join(parts), "it changed while it was read, so its copy may be torn")
