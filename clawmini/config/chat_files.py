"""A chat's folder of settings. Its history is in the log."""

import os
import shutil

from clawmini.config import documents
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core.errors import Refused


def chat_ids(workspace: Workspace) -> list[str]:
    try:
        with os.scandir(workspace.chats) as entries:  # It knows a folder without a further call for each.
            return sorted(entry.name for entry in entries if entry.is_dir() and _is_chat_id(entry.name))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _is_chat_id(name: str) -> bool:
    try:
        return bool(check_chat_id(name))
    except Refused:
        return False


def add(workspace: Workspace, chat_id: str, agent: str | None = None) -> None:
    path = workspace.chat_file(chat_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    if agent:
        documents.edit(path, {("defaultAgent",): agent})


def set_default(workspace: Workspace, chat_id: str) -> None:
    documents.edit(workspace.settings_file, {("chats", "defaultId"): check_chat_id(chat_id)})


def remove(workspace: Workspace, chat_id: str) -> None:
    shutil.rmtree(workspace.chat_file(chat_id).parent, ignore_errors=True)
    shutil.rmtree(workspace.captures / chat_id, ignore_errors=True)
    settings = documents.read(workspace.settings_file)
    chats = settings.data.get("chats") if settings else None
    if isinstance(chats, dict) and chats.get("defaultId") == chat_id:
        set_default(workspace, "default")
