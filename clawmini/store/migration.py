"""Bringing an older store to this version's format. No migration runs before the store is backed up."""

import shutil
from collections.abc import Callable
from pathlib import Path

from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError
from clawmini.store.presence import Presence
from clawmini.store.private_redis import PrivateRedis

# Each takes the state folder from the format that is its key to the next, and must be safe to repeat.
STEPS: dict[int, Callable[[Path], None]] = {}


def migrate(workspace: Workspace, found: int, wanted: int) -> None:
    if not all(version in STEPS for version in range(found, wanted)):
        raise SettingsError(f"This clawmini cannot read a store of format {found}. Restore the store from a backup.")
    if Presence(workspace).alive() or PrivateRedis(workspace).is_running:
        raise SettingsError("The store must be upgraded, and is in use. Run `clawmini down`, and start again.")
    backup = workspace.state / f"before-format-{wanted}"
    if not backup.exists():  # One that is there is from an attempt that was cut short, and is the good one.
        partial = workspace.state / "before-format.partial"
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(workspace.state, partial, ignore=shutil.ignore_patterns("before-format*"))
        partial.rename(backup)
    for version in range(found, wanted):
        STEPS[version](workspace.state)
