"""Where the old data lies, and whether an import has seen it as it now is."""

import contextlib
import json
from pathlib import Path

from clawmini.config.atomic import write_atomically
from clawmini.config.workspace import Workspace

TRANSCRIPT = "chat.jsonl"


def request_files(workspace: Workspace) -> list[Path]:
    return sorted(workspace.staging.glob("requests/*.json"))


def _holds_state(chat_file: Path) -> bool:
    written = chat_file.read_bytes() if chat_file.is_file() else b""
    return b'"sessions"' in written or b'"jobs"' in written


def sizes(workspace: Workspace) -> dict[str, int]:
    """A chat's settings are still in use and may be edited, so their size says nothing."""
    found = {}
    for path in (*workspace.chats.glob(f"*/{TRANSCRIPT}"), *request_files(workspace)):
        with contextlib.suppress(OSError):
            found[workspace.relative(path)] = path.lstat().st_size
    for path in workspace.chats.glob("*/settings.json"):
        with contextlib.suppress(OSError):
            found |= {workspace.relative(path): 0} if _holds_state(path) else {}
    return found


def _note(workspace: Workspace) -> Path:
    """This only silences the reminder. The log says what has been imported."""
    return workspace.state / "imported.json"


def remember(workspace: Workspace, seen: dict[str, int]) -> None:
    write_atomically(_note(workspace), json.dumps(seen).encode())


def reminder(workspace: Workspace) -> list[str]:
    found, seen = sizes(workspace), {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        seen = dict(json.loads(_note(workspace).read_bytes()))
    if found.items() <= seen.items():
        return []
    return [
        f"{workspace.folder} has data of the TypeScript clawmini that is not imported. Take over its transcripts, "
        "sessions, requests and jobs with `clawmini import`; `--dry-run` shows what that would do."
    ]
