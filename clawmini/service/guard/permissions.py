"""Showing, trying and changing the rules for shell commands. None of this needs a server.

An `agent` of None stands for the rules that hold for every agent.
"""

from pathlib import Path
from typing import Any

import msgspec

from clawmini.config import documents
from clawmini.config.agents import Agent
from clawmini.config.atomic import one_change_at_a_time
from clawmini.config.jsonc import KeyPath
from clawmini.config.permissions import (
    Permissions,
    RuleEntry,
    described,
    load_permissions,
    not_literal,
    prefix_of,
    rule_of,
)
from clawmini.config.reader import Reader
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core import guard, text
from clawmini.core.errors import NotFound, Refused
from clawmini.core.events import GuardAction


class Checked(msgspec.Struct):
    """`rule` is null where `reason` names something else. `invocation` is the part of the command that it is about."""

    action: GuardAction
    rule: dict[str, object] | None
    reason: str
    invocation: str | None


def agent_at(source: SettingsSource, directory: Path) -> Agent:
    """The agent that works there, or else that of the default chat."""
    settings = source.current()
    usual = settings.agent(source.chat(settings.default_chat).agent)
    around = [it for it in settings.agents.values() if directory.is_relative_to(it.directory)]
    return max(around, key=lambda it: (len(it.directory.parts), it is usual), default=usual)


def in_force(workspace: Workspace, agent: Agent | None) -> Permissions:
    return agent.permissions if agent else load_permissions(Reader(workspace, {})).everyone


def check(permissions: Permissions, command: str) -> Checked:
    from clawmini.guard import commands, shell

    match = commands.deciding(permissions, shell.read(command))
    if match is None:
        return Checked("allow", None, guard.NO_RULE, None)
    rule = described(match.rule) if match.rule else None
    return Checked(match.action, rule, match.reason, commands.shown(match.invocation) or None)


def in_words(permissions: Permissions) -> str:
    lines = []
    for rule in permissions.rules:
        unless = " or ".join(map(text.command_line, rule.passthrough))
        remarks = [f"unless with {unless}"] * bool(unless) + [f"in {rule.project}"] * (rule.project is not None)
        lines.append(text.visible(f"{rule.action:<6}{rule.command}" + (f"  ({'; '.join(remarks)})" if remarks else "")))
    lines.append("Any other command is allowed." if lines else "No rule is set, so every command is allowed.")
    return "\n".join([*lines, f"What is known only at run time: {permissions.dynamic}."])


def _layer(workspace: Workspace, agent: Agent | None) -> tuple[KeyPath, list[dict[str, Any]]]:
    """Its key, and its rules as they are written. Raises if the file is broken."""
    load_permissions(Reader(workspace, {}))
    document = documents.read(workspace.permissions_file)
    layer: dict[str, Any] = document.data if document else {}
    if agent is None:
        return (), layer.get("rules", [])
    projects = layer.get("projects", {})
    same = (name for name in projects if workspace.project(name) == agent.directory)
    name = next(same, workspace.relative(agent.directory))
    return ("projects", name), projects.get(name, {}).get("rules", [])


def set_rule(workspace: Workspace, agent: Agent | None, entry: RuleEntry) -> None:
    """It takes the place of any rule there for the same command."""
    try:
        prefix = rule_of(entry).prefix
    except Refused as refusal:
        raise Refused(f"That is no rule: {refusal}") from None
    if remark := not_literal(entry.command):
        raise Refused(remark)
    with one_change_at_a_time(workspace.folder):  # The list is read, and written whole.
        key, written = _layer(workspace, agent)
        new = {name: value for name, value in msgspec.to_builtins(entry).items() if value}
        others = [rule for rule in written if prefix_of(rule["command"]) != prefix]
        documents.edit(workspace.permissions_file, {(*key, "rules"): [*others, new]})


def remove_rule(workspace: Workspace, agent: Agent | None, command: str) -> None:
    with one_change_at_a_time(workspace.folder):
        key, written = _layer(workspace, agent)
        prefix = prefix_of(command)
        kept = [rule for rule in written if prefix_of(rule["command"]) != prefix]
        if kept == written:
            is_global = agent and any(rule.prefix == prefix for rule in in_force(workspace, None).rules)
            whose = f"{agent.id} has no rule of its own" if agent else "There is no rule for every agent"
            fix = "It is a rule for every agent: remove it with `global`." if is_global else "Write it as it is listed."
            raise NotFound(f"{whose} for `{text.visible(command)}`. {fix}")
        documents.edit(workspace.permissions_file, {(*key, "rules"): kept})


def set_dynamic(workspace: Workspace, agent: Agent | None, action: GuardAction) -> None:
    documents.edit(workspace.permissions_file, {(*_layer(workspace, agent)[0], "dynamic"): action})
