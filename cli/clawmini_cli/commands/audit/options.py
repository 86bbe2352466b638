"""Options that several audit commands take."""

from pathlib import Path

import click

from clawmini_cli import completions

only_chat = click.option("-c", "--chat", shell_complete=completions.chats, metavar="ID", help="Only this chat.")
json_lines_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on each line.")
since_option = click.option(
    "--since", metavar="WHEN", help="From this time or event on: 2026-03-01T14:30, yesterday, 2h, chat:main/12."
)
until_option = click.option("--until", metavar="WHEN", help="Up to and with this time or event.")
bundle_option = click.option(
    "--bundle", type=click.Path(path_type=Path), metavar="FILE", help="Use this bundle. That needs no workspace."
)
public_key_option = click.option(
    "--public-key", metavar="KEY", help="For a bundle: what its maker's `clawmini audit key` prints, or a file with it."
)
