"""Text as Discord must get it, to show it as it is meant."""

import re
from itertools import zip_longest

from clawmini.adapters.splitting import INVISIBLE, Code, blocks

_TABLE_WIDTH = 60  # A wider one wraps on a phone, and reads better as a list.
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_BACKTICKS = re.compile("`{3,}")
_RULE_CELL = re.compile(r":?-+:?")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_SMALL_HEADING = re.compile(r"^#{4,6} ++(.+)", re.MULTILINE)
_RULE = re.compile(r"^(?:-{3,}+|\*{3,}+|_{3,}+)[ \r]*+$", re.MULTILINE)
_IMAGE = re.compile(r"(?<!\S)!(?=\[[^\[\]\n]++\]\(http)")


def escaped(line: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", line)


def fenced(text: str, tag: str = "") -> str:
    return f"```{_apart(tag)}\n{_apart(text)}\n```"


def _apart(text: str) -> str:
    """Three backticks end a block wherever they stand, and nothing escapes them there."""
    return _BACKTICKS.sub(lambda run: INVISIBLE.join(run[0]), text)


def from_markdown(text: str) -> str:
    return "".join(_code(block) if isinstance(block, Code) else _paragraph(block) for block in blocks(text))


def _code(block: Code) -> str:
    """Discord knows one kind of fence, and shows any indentation as part of the code."""
    bullet = block.lead.strip()
    tag = INVISIBLE + block.tag if "`" in block.tag else block.tag
    code = fenced(block.body.removesuffix("\n"), tag) if tag == block.tag else fenced(f"{tag}\n{block.body}")
    return f"{bullet}\n{code}\n" if bullet else f"{code}\n"


def _paragraph(text: str) -> str:
    lines = text.split("\n")
    for at in range(1, len(lines)):
        if "|" in lines[at] and "|" in lines[at - 1] and all(map(_RULE_CELL.fullmatch, _cells(lines[at]))):
            end = next((end for end in range(at, len(lines)) if "|" not in lines[end]), len(lines))
            table = _table([_cells(line) for line in (lines[at - 1], *lines[at + 1 : end])])
            return "\n".join([*map(_prose, lines[: at - 1]), table, *map(_prose, lines[end:])])
    return _prose(text)


def _prose(text: str) -> str:
    if text.count("```") % 2:  # It would pair with the next real fence.
        text = _apart(text)
    return _IMAGE.sub("", _RULE.sub("─" * 12, _SMALL_HEADING.sub(r"### \1", text)))


def _cells(line: str) -> list[str]:
    return [cell.strip().replace("\\|", "|") for cell in _CELL_BORDER.split(line.strip().strip("|"))]


def _table(rows: list[list[str]]) -> str:
    head, *body = rows
    if len(head) <= _TABLE_WIDTH and all(len(row) == len(head) for row in body):
        bare = [[re.sub(r"^(\*\*|`)(.+)\1$", r"\2", cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*bare, strict=True)]
        if sum(widths) + 2 * len(widths) <= _TABLE_WIDTH:
            bare.insert(1, ["─" * width for width in widths])
            return fenced("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in bare))
    # Names are repeated in each row, so long ones are only given once.
    is_named = bool(body) and sum(map(len, head)) <= 4 * _TABLE_WIDTH
    entries = [
        f"{'  ' * bool(column)}- {f'{name}: ' if name else ''}{cell}"
        for row in (body if is_named else rows)
        for column, (name, cell) in enumerate(zip_longest(head[: len(row)] if is_named else (), row, fillvalue=""))
    ]
    unused = head[max(map(len, body)) :] if is_named else []
    return "\n".join(map(_prose, [*entries, *unused]))
