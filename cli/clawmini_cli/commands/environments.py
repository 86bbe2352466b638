"""`clawmini environments`."""

from typing import Any

import click

from clawmini.config.environments import NONE
from clawmini.config.workspace import find_workspace
from clawmini.service.admin import environment_admin
from clawmini_cli.output import json_option, say, show_list, warn

_path = click.option("-p", "--path", default="./", help="The directory that it covers. By default, all: ./")


@click.group()
def environments() -> None:
    """Choose the sandbox that agents run in."""


def _line(mapping: dict[str, Any]) -> str:
    return f"- {mapping['path']}: {mapping['name']} (agents: {', '.join(mapping['agents']) or 'none'})"


@environments.command("list")
@json_option
def list_environments(as_json: bool) -> None:
    """List which environment covers each directory, and the agents in it."""
    show_list(environment_admin.listing(find_workspace().require()), as_json, _line, "No environment is mapped.")


@environments.command()
@click.argument("name")
@_path
@click.option("--fork", is_flag=True, help="Copy the environment into the workspace, to edit it.")
def enable(name: str, path: str, fork: bool) -> None:
    """Run the agents under a directory in the environment NAME: bubblewrap, none, or one of your own."""
    environment_admin.enable(find_workspace().require(), name, path, fork=fork)
    say(f"Agents under {path} now run in the environment {name}.")
    if name == NONE:
        warn("Warning: that is no sandbox. They have all of your rights, and can approve their own requests.")


@environments.command()
@_path
def disable(path: str) -> None:
    """Remove a mapping. Agents that no mapping covers run in bubblewrap.

    The path must be written exactly as in the mapping. Otherwise this names the mapped paths.
    """
    workspace = find_workspace().require()
    if environment_admin.disable(workspace, path):
        say(f"Removed the mapping for {path}. Agents that no mapping covers run in bubblewrap.")
    else:
        say(f"No environment is mapped to {path}.")
        if mapped := environment_admin.mapped_paths(workspace):
            say(f"Give -p exactly as it is mapped: {', '.join(mapped)}")
