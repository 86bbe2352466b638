"""Making a workspace, and bringing the files that clawmini looks after up to date."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import clawmini
from clawmini.agents.install import Step
from clawmini.config import chat_files, documents, jsonc, permissions
from clawmini.config.atomic import write_atomically
from clawmini.config.environments import BUBBLEWRAP, NONE
from clawmini.config.policies import BUILT_INS
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace, check_agent_id, owner_of
from clawmini.core.errors import NotFound, Refused
from clawmini.service.admin import agent_admin, environment_admin
from clawmini.service.running import lite

FIRST_AGENT = "main"
FIRST_TEMPLATE = "shell"

_SHIPPED_SCRIPTS = Path(clawmini.__file__).parent / "agents" / "policy-scripts"
_GITIGNORE = """\
# Settings are tracked. The log, its key, the agents' homes and all else are not.
/*
!/.gitignore
!/settings.*
!/policies.*
!/permissions.*
!/sandbox.*
!/policy-scripts/
!/commands/
!/routines/
!/profiles/
!/personas/
!/skills.*
!/environments/
!/templates/
!/agents/
/agents/*/sessions/
!/chats/
/chats/*/chat.jsonl
"""


def is_set_up(workspace: Workspace) -> bool:
    return documents.locate(workspace.settings_file) is not None


def check_can_initialise(workspace: Workspace, agent_id: str) -> None:
    if owner := owner_of(workspace.root):
        raise Refused(f"An agent of the workspace {owner.root} can write here. Make the new one somewhere else.")
    check_agent_id(agent_id)


def initialise(
    workspace: Workspace,
    agent_id: str,
    template: str,
    environment: str,
    *,
    env: dict[str, str | bool] | None = None,
    base_url: str | None = None,
) -> list[Step]:
    check_can_initialise(workspace, agent_id)
    with _undone_on_failure(workspace):
        workspace.folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(workspace.folder / ".gitignore", _GITIGNORE.encode())
        _write_example_policy(workspace)
        if not documents.locate(workspace.permissions_file):
            write_atomically(workspace.permissions_file, permissions.STARTER.encode())
        _write_built_ins(workspace, dry_run=False)
        settings = {
            "defaultAgent": {"commands": {"new": "cat"}, "env": {}},
            "environments": {} if environment == NONE else {"./": BUBBLEWRAP},
        }
        write_atomically(workspace.settings_file, f"{jsonc.dumps(settings)}\n".encode())
        if environment not in (NONE, BUBBLEWRAP):
            environment_admin.enable(workspace, environment, "./", fork=False)
        steps = agent_admin.add(workspace, agent_id, template=template, env=env, base_url=base_url)
        chat_files.set_default(workspace, agent_id)
    return steps


@contextlib.contextmanager
def _undone_on_failure(workspace: Workspace) -> Iterator[None]:
    existed = workspace.folder.exists()
    try:
        yield
    except BaseException:
        workspace.settings_file.unlink(missing_ok=True)
        if not existed:
            shutil.rmtree(workspace.folder, ignore_errors=True)
        raise


def _write_example_policy(workspace: Workspace) -> None:
    if documents.locate(workspace.policies_file):
        return
    script = workspace.policy_scripts / agent_admin.EXAMPLE_POLICY
    write_atomically(script, (_SHIPPED_SCRIPTS / agent_admin.EXAMPLE_POLICY).read_bytes(), mode=0o755)
    definition = {
        "description": "Copy a file out to the user's shared folder",
        "command": f"./{workspace.relative(script)}",
        "allowHelp": True,
    }
    documents.edit(workspace.policies_file, {("policies", agent_admin.EXAMPLE_POLICY): definition})


def _write_built_ins(workspace: Workspace, *, dry_run: bool) -> list[Step]:
    """Each start writes them anew. So they may name a module of ours, unlike a script that is copied once."""
    steps = []
    if documents.locate(workspace.policies_file) is None:
        steps.append(Step("write", workspace.relative(workspace.policies_file)))
        if not dry_run:
            documents.edit(workspace.policies_file, {("policies",): {}})
    for name in BUILT_INS:
        path, wanted = workspace.policy_scripts / name, (_SHIPPED_SCRIPTS / name).read_bytes()
        is_current = os.access(path, os.X_OK) and path.read_bytes() == wanted
        steps.append(Step("keep" if is_current else "update" if path.exists() else "write", workspace.relative(path)))
        if not is_current and not dry_run:
            write_atomically(path, wanted, mode=0o755)
    return steps


def enable_built_in(workspace: Workspace, name: str) -> None:
    if name not in BUILT_INS:
        raise Refused(f"{name!r} is not a built-in policy. Choose from: {', '.join(BUILT_INS)}.")
    _write_built_ins(workspace, dry_run=False)
    document = documents.read(workspace.policies_file)
    if document and isinstance(entries := document.data.get("policies"), dict) and entries.get(name) is False:
        documents.edit(workspace.policies_file, {("policies", name): documents.REMOVE})


def refresh(workspace: Workspace, *, dry_run: bool = False) -> list[Step]:
    """What each start does to files. The paths are from the workspace's root."""
    settings = SettingsSource(workspace).checked()
    steps = _write_built_ins(workspace, dry_run=dry_run)
    for environment in settings.environments:
        if target := environment.file.export_lite_to:
            try:
                exported = environment.mapped / target if dry_run else lite.export_for(environment)
                steps.append(Step("write", workspace.relative(str(exported))))
            except Refused:
                steps.append(Step("skip", workspace.relative(environment.mapped / target)))
    for agent in settings.agents.values():
        with contextlib.suppress(NotFound):  # One agent's unknown persona must not keep the others from starting.
            for step in agent_admin.refresh(workspace, settings, agent, dry_run=dry_run):
                steps.append(Step(step.action, workspace.relative(agent.directory / step.path)))
    return steps
