"""`clawmini web` and `clawmini tokens`."""

import os
import signal
import sys
from typing import Any

import click

from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.service import web_address
from clawmini_cli import daemon
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_json, show_list, warn


def _listening(client: Client, host: str | None, port: int | None) -> str | None:
    """Have something listen as asked, and return its address if that was chosen here."""

    def fitting() -> list[web_address.Listener]:
        found = web_address.listeners(client.workspace)
        found = [one for one in found if host in (None, one.host) and port in (None, 0, one.port)]
        return sorted(found, key=lambda one: bool(one.problem))

    is_chosen = host is not None or port is not None
    if host is not None:
        os.environ[web_address.HOST_VARIABLE] = host
    if port is not None:
        os.environ[web_address.PORT_VARIABLE] = str(port)
    if not client.is_running():
        daemon.start_on_demand(client)
    elif not (found := fitting()) or (found[0].problem and port == 0):
        pid = daemon.detach(client.workspace, ["--only", "web"])
        if not any(not one.problem for one in fitting()):  # It has said why.
            os.kill(pid, signal.SIGTERM)
            raise Refused("The web app did not start.")
    if not (found := fitting()):
        raise Refused("The web app did not start. See `clawmini logs`.")
    if found[0].problem:
        raise Refused(found[0].problem)
    return found[0].url if is_chosen else None


def _show_code(url: str) -> None:
    import segno

    segno.make(url, error="l").terminal(compact=True, border=2)


@click.group(invoke_without_command=True)
@click.option(
    "-p", "--port", type=click.IntRange(0, 65535), metavar="PORT", help="Listen on this port too. 0 picks a free one."
)
@click.option("-H", "--host", help="Listen on this address too.")
@json_option
@click.pass_context
def web(context: click.Context, port: int | None, host: str | None, as_json: bool) -> None:
    """Print a link that logs one browser in to the web app."""
    if context.invoked_subcommand:
        return
    client = Client()
    link = client.post("/api/web/links", {"address": _listening(client, host and host.strip("[]"), port)})
    if as_json:
        show_json(link)
        return
    if sys.stdout.isatty():
        _show_code(link["url"])
    say(link["url"])
    warn(f"Open this link within {text.duration(limits.LOGIN_LINK_SECONDS)}. It works once, for whoever has it.")
    if web_address.is_loopback(link["url"]):
        warn("It opens on this machine only. For a phone, set `web.publicUrl`: see docs/web-access.md.")


def _minute(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC"


@web.command()
@json_option
def sessions(as_json: bool) -> None:
    """List the browsers that are logged in."""
    show_list(
        Client().get("/api/web/sessions"),
        as_json,
        lambda session: f"{session['id']}  since {_minute(session['createdAt'])}  {session['browser']}",
        "No browser is logged in. `clawmini web` prints a link.",
    )


@web.command("revoke")
@click.argument("session", required=False)
@click.option("--all", "everything", is_flag=True, help="Every browser, and the links that are still unused.")
def revoke_session(session: str | None, everything: bool) -> None:
    """Log a browser out, by its id in `clawmini web sessions`."""
    if bool(session) == everything:
        raise Refused("Give either a session's id or --all. `clawmini web sessions` lists them.")
    done = Client().call("DELETE", route("/api/web/sessions/{}", session) if session else "/api/web/sessions")
    say(f"Logged out {text.count(len(done['revoked']), 'browser')}.")


@click.group()
def tokens() -> None:
    """Bearer tokens, by which scripts use the user API on the web listener."""


@tokens.command()
@click.argument("name")
@click.option("--read-only", is_flag=True, help="It can read chats, requests and the log, and change nothing.")
@json_option
def create(name: str, read_only: bool, as_json: bool) -> None:
    """Print a new token. It is shown only this once."""
    made = Client().post("/api/tokens", {"name": name, "readOnly": read_only})
    if as_json:
        show_json(made)
    else:
        say(made["token"])


@tokens.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""

    def line(token: dict[str, Any]) -> str:
        return f"{token['name']:<20} {'read-only' if token['readOnly'] else 'full':<10} {_minute(token['createdAt'])}"

    show_list(
        Client().get("/api/tokens"), as_json, line, "There are no tokens. `clawmini tokens create NAME` makes one."
    )


@tokens.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token, and cut off the streams that it has open."""
    Client().call("DELETE", route("/api/tokens/{}", name))
    say(f"The token {name} is revoked.")
