"""What the shell offers after Tab. Completing never starts a server, and never shows an error."""

import contextlib
from collections.abc import Callable

import click

from clawmini.config.workspace import find_workspace
from clawmini.core.errors import Refused
from clawmini_cli.client import Client

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(choices: Callable[[], list[str]]) -> Completer:
    def complete(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
        with contextlib.suppress(Refused, OSError):
            return sorted(choice for choice in choices() if choice.lower().startswith(typed.lower()))
        return []

    return complete


chats = _completer(lambda: [path.name for path in find_workspace().chats.iterdir()])
agents = _completer(lambda: [path.name for path in find_workspace().agents.iterdir()])
requests = _completer(lambda: [request["id"] for request in Client(starts_server=False).get("/api/requests")])

chat_option = click.option("-c", "--chat", shell_complete=chats, metavar="ID", help="The chat, if not the default one.")
