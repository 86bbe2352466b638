"""`clawmini chats`."""

import click

from clawmini.config import chat_files
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import find_workspace
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_list


@click.group()
def chats() -> None:
    """List, add and delete chats."""


@chats.command("list")
@json_option
def list_chats(as_json: bool) -> None:
    """List the chats. A star marks the default one."""
    client = Client()
    if client.is_running() or as_json:
        found = client.get("/api/chats")
    else:
        default = SettingsSource(client.workspace).current().default_chat
        ids = sorted({default, *chat_files.chat_ids(client.workspace)})
        found = [{"id": chat_id, "isDefault": chat_id == default} for chat_id in ids]
    show_list(found, as_json, lambda chat: f"- {chat['id']}{' *' if chat['isDefault'] else ''}", "There are no chats.")


@chats.command()
@click.argument("chat_id", metavar="ID")
@click.option("-a", "--agent", shell_complete=completions.agents, metavar="ID", help="The agent that answers in it.")
def add(chat_id: str, agent: str | None) -> None:
    """Add a chat."""
    workspace = find_workspace().require()
    if agent:
        SettingsSource(workspace).current().agent(agent)
    chat_files.add(workspace, chat_id, agent)
    say(f"The chat {chat_id} is ready.")


@chats.command()
@click.argument("chat_id", metavar="ID", shell_complete=completions.chats)
def delete(chat_id: str) -> None:
    """Delete a chat, stop its turns and cancel its requests. The log keeps its events."""
    client = Client()
    client.workspace.chat_file(chat_id)
    if client.has_log():
        client.call("DELETE", route("/api/chats/{}", chat_id))
    else:
        chat_files.remove(client.workspace, chat_id)
    say(f"The chat {chat_id} is deleted.")


@chats.command("set-default")
@click.argument("chat_id", metavar="ID", shell_complete=completions.chats)
def set_default(chat_id: str) -> None:
    """Choose the chat that is used when none is named."""
    chat_files.set_default(find_workspace().require(), chat_id)
    say(f"The default chat is now {chat_id}.")
