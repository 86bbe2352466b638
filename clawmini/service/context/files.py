"""Where a chat's capture lies. The folder is inside .clawmini, which no sandbox shows."""

import contextlib
import shutil
from pathlib import Path

from clawmini.config.atomic import one_change_at_a_time, write_atomically
from clawmini.config.workspace import Workspace, check_chat_id

REQUEST, INSTRUCTIONS, REPORT = "latest-request.json", "last-instructions.txt", "context-report.html"


def folder_of(workspace: Workspace, chat_id: str) -> Path:
    return workspace.captures / check_chat_id(chat_id)


def save(workspace: Workspace, chat_id: str, files: dict[str, bytes]) -> None:
    folder = folder_of(workspace, chat_id)
    with one_change_at_a_time(folder):  # Two agents of one chat may be at work, and their files must not mix.
        for each in (workspace.captures, folder):
            each.mkdir(mode=0o700, exist_ok=True)
            each.chmod(0o700)
        write_atomically(workspace.captures / ".gitignore", b"*\n", mode=0o600)  # Whatever the user's own says.
        for name, content in files.items():
            write_atomically(folder / name, content, mode=0o600)


def delete(workspace: Workspace, chat_id: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder_of(workspace, chat_id))
