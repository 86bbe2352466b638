"""Adding, changing and deleting agents. These work on the settings files, and need no running server."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any

import msgspec

from clawmini.agents.install import Step, install, own_instructions, persona_folder
from clawmini.agents.providers import server_of
from clawmini.config import chat_files, documents
from clawmini.config.agents import DEFAULT, Agent, templates
from clawmini.config.atomic import one_change_at_a_time
from clawmini.config.changing import changing
from clawmini.config.jsonc import KeyPath
from clawmini.config.settings import Settings
from clawmini.config.source import SettingsSource
from clawmini.config.validation import did_you_mean
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Conflict, NotFound, SettingsError
from clawmini.service.admin import secret_admin, skills

EXAMPLE_POLICY = "promote-file"


class AgentInfo(msgspec.Struct):
    """`env` has names alone, since the values may be secret. `problem` says why a broken agent cannot run."""

    id: str
    directory: str | None = None
    environment: str | None = None
    template: str | None = None
    env: list[str] = []
    problem: str | None = None


def listing(workspace: Workspace, settings: Settings) -> list[AgentInfo]:
    found = [AgentInfo(name, problem=problem) for name, problem in settings.broken.items()]
    for agent in settings.agents.values():
        directory = workspace.relative(agent.directory)
        found.append(AgentInfo(agent.id, directory, agent.environment.name, agent.file.extends, list(agent.file.env)))
    return sorted(found, key=lambda info: info.id)


def _changes(directory: str | None, env: dict[str, Any] | None) -> dict[KeyPath, Any]:
    changes: dict[KeyPath, Any] = {("env", name): value for name, value in (env or {}).items()}
    return {**changes, ("directory",): directory} if directory else changes


def _install_persona(workspace: Workspace, agent: Agent, *, overwrite: bool, dry_run: bool = False) -> list[Step]:
    """It has a record of its own, since a file that the TypeScript clawmini recorded is not ours to update."""
    if agent.file.persona is None:
        return []
    persona = persona_folder(agent.file.persona)
    record = workspace.agent_file(agent.id).with_name("installed-persona.json")
    if not overwrite and (own := own_instructions(persona, agent.directory, record)):
        return [Step("own", path) for path in own]
    return install(persona, agent.directory, record, overwrite=overwrite, dry_run=dry_run)


def _check_can_be_made(directory: Path) -> None:
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise Conflict(
            f"{nearest} is not a directory, so the agent cannot work there. Choose another place (--directory)."
        )


def _check_leaves_shared_alone(workspace: Workspace, directory: Path) -> None:
    """An agent that owned that folder could change what the user takes for approved copies."""
    shared = workspace.root / "shared"
    if not shared.resolve().is_relative_to(directory.resolve()):
        return
    if any(EXAMPLE_POLICY in agent.policies for agent in SettingsSource(workspace).current().agents.values()):
        raise Conflict(
            f"An agent in {directory} would own {shared}, where the policy {EXAMPLE_POLICY} puts approved copies. "
            "Choose another name or directory (--directory), or remove that policy from policies.json."
        )


def _settle(workspace: Workspace, agent_id: str) -> Agent:
    agent = SettingsSource(workspace).current().agent(agent_id)
    agent.directory.mkdir(parents=True, exist_ok=True)
    workspace.remember_agent_directory(agent.directory)
    return agent


def template_settings(workspace: Workspace, template: str) -> dict[str, Any]:
    known = templates(workspace)
    if template not in known:
        raise NotFound(f"There is no template {template!r}. {did_you_mean(template, known)}")
    document = documents.read(known[template] / "settings.json")
    return {key: value for key, value in (document.data if document else {}).items() if key != "directory"}


def check_is_new(workspace: Workspace, agent_id: str) -> None:
    if documents.locate(workspace.agent_file(agent_id)):
        raise Conflict(
            f"The agent {agent_id!r} exists already. Choose another name, or change it (`clawmini agents update`)."
        )


def add(
    workspace: Workspace,
    agent_id: str,
    *,
    directory: str | None = None,
    template: str | None = None,
    env: dict[str, Any] | None = None,
    base_url: str | None = None,
    fork: bool = False,
    force: bool = False,
) -> list[Step]:
    """Also makes its directory with the skills, and a chat of the same name unless there is one."""
    path = workspace.agent_file(agent_id)
    check_is_new(workspace, agent_id)
    inherited = {} if template is None else template_settings(workspace, template)
    own: dict[str, Any] = inherited if fork or template is None else {"extends": template}
    if base_url:
        own["baseUrl"] = base_url
        if "fallbacks" in inherited:  # They name the provider's models.
            own["fallbacks"] = []
    with changing(workspace, path):
        documents.edit(path, {**{(key,): value for key, value in own.items()}, **_changes(directory, env)})
        settings = SettingsSource(workspace).current()
        agent = settings.agent(agent_id)
        _check_can_be_made(agent.directory)
        _check_leaves_shared_alone(workspace, agent.directory)
        if agent.file.persona is not None:
            persona_folder(agent.file.persona)
    _settle(workspace, agent_id)
    if agent_id not in chat_files.chat_ids(workspace):
        chat_files.add(workspace, agent_id, agent_id)
    folder, record = templates(workspace).get(template or ""), workspace.installed_file(agent_id)
    steps = install(folder, agent.directory, record, is_new=True, overwrite=force) if folder else []
    steps += _install_persona(workspace, agent, overwrite=force)
    return steps + skills.refresh(workspace, settings.manifest, agent, overwrite=force)


def _existing_file(workspace: Workspace, agent_id: str) -> Path:
    path = workspace.agent_file(agent_id)
    if documents.locate(path) is None:
        others = [found.parent.name for found in workspace.agents.glob("*/settings.*")]
        raise NotFound(f"There is no settings file for an agent {agent_id!r}. {did_you_mean(agent_id, others)}")
    return path


def update(
    workspace: Workspace,
    agent_id: str,
    *,
    directory: str | None,
    env: dict[str, Any] | None,
    base_url: str | None = None,
) -> None:
    """An empty `base_url` goes back to the provider."""
    path = _existing_file(workspace, agent_id)
    if base_url:
        server_of(base_url)
    server: dict[KeyPath, Any] = {} if base_url is None else {("baseUrl",): base_url or documents.REMOVE}
    with changing(workspace, path):
        documents.edit(path, {**_changes(directory, env), **server})
        agent = SettingsSource(workspace).current().agent(agent_id)
        _check_can_be_made(agent.directory)
        if directory:
            _check_leaves_shared_alone(workspace, agent.directory)
    _settle(workspace, agent_id)


def _take_back_rights(workspace: Workspace, agent_id: str) -> None:
    """Settings that do not parse are left alone: deleting an agent must work whatever else is broken."""
    with contextlib.suppress(SettingsError), one_change_at_a_time(workspace.settings_file):
        document = documents.read(workspace.settings_file)
        spawners = document.data.get("maySpawn") if document else None
        changes: dict[KeyPath, Any] = {
            ("maySpawn", owner): [name for name in others if name != agent_id]
            for owner, others in (spawners.items() if isinstance(spawners, dict) else ())
            if isinstance(others, list) and agent_id in others
        }
        changes |= {(key, agent_id): documents.REMOVE for key in ("maySpawn", "readGrants")}
        documents.edit(workspace.settings_file, changes)


def delete(workspace: Workspace, agent_id: str) -> None:
    """Its directory and its chats stay. Its home, its secrets and its rights go, so that no namesake inherits them."""
    folder = _existing_file(workspace, agent_id).parent
    _take_back_rights(workspace, agent_id)
    secret_admin.remove_secrets(workspace, agent_id)
    shutil.rmtree(folder)
    # It is moved aside first, because the agent may have left something in it that cannot be removed.
    with contextlib.suppress(FileNotFoundError, RecursionError):
        aside = (workspace.homes / agent_id).rename(workspace.homes / f".deleted-{os.urandom(6).hex()}")
        shutil.rmtree(aside, ignore_errors=True)


def refresh(
    workspace: Workspace, settings: Settings, agent: Agent, *, accept: bool = False, dry_run: bool = False
) -> list[Step]:
    folder, record = templates(workspace).get(agent.file.extends or ""), workspace.installed_file(agent.id)
    steps = install(folder, agent.directory, record, overwrite=accept, dry_run=dry_run) if folder else []
    steps += _install_persona(workspace, agent, overwrite=accept, dry_run=dry_run)
    if agent.id == DEFAULT and not documents.locate(record):  # It may never be used, and may work in the user's root.
        return steps
    return steps + skills.refresh(workspace, settings.manifest, agent, overwrite=accept, dry_run=dry_run)
