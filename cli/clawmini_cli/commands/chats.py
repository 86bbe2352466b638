"""`clawmini chats`."""

import click

from clawmini.config import chat_files
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import find_workspace
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.dialogues import erasing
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
    """Add a chat. So does sending to an unknown one."""
    workspace = find_workspace().require()
    if agent:
        SettingsSource(workspace).current().agent(agent)
    chat_files.add(workspace, chat_id, agent)
    say(f"The chat {chat_id} is ready.")


@chats.command()
@click.argument("chat_id", metavar="ID", shell_complete=completions.chats)
@click.option("--erase", is_flag=True, help="Also remove all that was said and run in it from the log, for good.")
@erasing.yes_option
def delete(chat_id: str, erase: bool, yes: bool) -> None:
    """Delete a chat, stop its turns and cancel its requests. Without --erase, the log keeps what was said."""
    client = Client()
    client.workspace.chat_file(chat_id)
    if erase and client.has_log():
        question = None if yes else f"Delete the chat {chat_id}, and erase all of its content for good?"
        report = erasing.erase(client, route("/api/chats/{}/erase", chat_id), {}, question)
        erasing.show(f"The chat {chat_id} is deleted, and its content is erased.", report)
        return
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
