"""Handing `clawmini-lite` to agents: on their PATH, and as an exported file."""

import functools
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from clawmini.config.environments import Environment
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.sandbox import bubblewrap
from clawmini.sandbox.files import Confined

EXPORT_NAME = "clawmini-lite.js"  # Hooks and skills from the TypeScript clawmini call it so.
_SIGNATURE = b"clawmini-lite"
_LAUNCHER = """import sys
sys.path.append(__file__.rpartition("/")[0] or ".")
from clawmini_lite import main
main()
"""


@functools.cache
def source() -> bytes:
    package = importlib.util.find_spec("clawmini_cli")
    assert package is not None
    assert package.origin is not None
    return Path(package.origin).with_name("lite.py").read_bytes()


def _first_lines(python: str) -> str:
    if len(python) < 120 and python == shlex.quote(python):
        return f"#!{python} -IS\n"
    return f'#!/bin/sh\n"""exec" {shlex.quote(python)} -IS "$0" "$@"\n"""\n'


@functools.cache
def _folder_for(workspace: Workspace, python: str) -> Path:
    return workspace.run / f"lite-{hashlib.sha256(source() + os.fsencode(python)).hexdigest()[:12]}"


def tools_folder(workspace: Workspace) -> Path:
    """A folder for the PATH. The client is compiled ahead, since compiling it at each call would double its start."""
    python = bubblewrap.python_inside()[0] if sys.platform == "linux" else os.path.realpath(sys.executable)
    folder = _folder_for(workspace, python)
    if folder.is_dir():
        return folder
    workspace.run.mkdir(mode=0o700, exist_ok=True)
    building = Path(tempfile.mkdtemp(dir=workspace.run, prefix=".lite-"))
    try:
        (building / "clawmini_lite.py").write_bytes(source())
        for name in ("clawmini-lite", EXPORT_NAME):
            (building / name).write_text(_first_lines(python) + _LAUNCHER)
            (building / name).chmod(0o755)
        compiling = [python, "-IS", "-m", "py_compile", "clawmini_lite.py"]
        subprocess.run(compiling, cwd=building, env={}, capture_output=True, check=False)
        building.rename(folder)
    except OSError:
        shutil.rmtree(building, ignore_errors=True)
        if not folder.is_dir():  # Otherwise another worker was first.
            raise
    return folder


def export_for(environment: Environment) -> Path | None:
    """Put the client where the environment's `exportLiteTo` says, unless an unrelated file lies there."""
    target = environment.file.export_lite_to
    if not target:
        return None
    environment.mapped.mkdir(parents=True, exist_ok=True)
    mapped = Confined(environment.mapped)
    if (environment.mapped / target).is_dir() or not (Path(target).suffix or Path(target).name == "clawmini-lite"):
        target = f"{target}/{EXPORT_NAME}"
    if mapped.exists(target) and _SIGNATURE not in mapped.read(target, most=1 << 24):
        raise Refused(f"{environment.mapped / target} is not clawmini-lite, so it was left alone. Move it away.")
    mapped.write(target, source(), mode=0o755)
    return environment.mapped / mapped.inside(target)
