"""`clawmini chat`."""

import os
import sys

import click

from clawmini_cli import completions
from clawmini_cli.client import Client


@click.command()
@completions.chat_option
def chat(chat: str | None) -> int:
    """Talk to an agent, and answer its requests.

    In a terminal, !COMMAND runs on the host and gives the agent its output. !!COMMAND keeps the output to you.

    From a pipe, each line is a message, and none runs on the host.
    It then ends once the work is done, and exits 1 if a turn failed.
    """
    from clawmini_cli.terminal.conversation import Conversation

    client = Client()
    conversation = Conversation(client, client.chat(chat))
    if os.isatty(0) and sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
        from clawmini_cli.terminal.screen import Screen

        return Screen(conversation).run()
    from clawmini_cli.terminal.pipe import Pipe

    return Pipe(conversation).run()
