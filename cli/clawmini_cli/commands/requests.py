"""`clawmini requests`."""

from pathlib import Path
from typing import Any

import click

from clawmini.core import limits, text
from clawmini.core.errors import Conflict
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_json, show_list

_ARGUMENTS_IN_A_LIST = 100

_request_id = click.argument("request_id", metavar="ID", shell_complete=completions.requests)
_chat = click.option("-c", "--chat", shell_complete=completions.chats, metavar="ID", help="Only this chat's.")


@click.group()
def requests() -> None:
    """Read and answer what agents have asked for."""


def _line(request: dict[str, Any]) -> str:
    args = text.shorten(text.command_line(request["args"]), _ARGUMENTS_IN_A_LIST)
    return f"- {request['id']} ({request['status']}, in {request['chatId']}) {request['policy']} {args}".rstrip()


@requests.command("list")
@_chat
@click.option("--all", "everything", is_flag=True, help="Answered ones too.")
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 10**8),
    default=1000,
    metavar="N",
    help="At most this many. By default 1,000.",
)
@json_option
def list_requests(chat: str | None, everything: bool, limit: int, as_json: bool) -> None:
    """List the requests that wait for an answer, newest first."""
    found = Client().get(route("/api/requests", chat=chat, status="all" if everything else None, limit=limit))
    show_list(found, as_json, _line, "There are no requests." if everything else "No request is pending.")


@requests.command()
@_request_id
@json_option
def show(request_id: str, as_json: bool) -> None:
    """Show a request with the whole of its files, and how it ended."""
    request = Client().get(route("/api/requests/{}", request_id))
    if as_json:
        show_json(request)
        return
    say(f"{request['card']}\n{'Chat:':<11}{request['chatId']}\n{'Status:':<11}{request['status']}")
    if who := request["answeredBy"]:
        say(f"{'Answered:':<11}{request['answeredAt']}, by the {who['kind']}, through {who['door']}")
    if request["outcome"]:
        say(f"\n{request['outcome']['message']}")


def _changes(client: Client, request_id: str, edit: bool, args: tuple[str, ...], files: tuple[str, ...]) -> Any:
    from clawmini_cli.dialogues import editing
    from clawmini_cli.local_files import read_named_file

    if edit and not (args or files):
        request = client.get(route("/api/requests/{}", request_id))
        if request["status"] != "pending":
            raise Conflict(f"Request {request['id']} is not pending: its status is {request['status']}.")
        return editing.edit(client, request)
    if bad := next((pair for pair in files if not all(pair.partition("="))), None):
        raise click.BadParameter(f"{bad!r} names no file. Write NAME=PATH.", param_hint="--file")
    contents = {
        name: editing.encoded(read_named_file(client.workspace, Path(path), limits.REQUEST_FILE_BYTES))
        for name, _, path in (pair.partition("=") for pair in files)
    }
    return {"args": list(args) or None, "files": contents}


@requests.command()
@_request_id
@click.option("--edit", is_flag=True, help="Change its arguments and files in your editor first.")
@click.option("--arg", "args", multiple=True, metavar="TEXT", help="Replace all its arguments: give one for each.")
@click.option("-f", "--file", "files", multiple=True, metavar="NAME=PATH", help="Replace one of its files. Repeatable.")
@click.option("--scope", metavar="SCOPE", help="For a grant: once, session, always, or a time such as 2h.")
@click.option("--wait", is_flag=True, help="Wait for the action, print its outcome, and exit 1 unless it succeeded.")
@_chat
@json_option
def approve(
    request_id: str,
    edit: bool,
    args: tuple[str, ...],
    files: tuple[str, ...],
    scope: str | None,
    wait: bool,
    chat: str | None,
    as_json: bool,
) -> int:
    """Approve a request. It runs once, or grants what it asks for."""
    client = Client()
    changes = _changes(client, request_id, edit, args, files) if edit or args or files else {}
    request = client.post(
        route("/api/requests/{}/approve", request_id),
        {**changes, "wait": wait, "scope": scope, "chatId": chat},
    )
    if as_json:
        show_json(request)
    else:
        say(request["outcome"]["message"] if wait else f"Request {request['id']} approved.")
    return int(wait and request["status"] not in ("succeeded", "approved"))


@requests.command()
@_request_id
@click.argument("words", metavar="[REASON]", nargs=-1)
@click.option("-r", "--reason", metavar="TEXT", help="The same as REASON.")
@_chat
@json_option
def reject(request_id: str, words: tuple[str, ...], reason: str | None, chat: str | None, as_json: bool) -> None:
    """Reject a request. The agent is told the reason."""
    body = {"reason": reason or " ".join(words), "chatId": chat}
    request = Client().post(route("/api/requests/{}/reject", request_id), body)
    if as_json:
        show_json(request)
    else:
        say(f"Request {request['id']} rejected.")
