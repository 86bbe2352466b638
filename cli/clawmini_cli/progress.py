"""A progress bar for long work. It goes to stderr, and only to a terminal, so a script's output stays clean."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from clawmini_cli.client import Client, CutOff

Report = Callable[[int, int], None]

_STEPS = 1000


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


def with_progress(client: Client, label: str, path: str, body: Any = None) -> Any:
    """The result of a route that answers with lines of `done` and `total`, and then one with its `result`."""
    with progress_bar(label) as report:
        for line in client.lines("POST", path, body):
            if "result" in line:
                return line["result"]
            report(line["done"], line["total"])
    raise CutOff
