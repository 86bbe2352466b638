"""sandbox.json: what an agent's sandbox lets through, beyond its own directory."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, field
from msgspec.structs import replace

from clawmini.config.documents import Document
from clawmini.config.jsonc import KeyPath
from clawmini.config.reader import Reader
from clawmini.config.schema import Section, is_variable
from clawmini.config.validation import validate
from clawmini.core import limits, network
from clawmini.core.errors import Refused
from clawmini.core.network import RequestPolicy, RequestRule

Item = TypeVar("Item")
Checked = TypeVar("Checked")

FIXED_VARIABLES = ("PATH", "LANG", "TMPDIR", "USER")
COVERS_THE_SANDBOX = "this would cover the sandbox's own /proc, /dev or /run. Name something narrower."
_OUR_VARIABLES = re.compile(r"CLAWMINI_.*|CLAW_.*|HOME")
_SANDBOXS_OWN = ("/proc", "/dev", "/run/clawmini")


class NetworkSection(Section, frozen=True):
    allowed_domains: list[str] = []
    """Each is `host` (any port), `host:port`, or `*.host` (all that lies under it, but not itself)."""


class FilesystemSection(Section, frozen=True):
    allow_read: list[str] = []
    """Paths that appear in the sandbox where they lie, for reading. A missing one is passed over."""
    allow_write: list[str] = []
    """The same, for writing too."""


class SandboxSection(Section, frozen=True):
    expose_env: list[str] = []
    """Names of the server's variables to pass in. `PATH`, `LANG`, `TMPDIR` and `USER` are always set."""
    request_policies: list[RequestPolicy] = []
    """[Which HTTP requests](network.md#request-policies) a destination may be sent."""
    max_memory_mib: Annotated[int, Meta(ge=16)] | None = field(name="maxMemoryMiB", default=None)
    """The [most memory](deployment.md#limits-on-memory-and-processes) for an agent. [Limits](limits.md) has the
    default."""
    max_processes: Annotated[int, Meta(ge=8)] | None = None
    """The most processes for an agent. [Limits](limits.md) has the default."""


class Layer(Section, frozen=True):
    network: NetworkSection = field(default_factory=NetworkSection)
    """What agents may connect to."""
    filesystem: FilesystemSection = field(default_factory=FilesystemSection)
    """What agents see besides their own directories."""
    sandbox: SandboxSection = field(default_factory=SandboxSection)
    """Variables, request policies and limits."""


class SandboxFile(Layer, frozen=True):
    projects: dict[str, Layer] = {}
    """The same keys, for the agents in one directory. Lists combine, and numbers replace. An entry with request
    policies that matches no agent is an error."""


@dataclass(frozen=True)
class Access:
    domains: tuple[str, ...] = ()
    request_policies: tuple[RequestPolicy, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    variables: tuple[str, ...] = ()
    max_memory_mib: int = limits.AGENT_MEMORY_BYTES // limits.MIB
    max_processes: int = limits.AGENT_PROCESSES


@dataclass(frozen=True)
class AccessRules:
    """`places` says where each allowed path is written, for a message."""

    everyone: Access
    projects: dict[Path, Access]
    document: Document | None
    places: dict[Path, KeyPath]

    def of(self, directory: Path) -> Access:
        return self.projects.get(directory, self.everyone)


def check_variable(name: str) -> str:
    if not is_variable(name):
        shown = name.partition("=")[0][:80]  # What follows may be a secret.
        raise Refused(f"{shown!r} is not just a variable's name. Give the name alone, and never a value.")
    if _OUR_VARIABLES.fullmatch(name):
        raise Refused(f"{name} is clawmini's own, and cannot be passed to an agent. Remove it.")
    return name


def check_path(path: Path) -> Path:
    """This follows no link: one of an agent's making could then break the settings."""
    if covers_the_sandbox(path):
        raise Refused(f"{path}: {COVERS_THE_SANDBOX}")
    return path


def covers_the_sandbox(path: Path) -> bool:
    return any(path.is_relative_to(own) or Path(own).is_relative_to(path) for own in _SANDBOXS_OWN)


class _Loader:
    def __init__(self, reader: Reader, document: Document) -> None:
        self._workspace = reader.workspace
        self._document = document
        self.places: dict[Path, KeyPath] = {}

    def _each(self, key: KeyPath, items: list[Item], check: Callable[[Item], Checked]) -> tuple[Checked, ...]:
        checked = []
        for number, item in enumerate(items):
            try:
                checked.append(check(item))
            except Refused as error:
                raise self._document.error((*key, number), str(error)) from None
        return tuple(checked)

    def _paths(self, key: KeyPath, written: list[str]) -> tuple[Path, ...]:
        def check(path: str) -> Path:
            if not path.strip() or "\0" in path or "*" in path or path.startswith("$"):
                raise Refused("this is not a path. Use no wildcard or variable, and write your home as ~/.")
            return check_path(self._workspace.absolute(path))

        paths = self._each(key, written, check)
        self.places |= {path: (*key, number) for number, path in enumerate(paths)}
        return paths

    def laid_over(self, below: Access, key: KeyPath, layer: Layer) -> Access:
        """Lists combine, and scalars replace."""
        sandbox = layer.sandbox
        domains = self._each((*key, "network", "allowedDomains"), layer.network.allowed_domains, network.check_pattern)
        policies = self._each((*key, "sandbox", "requestPolicies"), sandbox.request_policies, _plain_policy)
        variables = self._each((*key, "sandbox", "exposeEnv"), sandbox.expose_env, check_variable)
        return Access(
            domains=below.domains + domains,
            request_policies=below.request_policies + policies,
            read=below.read + self._paths((*key, "filesystem", "allowRead"), layer.filesystem.allow_read),
            write=below.write + self._paths((*key, "filesystem", "allowWrite"), layer.filesystem.allow_write),
            variables=below.variables + tuple(name for name in variables if name not in FIXED_VARIABLES),
            max_memory_mib=sandbox.max_memory_mib or below.max_memory_mib,
            max_processes=sandbox.max_processes or below.max_processes,
        )


def _plain_policy(policy: RequestPolicy) -> RequestPolicy:
    def plain(paths: list[str] | None) -> list[str] | None:
        normalised = [network.normalise_path(path) for path in paths or ()]
        if None in normalised or any("*" in path for path in paths or ()):
            raise Refused('a path starts with "/", and has no query, space or wildcard. For a tree, use pathPrefixes.')
        return None if paths is None else list(filter(None, normalised))

    rules: list[RequestRule] = [
        replace(rule, paths=plain(rule.paths), path_prefixes=plain(rule.path_prefixes)) for rule in policy.allow
    ]
    return RequestPolicy(str(network.parse_destination(policy.destination)), rules)


def load_access(reader: Reader) -> AccessRules:
    document = reader.document(reader.workspace.sandbox_file, safety=True)
    if document is None:
        return AccessRules(Access(), {}, None, {})
    file, loader = validate(document, SandboxFile, warn=None), _Loader(reader, document)
    everyone = loader.laid_over(Access(), (), file)
    projects: dict[Path, Access] = {}
    for written, layer in file.projects.items():
        directory = reader.workspace.project(written)
        projects[directory] = loader.laid_over(projects.get(directory, everyone), ("projects", written), layer)
    return AccessRules(everyone, projects, document, loader.places)
