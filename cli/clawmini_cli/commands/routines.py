"""`clawmini routines`."""

from typing import Any

import click

from clawmini_cli.client import Client, route
from clawmini_cli.commands.jobs import chat_option
from clawmini_cli.output import json_option, say, show_list


def _line(routine: dict[str, Any]) -> str:
    if not routine["chatId"]:
        return f"- {routine['id']}: off"
    when = f"next run {routine['nextRun']}" if routine["nextRun"] else "paused"
    return f"- {routine['id']}: on, in the chat {routine['chatId']}; {when}\n  Its prompt is {routine['promptFile']}"


@click.group()
def routines() -> None:
    """Ready-made jobs. `hourly` has the agent look at new observations, and `morning` has it brief you."""


@routines.command("list")
@json_option
def list_routines(as_json: bool) -> None:
    """Show which routines are on."""
    show_list(Client().get("/api/routines"), as_json, _line, "There are no routines.")


@routines.command()
@click.argument("name")
@chat_option
@click.option("--at", metavar="HH:MM", help="The time of the morning routine. By default, 07:00 in your time zone.")
def enable(name: str, chat: str | None, at: str | None) -> None:
    """Add the routine's job. Its prompt is a file that you can edit."""
    client = Client()
    say(_line(client.post(route("/api/routines/{}/enable", name, chat=client.chat(chat), at=at))).removeprefix("- "))
    if name == "morning" and not client.get("/api/accounts?kind=calendar"):
        say("It knows no events yet. Try `clawmini calendar add`.")
    elif not client.get("/api/observers"):
        say("Nothing is observed yet. Try `clawmini observers add git PATH`.")


@routines.command()
@click.argument("name")
def disable(name: str) -> None:
    """Delete the routine's job. Its prompt stays."""
    was_enabled = Client().post(route("/api/routines/{}/disable", name))["wasEnabled"]
    say(f"The routine {name} is off{'' if was_enabled else ' already'}.")
