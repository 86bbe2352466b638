"""`clawmini adapters`."""

import time
from typing import Any

import click

from clawmini.config import documents
from clawmini.config.workspace import Workspace, find_workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.roles import ADAPTERS
from clawmini.service.admin import adapter_admin
from clawmini_cli.client import Client, NotRunning
from clawmini_cli.output import json_option, say, show_list

_START_SECONDS = 30
_LOOK_SECONDS = 0.2

_name = click.argument("name", type=click.Choice(ADAPTERS))
_no_wait = click.option("--no-wait", is_flag=True, help="Start no server, and do not wait for the adapter.")


@click.group()
def adapters() -> None:
    """Talk to your assistant, and approve its requests, on Discord or Telegram."""


@adapters.command()
@_name
@click.option("--token-stdin", is_flag=True, help="Read the bot's token from standard input.")
@click.option("--token-env", metavar="VARIABLE", help="Take the token from this variable, and store only the name.")
@click.option("--user-id", metavar="ID", help="Your numeric id on the platform, in place of pairing.")
@click.option("--api-base", metavar="URL", help="The address of your own Bot API server.")
@click.option("-c", "--chat", metavar="ID", help="The chat that your first message goes to.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, limits.PAIRING_SECONDS, min_open=True),
    default=limits.PAIRING_SECONDS,
    metavar="SECONDS",
    help="How long the pairing code holds. By default the most.",
)
@_no_wait
def add(name: str, no_wait: bool, **options: Any) -> None:
    """Check a bot's token, and pair the bot with you by a one-time code. Run it again to change either."""
    from clawmini_cli.dialogues.adapter_setup import Options, set_up

    workspace = find_workspace().require()
    with set_up(workspace, name, Options(**options)):
        before = _health(workspace).get(name, {})
    if not no_wait:
        _wait_for_start(workspace, name, before)


@adapters.command("list")
@json_option
def list_adapters(as_json: bool) -> None:
    """List the adapters that have settings, with their health and their channels."""
    workspace = find_workspace().require()
    health = _health(workspace)
    down = {"state": "stopped", "problem": "clawmini is not running. Start it with `clawmini up`."}
    found = [
        {"name": name, "refusal": "", "channels": {}, "startedAt": 0, **health.get(name, down)}
        for name in ADAPTERS
        if documents.locate(workspace.adapter_file(name))
    ]
    show_list(found, as_json, _described, "There are no adapters. Add one: `clawmini adapters add discord|telegram`.")


def _described(adapter: dict[str, Any]) -> str:
    channels = [f"The channel {channel} shows the chat {chat}." for channel, chat in adapter["channels"].items()]
    lines = [f"- {adapter['name']}: {adapter['state']}", adapter["problem"], adapter["refusal"], *channels]
    return "\n  ".join(filter(None, lines))


@adapters.command()
@_name
@_no_wait
def restart(name: str, no_wait: bool) -> None:
    """Start an adapter again, after a pause or after you have mended what made it fail."""
    workspace = find_workspace().require()
    before = _health(workspace).get(name, {})
    adapter_admin.restart(workspace, name)
    if not no_wait:
        _wait_for_start(workspace, name, before)


@adapters.command()
@_name
def pause(name: str) -> None:
    """Stop an adapter and keep its settings. It catches up when you restart it."""
    adapter_admin.pause(find_workspace().require(), name)
    say(f"Paused the {name} adapter. `clawmini adapters restart {name}` starts it again.")


@adapters.command()
@_name
def remove(name: str) -> None:
    """Stop an adapter and delete its settings, with the token. The log keeps its channels and its position.

    Added again for the same user, it posts what it missed.
    """
    adapter_admin.remove(find_workspace().require(), name)
    say(f"Removed the {name} adapter. Its token holds until you revoke it on {name.title()}.")


def _health(workspace: Workspace) -> dict[str, dict[str, Any]]:
    try:
        return dict(Client(workspace, starts_server=False).get("/api/status")["adapters"])
    except NotRunning:
        return {}


def _wait_for_start(workspace: Workspace, name: str, before: dict[str, Any]) -> None:
    """Until the adapter has started anew, its health is still that of its old settings."""
    client, title = Client(workspace), name.title()
    client.get("/api/status")
    say(f"Waiting for {title}…")
    deadline = time.monotonic() + _START_SECONDS
    while True:
        status = client.get("/api/status")
        health = status["adapters"].get(name, {})
        is_new = health.get("startedAt") != before.get("startedAt", 0)
        if not status["roles"].get(name, {}).get("processes") and health.get("state") != "failed":
            say(f"No process runs this adapter yet. Start one with `clawmini serve --detach --only {name}`.")
            say(f"Under Compose, add {name} to COMPOSE_PROFILES in .env instead, and run `clawmini up`.")
            return
        if is_new and health.get("state") == "connected":
            say(f"{title} is connected. Send the bot a message.")
            return
        has_failed = health.get("state") == "failed" and (is_new or not health["startedAt"])
        if has_failed or time.monotonic() > deadline:
            raise Refused(f"{title} has not connected. {health.get('problem') or 'See `clawmini logs`.'}")
        time.sleep(_LOOK_SECONDS)
