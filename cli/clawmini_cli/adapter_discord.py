"""`clawmini-adapter-discord`, for those who ran the TypeScript clawmini's adapter as a program of its own."""

import json

import click

from clawmini.config.workspace import find_workspace
from clawmini_cli.main import run
from clawmini_cli.output import say, warn


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.pass_context
def adapter(context: click.Context) -> None:
    """Run the Discord adapter in this process. Exits 1 on a bad config or login.

    `clawmini up` runs it too, and `clawmini adapters add discord` sets it up.
    """
    if context.invoked_subcommand:
        return
    from clawmini_workers import lean

    lean.import_libraries()
    from clawmini_workers import server

    server.serve(find_workspace().require(), ["discord"], warn, lambda: None, echo=True, exits_on_failure=True)


@adapter.command()
def init() -> None:
    """Write a config to fill in."""
    from clawmini.config import documents
    from clawmini.config.atomic import write_atomically
    from clawmini.config.source import SettingsSource

    workspace = find_workspace().require()
    path = workspace.adapter_file("discord")
    if found := documents.locate(path):
        say(f"{workspace.relative(found)} is there already, so it is left alone.")
        return
    chat = SettingsSource(workspace).checked().default_chat
    placeholder = {"botToken": "YOUR_DISCORD_BOT_TOKEN", "authorizedUserId": "YOUR_DISCORD_USER_ID", "chatId": chat}
    write_atomically(path, f"{json.dumps(placeholder, indent=2)}\n".encode())
    say(f"Wrote {workspace.relative(path)}. Fill it in, or let `clawmini adapters add discord` do that.")


def main() -> None:
    raise SystemExit(run(adapter, "clawmini-adapter-discord"))
