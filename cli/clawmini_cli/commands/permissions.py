"""`clawmini permissions`."""

from pathlib import Path

import click
import msgspec

from clawmini.config.permissions import Permissions
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import find_workspace
from clawmini.core import text
from clawmini.service.guard import permissions as use_cases
from clawmini_cli.output import json_option, say, show_json, warn

_AGENT_HELP = "Whose rules. By default, the agent that works here, or that of the default chat."
_global = click.option("--global", "for_all", is_flag=True, help="Use only the rules that hold for every agent.")


@click.group()
def permissions() -> None:
    """See the rules for shell commands. Change them with /permissions in a chat."""


def _in_force(agent_id: str | None, for_all: bool) -> Permissions:
    if agent_id and for_all:
        raise click.UsageError("Give --agent or --global, not both.")
    workspace = find_workspace().require()
    if for_all:
        return use_cases.in_force(workspace, None)
    source = SettingsSource(workspace)
    agent = source.current().agent(agent_id) if agent_id else use_cases.agent_at(source, Path.cwd())
    for problem in source.current().problems:
        if problem.message.startswith(str(workspace.permissions_file.with_suffix(""))):
            warn(f"Warning: {problem.message}")
    return agent.permissions


@permissions.command("list")
@click.option("-a", "--agent", help=_AGENT_HELP)
@_global
@json_option
def list_rules(agent: str | None, for_all: bool, as_json: bool) -> None:
    """List the rules that are in force."""
    found = _in_force(agent, for_all)
    if as_json:
        show_json(found.as_written)
    else:
        say(use_cases.in_words(found))


@permissions.command(context_settings={"ignore_unknown_options": True})
@click.argument("command", nargs=-1, required=True)
@click.option("--agent", help=_AGENT_HELP)  # With -a, click would take it out of `ls -la`.
@_global
@json_option
def check(command: tuple[str, ...], agent: str | None, for_all: bool, as_json: bool) -> None:
    """Show what the rules say about COMMAND, without running it. Put it in quotes."""
    checked = use_cases.check(
        _in_force(agent, for_all), command[0] if len(command) == 1 else text.command_line(command)
    )
    if as_json:
        show_json(msgspec.to_builtins(checked))
    else:
        say(f"{checked.action}, by {checked.reason}" + (f", for: {checked.invocation}" if checked.invocation else ""))
