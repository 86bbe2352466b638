"""`clawmini subagents`."""

import time
from typing import Any

import click

from clawmini.core.subagent_wording import in_full, in_short
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.commands.messages import show_line
from clawmini_cli.output import json_option, say, show_json, show_list, warn

_FOLLOW_SECONDS = 0.5

_subagent_id = click.argument("subagent_id", metavar="ID")
_chat = click.option("-c", "--chat", shell_complete=completions.chats, metavar="ID", help="Only this chat's.")


@click.group()
def subagents() -> None:
    """Watch and stop the subagents that agents have started. The beginning of an id is enough."""


def _line(subagent: dict[str, Any]) -> str:
    return f"- {in_short(subagent)}\n  In {subagent['chatId']}: {subagent['task']}"


@subagents.command("list")
@_chat
@json_option
def list_subagents(chat: str | None, as_json: bool) -> None:
    """List the subagents with their phase, time, counts and usage, oldest first."""
    show_list(Client().get(route("/api/subagents", chat=chat)), as_json, _line, "There are no subagents.")


@subagents.command()
@_subagent_id
@_chat
@json_option
def show(subagent_id: str, chat: str | None, as_json: bool) -> None:
    """Show a subagent with its prompt and its result."""
    subagent = Client().get(route("/api/subagents/{}", subagent_id, chat=chat))
    if as_json:
        show_json(subagent)
    else:
        say(in_full(subagent))


@subagents.command()
@_subagent_id
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**8),
    default=100,
    metavar="N",
    help="How many. By default 100, and 0 is all.",
)
@click.option("-f", "--follow", is_flag=True, help="Go on until it has ended.")
@_chat
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on each line.")
def tail(subagent_id: str, lines: int, follow: bool, chat: str | None, as_json: bool) -> None:
    """Print the end of a subagent's transcript, oldest first."""
    client, since = Client(), None
    while True:
        subagent = client.get(route("/api/subagents/{}", subagent_id, chat=chat))
        subagent_id, chat = subagent["id"], subagent["chatId"]
        path = route("/api/subagents/{}/tail", subagent_id, chat=chat, limit=0 if since else lines, since=since)
        for line in client.get(path):
            since = line["id"]
            if as_json:
                show_json(line, one_line=True)
            else:
                show_line(line)
        if not follow or subagent["status"] != "active":
            return
        time.sleep(_FOLLOW_SECONDS)


@subagents.command()
@_subagent_id
@_chat
@json_option
def stop(subagent_id: str, chat: str | None, as_json: bool) -> None:
    """Stop a subagent, with its own subagents and its pending requests. Its parent is told."""
    done = Client().post(route("/api/subagents/{}/stop", subagent_id, chat=chat))
    if as_json:
        show_json(done)
    else:
        say(f"Stopped the subagent {done['id']}." if done["stopped"] else f"The subagent {done['id']} is not running.")


def _profile_line(profile: dict[str, Any]) -> str:
    facts = [f"Tools: {', '.join(profile['tools']) or 'none'}."]
    facts += [f"Not given: {', '.join(profile['refusedTools'])}."] if profile["refusedTools"] else []
    facts += [f"Model: {profile['model']}."] if profile["model"] else []
    return f"- {profile['name']}: {profile['description']}\n  {' '.join(facts)}"


@subagents.command()
@click.argument("action", type=click.Choice(["list", "enable", "disable"]), default="list")
@json_option
def profiles(action: str, as_json: bool) -> None:
    """List the research profiles, or turn them on or off."""
    client = Client()
    if action != "list":
        from clawmini.config import documents

        documents.edit(client.workspace.settings_file, {("researchProfiles",): action == "enable"})
    found = client.get("/api/profiles")
    if as_json:
        show_json(found)
        return
    is_off = "Research profiles are off. `clawmini subagents profiles enable` turns them on."
    say(
        "\n".join(["Research profiles are on.", *map(_profile_line, found["profiles"])]) if found["enabled"] else is_off
    )
    for problem in found["problems"]:
        warn(f"Warning: {problem}")
