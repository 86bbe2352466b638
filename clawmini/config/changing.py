"""Changing settings from a command, without leaving them broken."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from clawmini.config import documents
from clawmini.config.atomic import one_change_at_a_time, write_atomically
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError


def _faults(workspace: Workspace) -> set[str]:
    try:
        settings = SettingsSource(workspace).current()
    except SettingsError as error:
        return {str(error)}
    return {*(problem.message for problem in settings.problems if problem.fatal), *settings.broken.values()}


@contextlib.contextmanager
def changing(workspace: Workspace, *paths: Path) -> Iterator[None]:
    """Put these files back as they were if the block fails, or brings a fault into the settings."""
    with one_change_at_a_time(workspace.folder):
        located = [documents.locate(path) or path for path in paths]
        before = {path: path.read_bytes() if path.exists() else None for path in located}
        known = _faults(workspace)
        try:
            yield
            faults = _faults(workspace)
            if faults - known and len(faults) >= len(known):
                raise SettingsError("\n".join(["Nothing was changed, because of this:", *sorted(faults - known)]))
        except BaseException:
            for path, content in before.items():
                if content is not None:
                    write_atomically(path, content)
                    continue
                path.unlink(missing_ok=True)
                if path.parent != workspace.folder:
                    with contextlib.suppress(OSError):
                        path.parent.rmdir()
            raise
