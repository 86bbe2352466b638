"""Markdown, a line at a time. A reply may as well be a program's output, so its lines and spaces stay as they are.

Only the marks of emphasis and code are taken away. Links, HTML, lists and tables show as they were written.
"""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_STYLES = {"strong": "bold", "em": "italic"}
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+#.-]*)\s*")
_HEADING = re.compile(r"#{1,6} ")
# As in 2*3*4, src/*/tests/* and a crontab.
_STAR_AS_ITSELF = re.compile(r"[\w/]\*+[\w/]|/\*|\*/|\*\.\w")
_LONGEST_STYLED = 20_000


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["emphasis", "backticks"])


def _inline(row: str) -> Text:
    if len(row) > _LONGEST_STYLED or not ("*" in row or "`" in row) or _STAR_AS_ITSELF.search(row):
        return Text(row)
    shown = Text(row[: len(row) - len(row.lstrip())])
    styles: list[str] = []
    for token in _parser().parseInline(row.lstrip())[0].children or ():
        if token.type == "code_inline":
            shown.append(token.content, " ".join([*styles, "cyan"]))
        elif token.markup.startswith("_"):  # More often __init__.py than emphasis.
            shown.append(token.markup, " ".join(styles))
        elif token.nesting > 0:
            styles.append(_STYLES[token.tag])
        elif token.nesting < 0:
            styles.pop()
        else:
            shown.append(token.content, " ".join(styles))
    return shown


def _code(rows: list[str], language: str) -> list[Text]:
    code = "\n".join(rows)
    if not language or len(code) > _LONGEST_STYLED:
        return [Text(row, "cyan") for row in rows]
    from rich.syntax import Syntax

    coloured = Syntax(code, language, theme="ansi_dark", tab_size=8).highlight(code)
    return list(coloured.split("\n", allow_blank=True))[: len(rows)]


def rows_of(reply: str) -> Iterator[Text]:
    rows = iter(reply.split("\n"))
    for row in rows:
        if opening := _FENCE.fullmatch(row):
            code, closing = [], []
            for inner in rows:
                if inner.strip().startswith(opening[1]) and not inner.strip().strip(opening[1][0]):
                    closing.append(Text(inner, "dim"))
                    break
                code.append(inner)
            yield from (Text(row, "dim"), *_code(code, opening[2]), *closing)
        else:
            shown = _inline(row)
            if _HEADING.match(row):
                shown.stylize("bold")
            yield shown
