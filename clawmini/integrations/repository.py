"""Running git on a repository that may be hostile: in a sandbox that shows it read-only, and has no network."""

import contextlib
import os
from pathlib import Path

from clawmini.config.territory import Territory
from clawmini.core.errors import NotFound
from clawmini.sandbox.confinement import Confinement
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Run, Runner

# The sandbox is the wall. These spare it the programs that a repository's own settings would have git start.
_GIT = ["git", "--no-pager", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false"]
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "LC_ALL": "C"}


def top_of(path: Path, territory: Territory) -> Path:
    """The repository that a folder lies in. Within an agent's reach, git looks for that in the sandbox."""
    if territory.contains(path) or (path / "objects").is_dir() or not path.is_dir():
        return path
    return next((folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git")), path)


def _named_in(file: Path, base: Path) -> list[Path]:
    with contextlib.suppress(OSError, ValueError):
        if file.is_file():
            return [(base / line.removeprefix("gitdir: ")).resolve() for line in file.read_text().splitlines() if line]
    return []


def _needed(path: Path, territory: Territory) -> tuple[list[Path], Path]:
    """The folders that git needs to see, and where it starts.

    An agent could swap a folder for a link, so its whole directory is shown and links lead nowhere else.
    """
    if territory.contains(path):
        if home := next((folder for folder in territory.directories if path.is_relative_to(folder)), None):
            return [home], path
        raise NotFound(f"{path} leads through a link into an agent's directory. Give the real path.")
    if not path.is_dir():
        raise NotFound(f"{path} does not exist. Put it back, or give another path.")
    path = path.resolve()
    stores = _named_in(path / ".git", path) or [(path / ".git").resolve() if (path / ".git").is_dir() else path]
    stores = [store for store in stores if not territory.contains(store)]
    stores += [common for store in stores for common in _named_in(store / "commondir", store)]
    stores += [other for store in stores for other in _named_in(store / "objects/info/alternates", store / "objects")]
    outside = (store for store in stores if store.is_dir() and not store.is_relative_to(path))
    return [path, *(store for store in outside if not territory.contains(store))], path


class Repository:
    def __init__(self, path: Path, territory: Territory, confinement: Confinement, runner: Runner, run: Run) -> None:
        self._folders, self._start = _needed(path, territory)
        self._confinement = confinement
        self._runner = runner
        self._run = run

    async def git(self, arguments: list[str], given: str) -> Exit:
        stdin = self._run.folder / "input" if given else None
        if stdin:
            stdin.write_text(given)
        launch = self._confinement.reading([*_GIT, *arguments], _VARIABLES, self._folders, self._start)
        with Confined(self._run.folder).folder() as directory:
            ended = await self._runner.run(launch, self._run, directory, stdin)
        if not ended.succeeded and "Can't chdir" in ended.stderr.text(500):
            raise NotFound(f"{self._start} does not exist. Put it back, or give another path.")
        return ended
