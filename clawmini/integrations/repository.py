"""Running git on a repository that may be hostile: in a sandbox that shows it read-only, and has no network."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from clawmini.config.territory import Territory
from clawmini.core.errors import NotFound
from clawmini.sandbox.confinement import Confinement
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Run, Runner

# The sandbox is the wall. These spare it the programs that a repository's own settings would have git start.
_GIT = ["git", "--no-pager", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false"]
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "LC_ALL": "C"}
_MOST_CHARACTERS = 8192


def top_of(path: Path, territory: Territory) -> Path:
    """The repository that a folder lies in. Within an agent's reach, git looks for that in the sandbox."""
    path = path.parent if path.name == ".git" else path
    if territory.contains(path) or (path / "objects").is_dir() or not path.is_dir():
        return path
    return next((folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git")), path)


def _stores(places: Iterable[Path], territory: Territory) -> list[Path]:
    """Those that look like git's own folders, and that no agent can lead elsewhere. A repository could name any."""
    safe = (place.resolve() for place in places if not territory.contains(place))
    return [place for place in safe if (place / "HEAD").is_file() or (place / "pack").is_dir()]


def _named_in(file: Path, base: Path, territory: Territory) -> list[Path]:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if not territory.contains(file) and file.is_file():
            with file.open() as opened:
                lines = opened.read(_MOST_CHARACTERS).splitlines()
            return _stores((base / line.removeprefix("gitdir: ") for line in lines if line), territory)
    return []


def needed(path: Path, territory: Territory) -> tuple[list[Path], Path]:
    """The folders that git needs to see, and where it starts.

    An agent could swap a folder for a link, so the outermost of its directories is shown and links lead nowhere else.
    """
    if territory.contains(path):
        if home := min(filter(path.is_relative_to, territory.directories), default=None):
            return [home], path
        raise NotFound(f"{path} leads through a link into an agent's directory. Give the real path.")
    if not path.is_dir():
        raise NotFound(f"{path} does not exist. Put it back, or give another path.")
    path = path.resolve()
    stores = _named_in(path / ".git", path, territory) or _stores([path / ".git", path], territory)
    stores += [common for store in stores for common in _named_in(store / "commondir", store, territory)]
    objects = [store / "objects" for store in stores]
    stores += [other for own in objects for other in _named_in(own / "info/alternates", own, territory)]
    return [path, *(store for store in stores if not store.is_relative_to(path))], path


class Repository:
    def __init__(self, path: Path, territory: Territory, confinement: Confinement, runner: Runner, run: Run) -> None:
        self._folders, self._start = needed(path, territory)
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
