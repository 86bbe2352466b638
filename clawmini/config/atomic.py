"""Writing a file so that a crash leaves the old one or the new one, and never a part."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from clawmini.config.workspace import FOLDER

_this_thread = threading.local()


@contextlib.contextmanager
def one_change_at_a_time(path: Path) -> Iterator[None]:
    """Keep other threads and processes from changing the settings around `path`. It nests. Never await in it."""
    folder = next((it for it in (path, *path.parents) if it.name == FOLDER and it.is_dir()), None)
    if folder is None or getattr(_this_thread, "has_the_lock", False):
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _this_thread.has_the_lock = True
        yield
    finally:
        _this_thread.has_the_lock = False
        os.close(descriptor)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes | BinaryIO, mode: int | None = None) -> None:
    """Replace the file, or the one that it links to. Without `mode`, it keeps its own, and a new one is private."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if mode is None:
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with open(descriptor, "wb") as file:
            if isinstance(data, bytes):
                file.write(data)
            else:
                shutil.copyfileobj(data, file)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise
    sync_directory(path.parent)
