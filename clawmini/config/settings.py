"""All of a workspace's settings, loaded and checked as one snapshot."""

import contextlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from clawmini.config import agents
from clawmini.config.access import AccessRules, load_access
from clawmini.config.accounts import Account, Login, Watched, load_logins
from clawmini.config.adapters import AdapterSettings, load_adapters, load_channel_maps
from clawmini.config.agents import DEFAULT, Agent
from clawmini.config.credentials import load_credentials
from clawmini.config.documents import Document
from clawmini.config.environments import Environment, load_mappings
from clawmini.config.integrations import IntegrationEntry, load_integrations
from clawmini.config.manifest import Manifest, load_manifest
from clawmini.config.permissions import for_directories, load_permissions
from clawmini.config.policies import Defined, Policy, load_policies
from clawmini.config.profiles import Profiles, load_profiles
from clawmini.config.reader import Problem, Reader
from clawmini.config.schema import Api, Router, WorkspaceFile
from clawmini.config.territory import Territory, access_problem, directory_problem, protected_paths, unasked_problem
from clawmini.config.validation import did_you_mean, validate
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core.errors import NotFound, Refused, SettingsError
from clawmini.core.events import ChannelMapRead
from clawmini.core.network import RequestPolicy


@dataclass(frozen=True)
class Settings:
    """`broken` and `broken_adapters` say why each that has no good settings cannot run."""

    file: WorkspaceFile
    environments: list[Environment]
    agents: dict[str, Agent]
    broken: dict[str, str]
    territory: Territory
    profiles: Profiles | None
    manifest: Manifest
    integrations: dict[str, IntegrationEntry]
    logins: dict[str, Login]
    problems: list[Problem]
    safety_digests: dict[str, str]
    adapters: dict[str, AdapterSettings]
    broken_adapters: dict[str, str]
    channel_maps: dict[str, ChannelMapRead]

    @property
    def default_chat(self) -> str:
        return self.file.chats.default_id or DEFAULT

    @property
    def api(self) -> Api | None:
        return Api() if self.file.api is True else self.file.api or None

    @property
    def unconfined(self) -> list[str]:
        return [agent.id for agent in self.agents.values() if not agent.is_confined]

    @cached_property
    def accounts(self) -> dict[str, Account]:
        return {key: entry.account for key, entry in self.integrations.items() if entry.account}

    @cached_property
    def watched(self) -> dict[str, Watched]:
        """Every observer. Each account is one."""
        file = self.file
        git = {
            n: Watched(it.kind, it.path, file.git_poll_interval_seconds, it.paused) for n, it in file.observers.items()
        }
        return git | {
            key: Watched(it.kind, it.place, it.interval(file), it.paused) for key, it in self.accounts.items()
        }

    def check_host_command(self, workspace: Workspace, what: str, shell_text: str, base: Path) -> None:
        """Refuse a router or a hook that names a file which a sandboxed agent could replace."""
        confined = Territory.of(workspace, (agent for agent in self.agents.values() if agent.is_confined))
        if path := confined.named_in(shell_text, base):
            raise SettingsError(
                f"{what} runs on the host and names {os.path.normpath(path)}, which a sandboxed agent can write. "
                f"Move that file into {workspace.folder}."
            )

    def agent(self, agent_id: str) -> Agent:
        if agent_id in self.broken:
            raise SettingsError(self.broken[agent_id])
        if agent_id not in self.agents:
            raise NotFound(f"There is no agent {agent_id!r}. {did_you_mean(agent_id, self.agents)}")
        return self.agents[agent_id]

    def integration(self, key: str) -> IntegrationEntry:
        if key not in self.integrations:
            raise NotFound(f"There is no integration {key[:80]!r}. {did_you_mean(key[:80], self.integrations)}")
        return self.integrations[key]


def custom_routers(routers: list[str | Router]) -> list[str]:
    commands = (router if isinstance(router, str) else router.use for router in routers)
    return [command for command in commands if not command.startswith("@clawmini/")]


def _load_main_file(reader: Reader) -> tuple[WorkspaceFile, dict[str, Any], list[Environment]]:
    path = reader.workspace.settings_file
    document = reader.document(path) or Document(path, "{}", {})
    file = validate(document, WorkspaceFile, reader.warn)
    try:
        check_chat_id(file.chats.default_id or DEFAULT)
    except Refused as error:
        raise document.error(("chats", "defaultId"), str(error)) from None
    if file.timezone:
        from clawmini.config.timing import zone_named

        try:
            zone_named(file.timezone)
        except Refused as error:
            raise document.error(("timezone",), str(error)) from None
    environments = load_mappings(reader, document, file.environments)
    reader.record_safety(f"{reader.workspace.relative(path)}#environments", repr(file.environments))
    if file.may_spawn:
        reader.record_safety(f"{reader.workspace.relative(path)}#maySpawn", repr(file.may_spawn))
    if file.read_grants:
        reader.record_safety(f"{reader.workspace.relative(path)}#readGrants", repr(file.read_grants))
    default = agents.with_template(reader, document, ("defaultAgent",), document.data.get("defaultAgent") or {})
    return file, default, environments


def _stray_request_policies(reader: Reader, rules: AccessRules, directories: set[Path]) -> tuple[RequestPolicy, ...]:
    """A misspelt project must not lift what it restricts, so until it is mended that holds for every agent."""
    strays: list[RequestPolicy] = []
    for directory in sorted(rules.projects.keys() - directories):
        own = rules.projects[directory].request_policies[len(rules.everyone.request_policies) :]
        finding = f"no agent works in {directory}. Correct that path, or remove its entry."
        reader.warn(f"{reader.workspace.sandbox_file}, at projects: {finding}", fatal=bool(own))
        strays += own
    return tuple(strays)


def _load_agents(
    reader: Reader, default: dict[str, Any], environments: list[Environment]
) -> tuple[dict[str, Agent], dict[str, str]]:
    workspace = reader.workspace
    found = {DEFAULT: agents.resolve_agent(workspace, DEFAULT, None, default, environments)}
    broken: dict[str, str] = {}
    reader.watch(workspace.agents)
    for name in sorted(path.name for path in workspace.agents.glob("[!.]*") if path.is_dir()):

        def load(name: str = name) -> dict[str, Any] | None:
            return agents.read_agent_file(reader, name)

        try:
            if (own := reader.keep(f"agent {name}", load, fatal=False)) is not None:
                found[name] = agents.resolve_agent(workspace, name, own, default, environments)
        except SettingsError as error:
            broken[name] = str(error)
    try:
        rules = reader.keep("sandbox", lambda: load_access(reader), fatal=True)
        commands = reader.keep("permissions", lambda: load_permissions(reader), fatal=True)
        credentials = reader.keep("secrets", lambda: load_credentials(reader), fatal=True)
    except SettingsError as error:  # Without them, nobody knows what an agent may reach.
        return {}, dict.fromkeys(found, str(error)) | broken
    strays = _stray_request_policies(reader, rules, {agent.directory for agent in found.values()})
    permissions = for_directories(reader, commands, {agent.directory for agent in found.values()})
    for name, agent in found.items():
        agent = replace(agent, permissions=permissions[agent.directory])
        access = rules.of(agent.directory)
        access = replace(access, request_policies=access.request_policies + strays)
        own_credentials = tuple(credential for credential in credentials if credential.agent == name)
        found[name] = replace(agent, access=access, credentials=own_credentials)
    protected, territory = protected_paths(workspace, reader.watched), Territory.of(workspace, found.values())
    for agent in found.values():
        if rules.document and (wrong := access_problem(agent, found.values(), territory, protected, workspace)):
            broken[agent.id] = str(rules.document.error(rules.places[wrong[0]], wrong[1]))
            reader.warn(broken[agent.id], fatal=True)
        if problem := directory_problem(agent, found.values(), workspace, protected):
            broken[agent.id] = f"{agent.where}: {problem}"
            reader.warn(broken[agent.id], fatal=True)
    return {name: agent for name, agent in found.items() if name not in broken}, broken


def _checked(reader: Reader, defined: dict[str, Defined], territory: Territory) -> dict[str, Policy | None]:
    """The policies by name. One that may not run unasked, yet is set to, is reported and does not run at all."""
    policies: dict[str, Policy | None] = {}
    for name, entry in defined.items():
        problem = entry.policy and unasked_problem(entry.policy, reader.workspace, territory)
        if problem:
            reader.warn(f"{entry.where()}: {problem}", fatal=True)
        policies[name] = None if problem else entry.policy
    return policies


def load_settings(reader: Reader) -> Settings:
    """Raises SettingsError only if settings.json or an environment is broken and has no last good form."""
    file, default, environments = reader.keep("workspace", lambda: _load_main_file(reader), fatal=True)
    defined: dict[str, Defined] = {}
    with contextlib.suppress(SettingsError):  # It is among the problems, and no policy is offered.
        defined = reader.keep("policies", lambda: load_policies(reader), fatal=True)
    integrations: dict[str, IntegrationEntry] = {}
    logins: dict[str, Login] = {}
    with contextlib.suppress(SettingsError):  # Likewise, no tool is offered.
        integrations = reader.keep("integrations", lambda: load_integrations(reader), fatal=True)
        logins = reader.keep("logins", lambda: load_logins(reader), fatal=True) if integrations else {}
    adapters, broken_adapters = load_adapters(reader)
    channel_maps = load_channel_maps(reader, list(adapters))
    profiles = load_profiles(reader) if file.research_profiles else None
    manifest = load_manifest(reader)
    found, broken = _load_agents(reader, default, environments)
    named = {name for owner, others in file.may_spawn.items() for name in (owner, *others)}
    for key, names in (("maySpawn", named), ("readGrants", set(file.read_grants))):
        for name in sorted(names - found.keys() - broken.keys()):
            finding = f"there is no agent {name!r}. {did_you_mean(name, found)}"
            reader.warn(f"{reader.workspace.settings_file}, at {key}: {finding}")
    territory = Territory.of(reader.workspace, found.values())
    shared = _checked(reader, defined, territory)
    offered = {
        environment.mapped: {
            name: policy
            for name, policy in {**shared, **_checked(reader, environment.defined, territory)}.items()
            if policy
        }
        for environment in environments
    }
    found = {name: replace(agent, policies=offered[agent.environment.mapped]) for name, agent in found.items()}
    return Settings(
        file,
        environments,
        found,
        broken,
        territory,
        profiles,
        manifest,
        integrations,
        logins,
        reader.problems,
        reader.safety_digests,
        adapters,
        broken_adapters,
        channel_maps,
    )
