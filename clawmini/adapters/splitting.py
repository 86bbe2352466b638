"""Cutting text into pieces that fit a message. Pure, and linear in the text's length."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Measure = Callable[[str], int]
"""It must count each character as 1 or more, whatever stands beside it. `len` counts code points."""

INVISIBLE = "\u200b"
_BREAKS = ("\n\n", "\n", ". ", " ")
_TAG_CHARACTERS = 24
_MARKER_CHARACTERS = 12
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_OPENING = re.compile(r"([ \t]*+(?:(?:[-*+]|[0-9]{1,9}[.)]) ++)?)(`{3,}+(?![^\n]*`)|~{3,}+)([^\n]*)")
_CLOSING = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)\s*+")


def utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split_literal(text: str, limit: int, measure: Measure = len) -> list[str]:
    """The pieces, joined, are the text. One of them may be only white space."""
    return list(_cut(text, limit, limit, measure))


def split_markdown(text: str, limit: int, measure: Measure = len) -> list[str]:
    """Each piece closes the code fences that it opens, and none is blank. `limit` is at least 100.

    Only white space between pieces is dropped. INVISIBLE goes before text that a cut would turn into a fence.
    """
    pieces = [""]
    used = 0
    for block in blocks(text):
        whole = block if isinstance(block, str) else block.written
        if used + (size := measure(whole)) <= limit:
            pieces[-1] += whole
            used += size
            continue
        # What needs several pieces anyway starts in this one, so that a line of introduction is not sent alone.
        is_beside = size > limit and used < limit // 2
        first, *rest = _parts(block, limit - used if is_beside else limit, limit, measure)
        pieces[-1:] = [pieces[-1] + first, *rest] if is_beside else [pieces[-1], first, *rest]
        used = measure(pieces[-1])
    return [piece.strip("\r\n").rstrip() for piece in pieces if piece.strip()]


@dataclass(frozen=True)
class Code:
    """`lead` is the indentation or list marker before the fence. `body` is without that indentation."""

    lead: str
    marker: str
    tag: str
    body: str
    written: str


def blocks(text: str) -> Iterator[str | Code]:
    """Paragraphs and fenced code, in order. A fence that is left open is closed."""
    lines = (found[0] for found in _LINE.finditer(text))
    paragraph: list[str] = []
    for line in lines:
        opening = _OPENING.match(line)
        if opening and len(opening[2]) > _MARKER_CHARACTERS:  # Too long to repeat in each piece, so it is text.
            line, opening = INVISIBLE + line, None
        if not opening:
            paragraph.append(line)
        if paragraph and (opening or not line.strip()):
            yield "".join(paragraph)
            paragraph = []
        if opening:
            yield _read_code(opening, lines)
    if paragraph:
        yield "".join(paragraph)


def _read_code(opening: re.Match[str], lines: Iterator[str]) -> Code:
    lead, marker, tag = opening.groups()
    inside = []
    for line in lines:
        closing = _CLOSING.fullmatch(line)
        if closing and closing[2].startswith(marker) and len(closing[1]) <= len(lead) + 3:
            break
        inside.append(_ended(line))
    body = "".join(line[min(len(lead), len(line) - len(line.lstrip(" "))) :] for line in inside)
    return Code(lead, marker, tag.strip(), body, f"{opening[0]}\n{''.join(inside)}{' ' * len(lead)}{marker}\n")


def _ended(text: str) -> str:
    return text if text.endswith("\n") else text + "\n"


def _parts(block: str | Code, first: int, limit: int, measure: Measure) -> list[str]:
    spare = 2 * measure(INVISIBLE)
    if isinstance(block, str):
        return [_unfenced(part) for part in _cut(block, first - spare, limit - spare, measure)]
    tag, body = block.tag, block.body
    if measure(tag) > _TAG_CHARACTERS:  # No language has such a name, so it becomes the first line of the code.
        tag, body = "", f"{tag}\n{body}"
    top, bottom = f"{block.marker}{' ' * tag.startswith('~')}{tag}\n", f"{block.marker}\n"
    bullet = block.lead.strip() and f"{block.lead.strip()}\n"
    spare += measure(f"{top}\n{bottom}")
    if first - spare - measure(bullet) < 8:
        return ["", *_parts(block, limit, limit, measure)]
    parts = _cut(body, first - spare - measure(bullet), limit - spare, measure)
    opened, *rest = [top + _ended(_unfenced(part, block.marker)) + bottom for part in parts] or [top + bottom]
    return [bullet + opened, *rest]


def _unfenced(part: str, marker: str = "") -> str:
    """Only the first and the last line can have been cut, and so have come to look like a fence."""
    lines = _LINE.findall(part)
    for at in {0, len(lines) - 1}:
        found = _CLOSING.fullmatch(lines[at]) if marker else _OPENING.match(lines[at])
        if found and found[2].startswith(marker):
            lines[at] = INVISIBLE + lines[at]
    return "".join(lines)


def _cut(text: str, first: int, limit: int, measure: Measure) -> Iterator[str]:
    start, room = 0, first
    while start < len(text):
        piece = _longest_start(text[start : start + room], room, measure)
        if start + len(piece) < len(text):
            piece = piece[: _natural_end(piece)]
        yield piece
        start, room = start + len(piece), limit


def _longest_start(text: str, room: int, measure: Measure) -> str:
    if measure(text) <= room:
        return text
    return text[: max(1, bisect_right(range(1, len(text)), room, key=lambda end: measure(text[:end])))]


def _natural_end(piece: str) -> int:
    """In the second half, so that each cut makes headway."""
    for mark in _BREAKS:
        if (at := piece.rfind(mark, len(piece) // 2)) >= 0:
            return at + len(mark)
    return len(piece)
