"""Environments: which one covers a directory, and what it is once its parents are merged in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from clawmini.config import policies
from clawmini.config.documents import Document
from clawmini.config.quoting import quoting_at
from clawmini.config.reader import Reader
from clawmini.config.schema import EnvironmentFile, PoliciesFile
from clawmini.config.validation import did_you_mean, validate
from clawmini.config.workspace import Workspace, check_name
from clawmini.core.errors import Refused

BUBBLEWRAP = "bubblewrap"
NONE = "none"
MACOS = "macos"
MACOS_PROXY = "macos-proxy"
_UNSUPPORTED = ("cladding",)

Kind = Literal["none", "bubblewrap", "macos", "macos-proxy", "prefix"]
_SHIPPED: dict[str, Kind] = {NONE: "none", BUBBLEWRAP: "bubblewrap", MACOS: "macos", MACOS_PROXY: "macos-proxy"}


@dataclass(frozen=True)
class Environment:
    """`mapped` is the directory that it covers, and `folders` are where its support files lie, nearest first."""

    name: str
    kind: Kind
    mapped: Path
    file: EnvironmentFile = field(default_factory=EnvironmentFile)
    folders: tuple[Path, ...] = ()
    defined: dict[str, policies.Defined] = field(default_factory=dict)

    @property
    def has_proxy(self) -> bool:
        """Whether the egress proxy is the agent's only way to the network."""
        return self.kind in (BUBBLEWRAP, MACOS_PROXY)

    def support_file(self, name: str) -> Path:
        return _first_with(self.folders or (self.mapped,), name)


def _first_with(folders: tuple[Path, ...], name: str) -> Path:
    return next((folder / name for folder in folders if (folder / name).exists()), folders[0] / name)


def known_environments(workspace: Workspace) -> set[str]:
    folders = (workspace.environments, workspace.templates / "environments")
    return {*_SHIPPED, *(path.name for folder in folders for path in folder.glob("*") if path.is_dir())}


def _chain(reader: Reader, name: str) -> tuple[list[Document], str]:
    """The environment's files, nearest first, and the shipped environment at their base."""
    workspace = reader.workspace
    chain: list[Document] = []
    places = [workspace.environments, workspace.templates / "environments"]
    remaining = list(places)
    while True:
        try:
            check_name("environment name", name)
        except Refused as error:
            raise (chain[-1].error(("extends",), str(error)) if chain else error) from None
        document = None
        while remaining and document is None and name != NONE:
            document = reader.document(remaining.pop(0) / name / "env.json", safety=True)
        if document is None:
            break
        if any(document.path == earlier.path for earlier in chain):
            raise chain[-1].error(("extends",), "the environments extend each other in a circle. Break it.")
        chain.append(document)
        parent = validate(document, EnvironmentFile, warn=None).extends
        if parent is None:
            return chain, BUBBLEWRAP
        if parent != name:
            name, remaining = parent, list(places)
    if name in _SHIPPED:
        return chain, name
    if name in _UNSUPPORTED:
        message = f"the environment {name!r} is not supported. Use {BUBBLEWRAP!r}, or write one with a prefix."
    else:
        message = f"there is no environment {name!r}. {did_you_mean(name, known_environments(workspace) - {name})}"
    raise chain[-1].error(("extends",), message) if chain else Refused(message)


def load_environment(reader: Reader, name: str, mapped: Path) -> Environment:
    chain, base = _chain(reader, name)
    folders = tuple(document.path.parent for document in chain)
    merged: dict[str, Any] = {}
    defined: dict[str, policies.Defined] = {}
    for document in reversed(chain):
        merged = {**merged, **document.data, "env": {**merged.get("env", {}), **document.data.get("env", {})}}
        entries = PoliciesFile(msgspec.convert(document.data, EnvironmentFile).policies)
        defined |= policies.define(reader, document, entries, lambda command: _first_with(folders, command))
    file = msgspec.convert(merged, EnvironmentFile)
    if file.prefix and "{COMMAND}" in file.prefix and quoting_at(file.prefix, file.prefix.index("{COMMAND}")):
        where = next(document for document in chain if "prefix" in document.data).where(("prefix",))
        reader.warn(
            f"{where}: {{COMMAND}} stands inside quotes, so a command with a quote in it partly runs on the host. "
            "Write a bare {COMMAND}, which becomes sh -c with one quoted argument."
        )
    kind: Kind = "prefix" if (file.prefix or "").strip() else _SHIPPED[base]
    return Environment(name, kind, mapped, file, folders, defined)


def load_mappings(reader: Reader, settings: Document, mappings: dict[str, str] | None) -> list[Environment]:
    """Every environment in force, the deepest mapping first. The last covers the root."""
    root = reader.workspace.root
    by_path: dict[Path, Environment] = {}
    for path, name in (mappings or {}).items():
        key = ("environments", path)
        mapped = reader.workspace.absolute(path)
        if not mapped.is_relative_to(root):
            raise settings.error(key, 'this path lies outside the workspace. Write it from the root, like "./main".')
        if mapped in by_path and by_path[mapped].name != name:
            raise settings.error(key, "this directory is mapped twice. Keep one mapping.")
        try:
            by_path[mapped] = load_environment(reader, name, mapped)
        except Refused as error:
            raise (settings.error(key, str(error)) if type(error) is Refused else error) from None
    if root not in by_path:
        by_path[root] = load_environment(reader, NONE if mappings == {} else BUBBLEWRAP, root)
    return sorted(by_path.values(), key=lambda environment: -len(environment.mapped.parts))


def covering(environments: list[Environment], directory: Path) -> Environment:
    return next(environment for environment in environments if directory.is_relative_to(environment.mapped))
