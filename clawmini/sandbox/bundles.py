"""Folders of our own files that agents are shown. Each is named for its content, so it never changes."""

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


def python() -> str:
    """The Python that runs what a bundle holds."""
    return bubblewrap.python_inside()[0] if sys.platform == "linux" else os.path.realpath(sys.executable)


def build(workspace: Workspace, kind: str, files: Mapping[str, bytes]) -> Path:
    """Modules are compiled ahead, since compiling one at each call would double its start. Scripts can be run."""
    digest = hashlib.sha256(repr((python(), sorted(files.items()))).encode()).hexdigest()
    folder = workspace.run / f"{kind}-{digest[:12]}"
    if folder.is_dir():
        return folder
    workspace.run.mkdir(mode=0o700, exist_ok=True)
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
