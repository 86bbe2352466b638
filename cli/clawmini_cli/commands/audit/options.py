"""Options that several audit commands take."""

import click

from clawmini_cli import completions

only_chat = click.option("-c", "--chat", shell_complete=completions.chats, metavar="ID", help="Only this chat.")
