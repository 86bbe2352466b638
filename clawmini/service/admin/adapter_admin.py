"""Pausing, restarting and removing an adapter. These work on its settings file, and need no running server."""

import contextlib
import os
from pathlib import Path

from clawmini.config import documents
from clawmini.config.workspace import Workspace
from clawmini.core.errors import NotFound, SettingsError
from clawmini.core.roles import ADAPTERS


def _file(workspace: Workspace, name: str) -> Path:
    if name in ADAPTERS and (path := documents.locate(workspace.adapter_file(name))):
        return path
    raise NotFound(f"There is no {name[:80]} adapter. Add one with `clawmini adapters add {name[:80]}`.")


def pause(workspace: Workspace, name: str) -> None:
    """It keeps its position, so it catches up when it is restarted."""
    _file(workspace, name)
    documents.edit(workspace.adapter_file(name), {("paused",): True})


def restart(workspace: Workspace, name: str) -> None:
    path = _file(workspace, name)
    with contextlib.suppress(SettingsError):  # Its health tells of a broken file.
        documents.edit(workspace.adapter_file(name), {("paused",): documents.REMOVE})
    os.utime(path)


def remove(workspace: Workspace, name: str) -> None:
    path = _file(workspace, name)
    path.unlink()
    with contextlib.suppress(OSError):
        path.parent.rmdir()
