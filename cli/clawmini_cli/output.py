"""Printing. Whatever came from elsewhere is made harmless first, so that it cannot drive the terminal."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, TextIO, TypeVar

import click

Item = TypeVar("Item")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _write(stream: TextIO, line: str) -> None:
    if not (line.isascii() and line.replace("\n", "").isprintable()):
        from clawmini.core.text import harmless

        line = harmless(line).encode(stream.encoding, errors="backslashreplace").decode(stream.encoding)
    stream.write(line + "\n")
    stream.flush()


def say(line: str) -> None:
    _write(sys.stdout, line)


def warn(line: str) -> None:
    _write(sys.stderr, line)


def show_json(value: Any, *, one_line: bool = False) -> None:
    say(json.dumps(value, indent=None if one_line else 2))


def show_list(items: Sequence[Item], as_json: bool, line: Callable[[Item], str], if_empty: str) -> None:
    if as_json:
        show_json(items)
    else:
        say("\n".join(map(line, items)) or if_empty)
