"""`clawmini secrets`."""

import sys

import click

from clawmini.agents.providers import provision
from clawmini.config.credentials import read_credentials
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import find_workspace
from clawmini.core.errors import NotFound
from clawmini.service.admin import secret_admin
from clawmini_cli import completions
from clawmini_cli.output import json_option, say, show_list, warn

_agent = click.option(
    "-a",
    "--agent",
    required=True,
    shell_complete=completions.agents,
    metavar="ID",
    help="The agent whose secret it is.",
)


@click.group()
def secrets() -> None:
    """Keep keys that agents can use but never see."""


@secrets.command("set")
@click.argument("name")
@click.option("--host", "hosts", required=True, multiple=True, metavar="HOST", help="Where it may be sent. Repeatable.")
@_agent
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="NAME",
    help="Its header, if not a usual one for API keys. Repeatable.",
)
def set_secret(name: str, hosts: tuple[str, ...], agent: str, headers: tuple[str, ...]) -> None:
    """Store a secret, from a prompt or standard input. The agent's variable NAME holds a placeholder for it."""
    workspace = find_workspace().require()
    secret_admin.check_secret(workspace, name, agent, hosts, headers)
    if sys.stdin.isatty():
        value = click.prompt(f"Value of {name}", hide_input=True, err=True)
    else:
        value = sys.stdin.buffer.read(1 << 16).decode(errors="replace")
    stored = secret_admin.set_secret(workspace, name, agent, hosts, value, headers)
    say(f"Stored {name} for the agent {agent}, to be sent only to {', '.join(stored.hosts)}.")
    found = SettingsSource(workspace).current().agent(agent)
    if not found.environment.has_proxy:
        warn(f"Warning: the environment {found.environment.name} has no proxy, so this agent is given the real value.")
        return
    allowed = {*found.access.domains, *provision(found, {}).domains}
    if unlisted := [host for host in stored.hosts if host not in allowed]:
        warn(f"If the agent may not reach it yet, send this in its chat: /sandbox allow {' '.join(unlisted)}")


@secrets.command("list")
@json_option
def list_secrets(as_json: bool) -> None:
    """List the secrets, without their values."""
    found = [
        {"name": secret.name, "agent": secret.agent, "hosts": secret.hosts, "headers": secret.headers}
        for secret in read_credentials(find_workspace().require())
    ]
    show_list(
        found, as_json, lambda s: f"- {s['name']} ({s['agent']}): {', '.join(s['hosts'])}", "There are no secrets."
    )


@secrets.command()
@click.argument("name")
@_agent
def remove(name: str, agent: str) -> None:
    """Remove a secret."""
    if not secret_admin.remove_secrets(find_workspace().require(), agent, name):
        raise NotFound(f"The agent {agent} has no secret {name}. `clawmini secrets list` shows them.")
    say(f"Removed {name} from the agent {agent}.")
