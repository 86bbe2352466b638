"""`clawmini logs`."""

import contextlib
import time
from collections import deque
from pathlib import Path

import click

from clawmini.config.workspace import find_workspace
from clawmini.core.errors import NotFound
from clawmini_cli.output import say

_FOLLOW_SECONDS = 0.2


class _Reader:
    """Reads a log's new lines, and carries on across a rotation."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("rb")
        self._inode = path.stat().st_ino

    def new_lines(self) -> list[str]:
        lines = self._file.readlines()
        with contextlib.suppress(FileNotFoundError):
            if self._path.stat().st_ino != self._inode:
                self._file.close()
                self._file, self._inode = self._path.open("rb"), self._path.stat().st_ino
        return [f"[{self._path.stem}] {line.decode(errors='replace').rstrip()}" for line in lines]


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on printing new lines.")
@click.option("-s", "--service", metavar="NAME", help="One log: daemon, redis, or a role that runs apart.")
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0, 10**8),
    default=50,
    metavar="N",
    help="How many lines of each log. By default 50.",
)
def logs(follow: bool, service: str | None, lines: int) -> None:
    """Print the end of the process logs."""
    folder = find_workspace().require().logs

    def paths() -> list[Path]:
        return [path for path in sorted(folder.glob("*.log")) if service in (None, path.stem, *path.stem.split("+"))]

    readers = {path: _Reader(path) for path in paths()}
    if not readers:
        others = ", ".join(sorted(path.stem for path in folder.glob("*.log")))
        raise NotFound(f"There is no log {service!r}. There are: {others}." if others else "There are no logs yet.")
    for reader in readers.values():
        for line in deque(reader.new_lines(), maxlen=lines):
            say(line)
    while follow:
        time.sleep(_FOLLOW_SECONDS)
        readers |= {path: _Reader(path) for path in paths() if path not in readers}
        for line in (line for reader in readers.values() for line in reader.new_lines()):
            say(line)
