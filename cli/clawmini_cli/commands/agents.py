"""`clawmini agents`."""

from typing import Any

import click
import msgspec

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import find_workspace
from clawmini.service.admin import agent_admin
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.dialogues import new_agents
from clawmini_cli.output import json_option, say, show_list, warn


class _TakesSeveralVariables(click.Command):
    """Lets `-e A=1 B=2` stand for `-e A=1 -e B=2`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows_a_variable = spread[-2:-1] in (["-e"], ["--env"])
            spread += ["-e", word] if follows_a_variable and "=" in word and not word.startswith("-") else [word]
        return super().parse_args(ctx, spread)


def _variables(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    if bad := next((pair for pair in given if "=" not in pair), None):
        raise click.BadParameter(f"{bad!r} has no value. Write NAME=VALUE.")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)}


_directory = click.option("-d", "--directory", metavar="PATH", help="Where it works, from the workspace's root.")
_env = click.option("-e", "--env", multiple=True, callback=_variables, metavar="NAME=VALUE...", help="Set variables.")
_existing = click.argument("agent_id", metavar="ID", shell_complete=completions.agents)


@click.group()
def agents() -> None:
    """List, add, change, log in and delete agents."""


@agents.command("list")
@json_option
def list_agents(as_json: bool) -> None:
    """List the agents that have a settings file."""
    workspace = find_workspace().require()
    found = agent_admin.listing(workspace, SettingsSource(workspace).current())
    found = [info for info in found if (workspace.agents / info.id).is_dir()]
    show_list(msgspec.to_builtins(found), as_json, lambda info: f"- {info['id']}", "There are no agents yet.")
    for info in found:
        if info.problem:
            warn(f"Warning: {info.problem}")


@agents.command(cls=_TakesSeveralVariables)
@click.argument("agent_id", metavar="ID")
@_directory
@click.option("-t", "--template", metavar="NAME", help="The template to start from.")
@new_agents.backend_options
@_env
@click.option("--fork", is_flag=True, help="Copy the template's settings, instead of extending them.")
@click.option("--force", is_flag=True, help="Overwrite files in the directory with the template's.")
def add(
    agent_id: str,
    directory: str | None,
    template: str | None,
    model: str | None,
    base_url: str | None,
    key_stdin: bool,
    env: dict[str, Any],
    fork: bool,
    force: bool,
) -> int:
    """Add an agent, with its directory and a chat of the same name.

    With the template of an agent CLI, in a terminal, it asks for a key and sends a first message.
    """
    from clawmini_cli.dialogues.onboarding import Onboarding

    workspace = find_workspace().require()
    agent_admin.check_is_new(workspace, agent_id)
    connecting = Onboarding(workspace, template, model, base_url, key_stdin)
    chosen, base_url = connecting.settle(env)
    env = {**chosen, **env}
    steps = agent_admin.add(
        workspace, agent_id, directory=directory, template=template, env=env, base_url=base_url, fork=fork, force=force
    )
    new_agents.warn_of_kept_files(steps, agent_id)
    say(f"Added the agent {agent_id}. Talk to it with `clawmini chat --chat {agent_id}`.")
    return connecting.finish(agent_id)


@agents.command()
@_existing
def login(agent_id: str) -> None:
    """Run the CLI's own subscription login in the agent's sandbox. It needs no browser on this machine."""
    from clawmini_cli.dialogues.login import log_in

    log_in(find_workspace().require(), agent_id)


@agents.command(cls=_TakesSeveralVariables)
@_existing
@_directory
@_env
@click.option("--model", metavar="NAME", help="The model to use.")
@click.option("--base-url", metavar="URL", help="The server to use, or '' for the provider.")
def update(agent_id: str, directory: str | None, env: dict[str, Any], model: str | None, base_url: str | None) -> None:
    """Change an agent's directory, variables, model or server.

    A change that would break the settings is refused.
    """
    env = {**env, "MODEL": model} if model else env
    agent_admin.update(find_workspace().require(), agent_id, directory=directory, env=env, base_url=base_url)
    say(f"Updated the agent {agent_id}.")


@agents.command()
@_existing
def delete(agent_id: str) -> None:
    """Delete an agent's settings, sessions, secrets and private home. Its directory and its chat stay."""
    client = Client()
    agent_admin.delete(client.workspace, agent_id)  # Here, since its settings may be what keeps a server from starting.
    say(f"Deleted the agent {agent_id}.")
    if client.has_log():
        client.call("DELETE", route("/api/agents/{}/sessions", agent_id))


@agents.command()
@_existing
@click.option("--accept", is_flag=True, help="Overwrite tracked files that were edited. Memory is always kept.")
@click.option("--dry-run", is_flag=True, help="Only print what would be done.")
@json_option
def refresh(agent_id: str, accept: bool, dry_run: bool, as_json: bool) -> None:
    """Bring an agent's files up to date with its template, its persona and the skills."""
    workspace = find_workspace().require()
    settings = SettingsSource(workspace).current()
    steps = agent_admin.refresh(workspace, settings, settings.agent(agent_id), accept=accept, dry_run=dry_run)
    plan = [step._asdict() for step in steps]
    show_list(plan, as_json, "{action:<7}{path}".format_map, "This agent has no files from a template.")
    if any(step.action == "skip" for step in steps):
        warn("Warning: the skipped files were edited. --accept overwrites them.")
    if any(step.action == "own" for step in steps):
        warn("Warning: the agent has instructions of its own, so the persona is left out. --accept overwrites them.")
