"""From one word of shell text to the arguments that it stands for."""

import re
from collections.abc import Iterator

# Halves of surrogate pairs are in no valid text, so they can mark what is not plain text.
UNKNOWN = "\ud800"
"""Stands for a part of a word that is known only at run time."""
_OPEN, _COMMA, _CLOSE = "\ud801", "\ud802", "\ud803"
_MARK_BRACES = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_UNMARK_BRACES = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}")

_PARAMETER = r"\$(?:\w+|[@*#?$!-])"
_PIECE = re.compile(
    r"""'(?P<single>[^']*)' | \$'(?P<ansi>(?:\\.|[^'\\])*)' | \$?"(?P<double>(?:\\.|[^"\\])*)"
    | \\(?P<escaped>.) | (?P<parameter>\$(?:\w+|[@*\#?$!-])) | (?P<bare>[^'"\\$]+|.)""",
    re.DOTALL | re.VERBOSE | re.ASCII,
)
_IN_DOUBLE_QUOTES = re.compile(rf'\\\n|\\([$`"\\])|({_PARAMETER})', re.ASCII)
_ANSI_ESCAPE = re.compile(r"\\([0-7]{1,3}|x[0-9A-Fa-f]{1,2}|u[0-9A-Fa-f]{1,4}|U[0-9A-Fa-f]{1,8}|c.|.)", re.DOTALL)
_ANSI_NAMED = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_SEQUENCE = re.compile(rf"{_OPEN}(?:-?\d+\.\.-?\d+|[A-Za-z]\.\.[A-Za-z])(?:\.\.-?\d+)?{_CLOSE}")
_BRACE_MARK = re.compile(f"[{_OPEN}-{_CLOSE}]")


def _ansi_character(found: re.Match[str]) -> str:
    escape = found[1]
    if escape[0] in "01234567":
        return chr(int(escape, 8) % 256)
    if len(escape) == 1:
        return _ANSI_NAMED.get(escape, found[0])
    code = ord(escape[1]) % 32 if escape[0] == "c" else int(escape[1:], 16)
    return "\ufffd" if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF else chr(code)


def _unquoted(piece: re.Match[str]) -> str:
    inner = piece[piece.lastgroup or 0]
    match piece.lastgroup:
        case "ansi":
            return _ANSI_ESCAPE.sub(_ansi_character, inner).partition("\0")[0]
        case "double":
            return _IN_DOUBLE_QUOTES.sub(lambda found: UNKNOWN if found[2] else found[1] or "", inner)
        case "escaped":
            return inner.strip("\n")
        case "parameter":
            return UNKNOWN
        case "bare":
            return inner.translate(_MARK_BRACES)
    return inner


def unquote(written: str) -> str:
    """The word where the shell expands no braces, as after `<<<`."""
    return _PIECE.sub(_unquoted, written).translate(_UNMARK_BRACES)


def _first_list(word: str) -> list[int]:
    """The places of the braces and commas of the leftmost `{a,b}`, if there is one."""
    unclosed: list[list[int]] = []
    first: list[int] = []
    for mark in _BRACE_MARK.finditer(word):
        if mark[0] == _OPEN:
            unclosed.append([])
        if unclosed:
            unclosed[-1].append(mark.start())
            if mark[0] == _CLOSE and len(places := unclosed.pop()) > 2 and (not first or places < first):
                first = places
    return first


def expand(written: str) -> Iterator[str | None]:
    """The arguments. None comes for each step that gives none, so that the caller can bound the work."""
    whole = _SEQUENCE.sub(UNKNOWN, _PIECE.sub(_unquoted, written))
    waiting = [whole]
    while waiting:
        word = waiting.pop()
        if places := _first_list(word):
            # The first choice goes its own way, and the others stay a list, so that a step makes only two words.
            before, after, rest = word[: places[0]], word[places[-1] + 1 :], word[places[1] + 1 : places[-1]]
            waiting.append(before + (_OPEN + rest + _CLOSE if len(places) > 3 else rest) + after)
            waiting.append(before + word[places[0] + 1 : places[1]] + after)
        yield None if places or (whole and not word) else word.translate(_UNMARK_BRACES)
