"""Reading and writing where an agent can write too. No link is followed at any depth, and nothing here can block."""

import contextlib
import itertools
import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path

from clawmini.core import text
from clawmini.core.errors import NotFound, Refused, TooLarge

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class Confined:
    """A directory whose own path is trusted, and whose contents are not. Paths are from it, or absolute and in it."""

    def __init__(self, base: Path) -> None:
        self.base = base

    def inside(self, path: str) -> str:
        """The path from the base, in its plain form."""
        base = posixpath.join(self.base, "")
        whole = posixpath.normpath(posixpath.join(base, path))
        rest = whole[len(base) :]
        if "\0" in path or not f"{whole}/".startswith(base) or rest.startswith("/"):
            raise Refused(f"{_shown(path)} lies outside the agent's directory. Use a path inside {self.base}.")
        return rest or "."

    @contextlib.contextmanager
    def folder(self, path: str = ".", *, create: bool = False) -> Iterator[int]:
        parts = [part for part in self.inside(path).split("/") if part != "."]
        with _explaining(path):
            descriptor = os.open(self.base, _FOLDER)
        try:
            for part in parts:
                with _explaining(path, descriptor, part):
                    if create:
                        with contextlib.suppress(FileExistsError):
                            os.mkdir(part, dir_fd=descriptor)
                    deeper = os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = deeper
            yield descriptor
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _place(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        parent, name = posixpath.split(self.inside(path))
        with self.folder(parent, create=create) as folder, _explaining(path, folder, name):
            yield folder, name

    def read(self, path: str, most: int) -> bytes:
        with self._place(path) as (folder, name):
            irregular = Refused(f"{_shown(path)} is not a regular file. Name a plain file.")
            mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                raise irregular
            with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                found = os.fstat(file.fileno())
                if not stat.S_ISREG(found.st_mode):
                    raise irregular
                data = file.read(most + 1) if found.st_size <= most else b""
        if max(len(data), found.st_size) > most:
            raise TooLarge(f"{_shown(path)} is larger than the limit of {text.size(most)}. Use a smaller file.")
        return data

    def exists(self, path: str) -> bool:
        with contextlib.suppress(NotFound), self._place(path) as (folder, name):
            os.stat(name, dir_fd=folder, follow_symlinks=False)
            return True
        return False

    def write(self, path: str, data: bytes, mode: int = 0o644) -> None:
        """Replace whatever has this name. A link is replaced too, and what it led to is untouched."""
        with self._place(path, create=True) as (folder, name):
            temporary = f".partial-{os.urandom(6).hex()}"
            _create(folder, temporary, data, mode)
            try:
                os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(temporary, dir_fd=folder)
                raise

    def add(self, path: str, data: bytes) -> str:
        """Write a new file, with -1, -2 and so on before its extension if the name is taken. Return its path."""
        with self._place(path, create=True) as (folder, name):
            stem, extension = posixpath.splitext(name)
            for number in itertools.count(1):
                with contextlib.suppress(FileExistsError):
                    _create(folder, name, data, 0o644)
                    os.fsync(folder)
                    break
                name = f"{stem}-{number}{extension}"
        return posixpath.join(posixpath.dirname(self.inside(path)), name)

    def remove(self, path: str) -> None:
        with contextlib.suppress(Refused), self._place(path) as (folder, name):
            os.unlink(name, dir_fd=folder)


def _create(folder: int, name: str, data: bytes, mode: int) -> None:
    descriptor = os.open(name, _NEW_FILE, mode, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
    except OSError:
        os.unlink(name, dir_fd=folder)
        raise


def _shown(path: str) -> str:
    return text.quote(text.shorten(path, 200))


@contextlib.contextmanager
def _explaining(path: str, folder: int | None = None, name: str = "") -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"{_shown(path)} does not exist. Paths start from the agent's directory.") from None
    except OSError as error:
        with contextlib.suppress(OSError):
            os.readlink(name, dir_fd=folder)
            raise Refused(f"{_shown(name)} is a symbolic link, which is never followed. Use the real path.") from None
        raise Refused(f"{_shown(path)} cannot be used: {error.strerror}.") from None
