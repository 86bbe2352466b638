"""Handing `clawmini-lite` to agents: on their PATH, and as an exported file."""

import functools
import importlib.util
import os
import shlex
from pathlib import Path

from clawmini.config.environments import Environment
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.sandbox import bundles
from clawmini.sandbox.browser import parts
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
def _build(workspace: Workspace) -> Path:
    launcher = os.fsencode(_first_lines(bundles.python()) + _LAUNCHER)
    files = {"clawmini_lite.py": source(), "clawmini-lite": launcher, EXPORT_NAME: launcher, **parts.scripts()}
    return bundles.build(workspace, "lite", files)


def tools_folder(workspace: Workspace) -> Path:
    """A folder for the PATH."""
    if not _build(workspace).is_dir():
        _build.cache_clear()
    return _build(workspace)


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
