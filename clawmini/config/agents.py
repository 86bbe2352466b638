"""Agents: a file laid over its template and the workspace's default, with a directory and an environment."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

import clawmini
from clawmini.config.access import Access
from clawmini.config.credentials import Credential
from clawmini.config.documents import Document
from clawmini.config.environments import Environment, covering
from clawmini.config.jsonc import KeyPath
from clawmini.config.permissions import Permissions
from clawmini.config.policies import Policy
from clawmini.config.reader import Reader
from clawmini.config.schema import AgentFile
from clawmini.config.validation import did_you_mean, validate
from clawmini.config.workspace import Workspace, check_agent_id
from clawmini.core.errors import Refused

DEFAULT = "default"
SHIPPED_TEMPLATES = Path(clawmini.__file__).parent / "agents" / "templates"


@dataclass(frozen=True)
class Agent:
    """`where` is the place that sets its directory, for a message."""

    id: str
    file: AgentFile
    directory: Path
    environment: Environment
    where: str
    policies: dict[str, Policy]
    access: Access = field(default_factory=Access)
    credentials: tuple[Credential, ...] = ()
    permissions: Permissions = field(default_factory=Permissions)

    @property
    def is_confined(self) -> bool:
        return self.environment.kind != "none"


def templates(workspace: Workspace) -> dict[str, Path]:
    """Each template's folder. A local one shadows a shipped one."""
    found = [*sorted(SHIPPED_TEMPLATES.iterdir()), *sorted(workspace.templates.glob("*"))]
    return {path.name: path for path in found if path.is_dir() and path.name not in ("environments", "skills")}


def _laid_over(upper: dict[str, Any], lower: dict[str, Any], by_entry: tuple[str, ...]) -> dict[str, Any]:
    return {**lower, **upper, **{key: {**lower.get(key, {}), **upper.get(key, {})} for key in by_entry}}


def with_template(reader: Reader, document: Document, key: KeyPath, data: dict[str, Any]) -> dict[str, Any]:
    name = data.get("extends")
    if name is None:
        return data
    reader.watch(reader.workspace.templates)
    known = templates(reader.workspace)
    if name not in known:
        fix = did_you_mean(name, known)
        reader.warn(f"{document.where((*key, 'extends'))}: there is no template {name!r}, so it is ignored. {fix}")
        return data
    template = reader.document(known[name] / "settings.json")
    if template is None:
        return data
    validate(template, AgentFile, reader.warn)
    lower = {name: value for name, value in template.data.items() if name not in ("directory", "extends")}
    return _laid_over(data, lower, ("env", "subagentEnv", "modelShorthands"))


def read_agent_file(reader: Reader, agent_id: str) -> dict[str, Any] | None:
    """The agent's own settings over its template's, or None if it has no file."""
    document = reader.document(reader.workspace.agents / agent_id / "settings.json")
    if document is None:
        return None
    try:
        check_agent_id(agent_id)
    except Refused as error:
        raise document.error((), f"{error} Rename its folder.") from None
    validate(document, AgentFile, reader.warn)
    return with_template(reader, document, (), document.data)


def resolve_agent(
    workspace: Workspace,
    agent_id: str,
    own: dict[str, Any] | None,
    default: dict[str, Any],
    environments: list[Environment],
) -> Agent:
    data = default
    if own is not None:
        # A command would run in place of the agent's own driver.
        not_inherited = ("files", "commands") if own.get("driver") else ("files",)
        below = {key: value for key, value in default.items() if key not in not_inherited}
        if own.get("driver") and default.get("driver") not in (None, own["driver"]):  # These are for another CLI.
            below = {key: value for key, value in below.items() if key not in ("program", "baseUrl", "fallbacks")}
            below["env"] = {name: value for name, value in below.get("env", {}).items() if name != "MODEL"}
        data = _laid_over(own, below, ("commands", "env"))
    file = msgspec.convert(data, AgentFile)
    root = workspace.root
    in_root = agent_id == DEFAULT and covering(environments, root).kind == "none"
    directory = workspace.absolute(file.directory or ("." if in_root else agent_id))
    inherited = own is None or (file.directory is not None and "directory" not in own)
    where = (
        f"{workspace.settings_file}, at defaultAgent.directory"
        if inherited
        else f"{workspace.agent_file(agent_id)}, at directory"
    )
    environment = covering(environments, directory if directory.is_relative_to(root) else root)
    return Agent(agent_id, file, directory, environment, where, policies={})
