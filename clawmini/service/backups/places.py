"""The names that a backup under way uses. The server needs these alone, and so loads nothing more."""

from pathlib import Path

from clawmini.config.workspace import Workspace

PASSPHRASE_VARIABLE = "CLAWMINI_BACKUP_PASSPHRASE"
WORK_FOLDER = "backup-work"


def work_folder(workspace: Workspace) -> Path:
    return workspace.state / WORK_FOLDER


def lock_file(workspace: Workspace) -> Path:
    return workspace.run / "backup.lock"


def partial_of(out: Path) -> Path:
    return out.with_name(f".{out.name}.partial")
