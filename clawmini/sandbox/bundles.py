"""Folders of our own files that agents are shown. Each is named for its content, so it never changes.

A process shares the lock beside each bundle that it was given, for as long as it lives. One that nobody holds may go.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from clawmini.config.workspace import Workspace
from clawmini.sandbox import bubblewrap

_held: dict[Path, int] = {}


def python() -> str:
    """The Python that runs what a bundle holds."""
    return bubblewrap.python_inside()[0] if sys.platform == "linux" else os.path.realpath(sys.executable)


def _lock_file(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _is_in_place(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _lock(folder: Path, how: int) -> int:
    """Whoever removes a bundle removes its lock too, so a lock counts only if its file is still there."""
    while True:
        with contextlib.ExitStack() as unless_kept:
            descriptor = os.open(_lock_file(folder), os.O_RDWR | os.O_CREAT, 0o600)
            unless_kept.callback(os.close, descriptor)
            fcntl.flock(descriptor, how)
            if _is_in_place(descriptor, _lock_file(folder)):
                unless_kept.pop_all()
                return descriptor


def _prune(workspace: Workspace, kind: str) -> None:
    for folder in {path.with_suffix("") for path in workspace.run.glob(f"{kind}-*")}:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
            if folder.is_dir():  # Half of one must never be found under its name.
                shutil.rmtree(folder.rename(tempfile.mkdtemp(dir=workspace.run, prefix=f".{kind}-")))
            _lock_file(folder).unlink()


def build(workspace: Workspace, kind: str, files: Mapping[str, bytes]) -> Path:
    """Modules are compiled ahead, since compiling one at each call would double its start. Scripts can be run."""
    digest = hashlib.sha256(repr((python(), sorted(files.items()))).encode()).hexdigest()
    folder = workspace.run / f"{kind}-{digest[:12]}"
    workspace.run.mkdir(mode=0o700, exist_ok=True)
    if folder not in _held or not _is_in_place(_held[folder], _lock_file(folder)):
        _held[folder] = _lock(folder, fcntl.LOCK_SH)
    _prune(workspace, kind)
    if folder.is_dir():
        return folder
    building = Path(tempfile.mkdtemp(dir=workspace.run, prefix=f".{kind}-"))
    try:
        for name, content in files.items():
            (building / name).write_bytes(content)
            if content.startswith(b"#!"):
                (building / name).chmod(0o755)
        compiling = [python(), "-IS", "-m", "py_compile", *(name for name in files if name.endswith(".py"))]
        subprocess.run(compiling, cwd=building, env={}, capture_output=True, check=False)
        building.rename(folder)
    except OSError:
        shutil.rmtree(building, ignore_errors=True)
        if not folder.is_dir():  # Otherwise another worker was first.
            raise
    return folder
