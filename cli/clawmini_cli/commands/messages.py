"""`clawmini messages`."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from clawmini.config.workspace import Workspace
from clawmini.core import limits
from clawmini.core.errors import TooLarge
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_json, warn

if TYPE_CHECKING:
    from clawmini_cli.terminal.meanwhile import Meanwhile


@click.group()
def messages() -> None:
    """Send a message, or read a chat."""


@contextlib.contextmanager
def staged(workspace: Workspace, paths: tuple[Path, ...]) -> Iterator[list[str]]:
    """Copies of the files where the server takes attachments from."""
    if not paths:
        yield []
        return
    import shutil

    from clawmini.core.text import safe_file_name
    from clawmini_cli.local_files import read_named_file

    folder = workspace.staging / f"cli-{os.urandom(6).hex()}"
    try:
        copies = [folder / str(number) / safe_file_name(path.name) for number, path in enumerate(paths)]
        for path, copy in zip(paths, copies, strict=True):
            copy.parent.mkdir(parents=True)
            copy.write_bytes(read_named_file(workspace, path, limits.ATTACHMENT_BYTES))
        yield [workspace.relative(copy) for copy in copies]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _from_stdin() -> str:
    data = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1)
    if len(data) > limits.MESSAGE_BYTES:
        raise TooLarge(f"The message is over the limit of {limits.MESSAGE_BYTES >> 20} MiB. Send it with --file.")
    return data.decode("utf-8-sig", errors="replace")


class _Progress:
    """Prints what comes before the reply, each line once. A quick send never gets as far as `look`."""

    def __init__(self, workspace: Workspace, chat_id: str, message: str, *, cards_only: bool) -> None:
        self._sent = workspace, chat_id, message, time.time()
        self._cards_only = cards_only
        self._shown: set[str] = set()
        self._meanwhile: Meanwhile | None = None

    def look(self) -> None:
        from clawmini_cli.terminal import meanwhile

        self._meanwhile = self._meanwhile or meanwhile.Meanwhile(*self._sent)
        self._meanwhile.look(self.show)

    def show(self, line: dict[str, Any]) -> None:
        if line["id"] in self._shown:
            return
        self._shown.add(line["id"])
        if line["role"] == "policy":
            warn(with_files(line))
        elif not self._cards_only:
            say(with_files(line))


def _show_receipt(receipt: dict[str, Any], progress: _Progress) -> None:
    for line in receipt["messages"]:
        progress.show(line)
    if receipt["status"] == "refused":
        warn(receipt["reply"])
    elif receipt["reply"]:
        say(receipt["reply"])
    elif receipt["status"] == "queued":
        say(f"Sent, as message {receipt['id']} of the chat {receipt['chatId']}.")
    elif receipt["status"] == "delivered":
        warn("The agent took this message into the turn that it was working on.")


@messages.command()
@click.argument("text")
@completions.chat_option
@click.option("-a", "--agent", shell_complete=completions.agents, metavar="ID", help="The chat's agent from now on.")
@click.option("-s", "--session", metavar="ID", help="The session, for this message alone.")
@click.option(
    "-f", "--file", "files", multiple=True, type=click.Path(path_type=Path), help="Attach a file. Repeatable."
)
@click.option("--no-wait", is_flag=True, help="Return as soon as the message is stored.")
@click.option("--idempotency-key", metavar="KEY", help="Sending again with this key stores and runs nothing new.")
@json_option
def send(
    text: str,
    chat: str | None,
    agent: str | None,
    session: str | None,
    files: tuple[Path, ...],
    no_wait: bool,
    idempotency_key: str | None,
    as_json: bool,
) -> int:
    """Send TEXT, or standard input for -, and print the reply. Exits 1 if the turn or an approval fails."""
    client = Client()
    message = _from_stdin() if text == "-" else text
    with staged(client.workspace, files) as attached:
        body = {"message": message, "wait": not no_wait, "agent": agent, "session": session, "files": attached}
        chat = client.chat(chat)
        progress = _Progress(client.workspace, chat, message, cards_only=as_json)
        path, meanwhile = route("/api/chats/{}/messages", chat), None if no_wait else progress.look
        receipt = client.call("POST", path, {**body, "idempotencyKey": idempotency_key}, meanwhile)
    for warning in receipt["warnings"]:
        warn(f"Warning: {warning}")
    if as_json:
        show_json(receipt)
    else:
        _show_receipt(receipt, progress)
    if receipt["error"]:
        warn(receipt["error"])
    return int(bool(receipt["error"]) or receipt["status"] == "refused")


def with_files(line: dict[str, Any]) -> str:
    return "\n".join(filter(None, [line["content"], *(f"File: {path}" for path in line.get("files", ()))]))


def show_line(line: dict[str, Any]) -> None:
    party = line.get("displayRole") or line["role"]
    if party in ("user", "agent"):
        say(f"[{party.upper()}] {with_files(line)}")
    elif party == "policy":
        from clawmini.core.text import command_line

        say(f"[POLICY] {command_line([line['commandName'], *line['args']])}")
    elif party == "tool":
        say(f"[TOOL] {line['name']}")
    elif line["content"]:
        say(f"[LOG] {line['content']}")
    elif line.get("stderr"):
        warn(f"[STDERR] {line['stderr'].rstrip()}")


@messages.command()
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**8),
    default=100,
    metavar="N",
    help="How many. By default 100, and 0 is all.",
)
@completions.chat_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on each line.")
def tail(lines: int, chat: str | None, as_json: bool) -> None:
    """Print the end of a chat, oldest first."""
    client = Client()
    found = client.get(route("/api/chats/{}", client.chat(chat), limit=lines))
    for line in found:
        if as_json:
            show_json(line, one_line=True)
        else:
            show_line(line)
    if not found and not as_json:
        say("This chat has no messages yet.")
