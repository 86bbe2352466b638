"""Adding, changing and deleting agents. These work on the settings files, and need no running server."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any

import msgspec

from clawmini.agents.install import Step, install
from clawmini.config import chat_files, documents
from clawmini.config.agents import Agent, templates
from clawmini.config.changing import changing
from clawmini.config.jsonc import KeyPath
from clawmini.config.settings import Settings
from clawmini.config.source import SettingsSource
from clawmini.config.validation import did_you_mean
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Conflict, NotFound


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


def _record_file(workspace: Workspace, agent_id: str) -> Path:
    return workspace.agent_file(agent_id).with_name("installed-files.json")


def _check_can_be_made(directory: Path) -> None:
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise Conflict(
            f"{nearest} is not a directory, so the agent cannot work there. Choose another with --directory."
        )


def _settle(workspace: Workspace, agent_id: str) -> Agent:
    agent = SettingsSource(workspace).current().agent(agent_id)
    agent.directory.mkdir(parents=True, exist_ok=True)
    workspace.remember_agent_directory(agent.directory)
    return agent


def add(
    workspace: Workspace,
    agent_id: str,
    *,
    directory: str | None = None,
    template: str | None = None,
    env: dict[str, Any] | None = None,
    fork: bool = False,
    force: bool = False,
) -> list[Step]:
    """Also makes its directory, and a chat of the same name unless there is one."""
    path = workspace.agent_file(agent_id)
    if documents.locate(path):
        raise Conflict(f"The agent {agent_id!r} exists already. Change it with `clawmini agents update`.")
    known = templates(workspace)
    if template is not None and template not in known:
        raise NotFound(f"There is no template {template!r}. {did_you_mean(template, known)}")
    own: dict[str, Any] = {"extends": template} if template else {}
    if template and fork:
        inherited = documents.read(known[template] / "settings.json")
        own = {key: value for key, value in (inherited.data if inherited else {}).items() if key != "directory"}
    with changing(workspace, path):
        documents.edit(path, {**{(key,): value for key, value in own.items()}, **_changes(directory, env)})
        agent = SettingsSource(workspace).current().agent(agent_id)
        _check_can_be_made(agent.directory)
    _settle(workspace, agent_id)
    if agent_id not in chat_files.chat_ids(workspace):
        chat_files.add(workspace, agent_id, agent_id)
    if template is None:
        return []
    return install(known[template], agent.directory, _record_file(workspace, agent_id), overwrite=force)


def _existing_file(workspace: Workspace, agent_id: str) -> Path:
    path = workspace.agent_file(agent_id)
    if documents.locate(path) is None:
        others = [found.parent.name for found in workspace.agents.glob("*/settings.*")]
        raise NotFound(f"There is no settings file for an agent {agent_id!r}. {did_you_mean(agent_id, others)}")
    return path


def update(workspace: Workspace, agent_id: str, *, directory: str | None, env: dict[str, Any] | None) -> None:
    path = _existing_file(workspace, agent_id)
    with changing(workspace, path):
        documents.edit(path, _changes(directory, env))
        _check_can_be_made(SettingsSource(workspace).current().agent(agent_id).directory)
    _settle(workspace, agent_id)


def delete(workspace: Workspace, agent_id: str) -> None:
    """Its directory and its chats stay. Its private home goes, so that a namesake does not inherit it."""
    shutil.rmtree(_existing_file(workspace, agent_id).parent)
    # It is moved aside first, because the agent may have left something in it that cannot be removed.
    with contextlib.suppress(FileNotFoundError, RecursionError):
        aside = (workspace.homes / agent_id).rename(workspace.homes / f".deleted-{os.urandom(6).hex()}")
        shutil.rmtree(aside, ignore_errors=True)


def refresh(workspace: Workspace, agent: Agent, *, accept: bool = False, dry_run: bool = False) -> list[Step]:
    template = templates(workspace).get(agent.file.extends or "")
    if template is None:
        return []
    return install(template, agent.directory, _record_file(workspace, agent.id), overwrite=accept, dry_run=dry_run)
