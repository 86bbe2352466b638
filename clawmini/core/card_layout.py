"""How a card's text is laid out, and how a door reads its rows back to show them in its own way.

Only clawmini writes in the first column. Other text is on one line or behind a bar, so none of it can start a row.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from clawmini.core import text

BAR, CUT, INDENT = "  │ ", "  … ", " " * 11

_LABEL = re.compile(r"([A-Z][A-Za-z ]{0,9}): *")


class Row(NamedTuple):
    """A field, or a line with no label. `below` has the indented lines that belong to it, as they are written."""

    label: str
    value: str
    below: list[str]

    def lines(self) -> list[str]:
        return [field(self.label, self.value) if self.label else self.value, *self.below]


def field(label: str, value: str) -> str:
    return f"{label + ':':<{len(INDENT)}}{value}"


def behind_a_bar(content: str) -> list[str]:
    """So that no line of it can pass for the card's own."""
    lines = content.removesuffix("\n").split("\n") if content else []
    return [BAR + "\t".join(map(text.visible, line.split("\t"))) for line in lines]


def margin_of(line: str) -> str:
    """What stands before the line's own words: a label, a bar, an indent or nothing."""
    if label := _LABEL.match(line):
        return label[0][: len(INDENT)]
    return next((margin for margin in (BAR, INDENT) if line.startswith(margin)), "")


def rows(lines: Iterable[str]) -> list[Row]:
    found: list[Row] = []
    for line in lines:
        if found and line.startswith((BAR, CUT, INDENT)):
            found[-1].below.append(line)
        elif label := _LABEL.match(line):
            found.append(Row(label[1], line[len(margin_of(line)) :], []))
        else:
            found.append(Row("", line, []))
    return found
