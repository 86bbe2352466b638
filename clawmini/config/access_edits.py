"""Adding to the lists of sandbox.json, and taking from them, for one agent's directory or for all."""

from pathlib import Path
from typing import Any, Literal

from clawmini.config import documents
from clawmini.config.access import SandboxFile, check_path, check_variable
from clawmini.config.atomic import one_change_at_a_time
from clawmini.config.jsonc import KeyPath
from clawmini.config.validation import validate
from clawmini.config.workspace import Workspace
from clawmini.core.network import check_pattern

Kind = Literal["domain", "read", "write", "env"]

_KEYS: dict[Kind, tuple[str, str]] = {
    "domain": ("network", "allowedDomains"),
    "read": ("filesystem", "allowRead"),
    "write": ("filesystem", "allowWrite"),
    "env": ("sandbox", "exposeEnv"),
}


def plain(workspace: Workspace, kind: Kind, written: str) -> str:
    """The form in which an entry is stored and compared. Raises if it is not valid."""
    if kind in ("read", "write"):
        return str(check_path(workspace.absolute(written)))
    return check_pattern(written) if kind == "domain" else check_variable(written)


def _list(workspace: Workspace, directory: Path | None, kind: Kind) -> tuple[KeyPath, list[str]]:
    document = documents.read(workspace.sandbox_file)
    if document:
        validate(document, SandboxFile, warn=None)
    layer: dict[str, Any] = document.data if document else {}
    key: KeyPath = ()
    if directory:
        projects = layer.get("projects", {})
        same = (name for name in projects if workspace.project(name) == directory)
        key = ("projects", next(same, str(directory)))
        layer = projects.get(key[1], {})
    section, name = _KEYS[kind]
    return (*key, section, name), layer.get(section, {}).get(name, [])


def listed(workspace: Workspace, directory: Path | None, kind: Kind) -> list[str]:
    """A `directory` of None stands for the lists of all agents. Raises if the file is broken."""
    return [plain(workspace, kind, entry) for entry in _list(workspace, directory, kind)[1]]


def allow(workspace: Workspace, directory: Path | None, kind: Kind, entries: list[str]) -> None:
    with one_change_at_a_time(workspace.folder):  # The list is read, and written whole.
        key, written = _list(workspace, directory, kind)
        known = {plain(workspace, kind, entry) for entry in written}
        if new := [entry for entry in entries if entry not in known]:
            documents.edit(workspace.sandbox_file, {key: [*written, *new]})


def remove(workspace: Workspace, directory: Path | None, kind: Kind, entries: list[str]) -> None:
    with one_change_at_a_time(workspace.folder):
        key, written = _list(workspace, directory, kind)
        kept = [entry for entry in written if plain(workspace, kind, entry) not in entries]
        if kept != written:
            documents.edit(workspace.sandbox_file, {key: kept})
