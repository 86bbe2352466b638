"""A progress bar for long work. It goes to stderr, and only to a terminal, so a script's output stays clean."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from clawmini_cli.client import Client, CutOff

Report = Callable[[int, int], None]

_STEPS = 1000
_WIDTH = 36
_CLEAR_LINE = "\r\033[K"


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Report]:
    """Gives a function to call with how much is done, and of how much. The bar appears at its first call."""
    with contextlib.ExitStack() as stack:
        bar = None

        def report(done: int, total: int) -> None:
            nonlocal bar
            if bar is None:
                hidden = not sys.stderr.isatty()
                bar = stack.enter_context(click.progressbar(length=_STEPS, label=label, file=sys.stderr, hidden=hidden))
            if step := min(_STEPS, _STEPS * done // max(1, total)) - bar.pos:
                bar.update(step)

        yield report
        if bar:
            report(1, 1)


def has_the_terminal() -> bool:
    """Not in a pipe, whose other end may draw on the terminal too, as a pager does."""
    return sys.stderr.isatty() and not stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)


def among_progress(label: str, lines: Iterator[Any]) -> Iterator[Any]:
    """The lines that are not progress. The bar makes way for each, and leaves nothing behind."""
    bar = ""

    def draw(wanted: str) -> None:
        nonlocal bar
        if wanted != bar:
            click.echo(_CLEAR_LINE + (bar := wanted), err=True, nl=False)

    try:
        for line in lines:
            if "total" not in line:
                draw("")
                yield line
            elif (part := line["done"] / max(1, line["total"])) < 1 and line["total"]:
                draw(f"{label}  [{'#' * int(_WIDTH * part):-<{_WIDTH}}]  {part:4.0%}")
            else:
                draw("")
    finally:
        draw("")


def with_progress(client: Client, label: str, path: str, body: Any = None) -> Any:
    """The result of a route that answers with lines of `done` and `total`, and then one with its `result`."""
    with progress_bar(label) as report:
        for line in client.lines("POST", path, body):
            if "result" in line:
                return line["result"]
            report(line["done"], line["total"])
    raise CutOff
