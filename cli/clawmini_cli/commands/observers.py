"""`clawmini observers` and `clawmini observations`."""

import os
from typing import Any

import click

from clawmini.core.text import count
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_json, show_list, warn

_NONE = "There are no observers. Add one with `clawmini observers add git PATH`."


def _time(stamp: str | None) -> str:
    return f"{stamp[:10]} {stamp[11:19]} UTC" if stamp else "never"


def observer_line(found: dict[str, Any]) -> str:
    polls = f"last poll {_time(found['lastPoll'])}, " + (
        "paused" if found["paused"] else f"next {_time(found['nextPoll'])}"
    )
    health = f"FAILING: {found['problem']}" if found["problem"] else "healthy"
    return f"- {found['name']} ({found['kind']}: {found['path']})\n  {polls}, {health}"


@click.group()
def observers() -> None:
    """Watch things quietly. `clawmini routines enable hourly` has the agent look at what changed."""


@observers.command("list")
@json_option
def list_observers(as_json: bool) -> None:
    """Show each observer's last poll, next poll and health."""
    show_list(Client().get("/api/observers"), as_json, observer_line, _NONE)


@observers.group()
def add() -> None:
    """Add an observer."""


@add.command()
@click.argument("path", type=click.Path())
@click.option("--name", help="The observer's name. By default, the folder's.")
@click.option(
    "--ignore-email",
    "ignored",
    multiple=True,
    metavar="ADDRESS",
    help="Leave out commits by this address too. Repeatable.",
)
@json_option
def git(path: str, name: str | None, ignored: tuple[str, ...], as_json: bool) -> None:
    """Watch a repository's branches, from now on. The agents' own commits are left out."""
    new = {"kind": "git", "path": path and os.path.abspath(os.path.expanduser(path)), "name": name}
    added = Client().post("/api/observers", {**new, "ignoreEmails": ignored})
    show_json(added) if as_json else say(f"The observer {added['name']} is watching {added['path']}.")


@observers.command()
@click.argument("name")
def remove(name: str) -> None:
    """Stop watching. What was observed stays in the log."""
    Client().call("DELETE", route("/api/observers/{}", name))
    say(f"The observer {name} is removed.")


@observers.command()
@click.argument("name")
def pause(name: str) -> None:
    """Poll an observer no more, until it is resumed."""
    say(observer_line(Client().post(route("/api/observers/{}/pause", name))))


@observers.command()
@click.argument("name")
def resume(name: str) -> None:
    """Poll a paused observer again, from where it was."""
    say(observer_line(Client().post(route("/api/observers/{}/resume", name))))


@observers.command()
@click.argument("name", required=False)
@json_option
def poll(name: str | None, as_json: bool) -> int:
    """Poll one observer or all now, and wait. Exits 1 if one fails."""
    polled = Client().post("/api/observers/poll", {"name": name})

    def line(found: dict[str, Any]) -> str:
        return f"- {found['name']}: {'failed' if found['problem'] else count(found['observations'], 'new observation')}"

    show_list(polled, as_json, line, _NONE)
    for found in polled:
        if found["problem"]:
            warn(f"Error: {found['name']}: {found['problem']}")
    return int(any(found["problem"] for found in polled))


@click.group()
def observations() -> None:
    """Read what the observers have seen."""


@observations.command("list")
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), default=20, metavar="N", help="Only the last N. By default 20."
)
@click.option("--new", is_flag=True, help="Only those that no routine has handed to the agent.")
@json_option
def list_observations(limit: int, new: bool, as_json: bool) -> None:
    """List observations, oldest first."""

    def lines(found: dict[str, Any]) -> str:
        heading = f"- {_time(found['time'])} {found['observer']}: {found['summary']}"
        return "\n    ".join([heading, *found["details"]])

    found = Client().get(f"/api/observations?limit={limit}&new={str(new).lower()}")
    show_list(found, as_json, lines, "There are no observations.")
