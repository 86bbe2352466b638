"""JSON with comments and trailing commas: reading it, finding a key in it, and editing it with the comments kept."""

import json
import re
from typing import Any, NamedTuple

KeyPath = tuple[str | int, ...]

# A string or a comment that never ends matches too. Looking for its end from each later start would be quadratic.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(_STRING + r"|(?://|#)[^\r\n]*|/\*.*?\*/|(?P<open>/\*.*)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_ODD_SPACE = re.compile(_STRING + "|[\u00a0\u200b\ufeff]")
_TOKEN = re.compile(_STRING + r"|[{}\[\]]|[^\s{}\[\],:]+")


class Span(NamedTuple):
    """Where a member lies: its key (or, in a list, its value) starts at `key`, and its value is `start` to `end`."""

    key: int
    start: int
    end: int


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Turn matches outside strings into spaces, which keeps every position as it was."""

    def blanked(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == '"' or found.lastgroup == "open" else re.sub(r"[^\n]", " ", found[0])

    return pattern.sub(blanked, text)


def _without_comments(text: str) -> str:
    return _blank(_ODD_SPACE, _blank(_COMMENT, text))


def _strict(text: str) -> str:
    return _blank(_TRAILING_COMMA, _without_comments(text))


def parse(text: str) -> tuple[Any, dict[KeyPath, Span]]:
    """The value and the place of each member. Raises json.JSONDecodeError, also for a key that is given twice."""
    strict = _strict(text)
    value = json.loads(strict)
    spans: dict[KeyPath, Span] = {}
    tokens = _TOKEN.finditer(strict)

    def visit(path: KeyPath, key: int, first: re.Match[str]) -> None:
        last = first
        if first[0] in ("{", "["):
            index = 0
            while (last := next(tokens))[0] not in ("}", "]"):
                member = (*path, json.loads(last[0]) if first[0] == "{" else index)
                if member in spans:
                    raise json.JSONDecodeError(f"{last[0]} is given twice", strict, last.start())
                visit(member, last.start(), next(tokens) if first[0] == "{" else last)
                index += 1
        spans[path] = Span(key, first.start(), last.end())

    visit((), 0, next(tokens))
    return value, spans


def dumps(value: Any, indent: str = "") -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\n" + indent)


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def assign(text: str, path: KeyPath, value: Any) -> str:
    """Set the value at `path`, whose parent must be there and be an object."""
    spans = parse(text)[1]
    if span := spans.get(path):
        return text[: span.start] + dumps(value, _indent_at(text, span.key)) + text[span.end :]
    parent = spans[path[:-1]]
    outer = _indent_at(text, parent.start)
    siblings = [span for key, span in spans.items() if key and key[:-1] == path[:-1]]
    inner = _indent_at(text, siblings[-1].key) if siblings else ""
    inner = inner if len(inner) > len(outer) else outer + "  "
    head = text[: parent.end - 1].rstrip()
    if siblings and "," not in _without_comments(text)[siblings[-1].end : parent.end]:
        head = head[: siblings[-1].end] + "," + head[siblings[-1].end :]
    return f"{head}\n{inner}{dumps(path[-1])}: {dumps(value, inner)}\n{outer}{text[parent.end - 1 :]}"


def remove(text: str, path: KeyPath) -> str:
    span = parse(text)[1][path]
    bare = _without_comments(text)
    start, end = span.key, span.end
    if following := re.match(r"\s*,", bare[end:]):
        text = text[: end + following.end() - 1] + text[end + following.end() :]
    elif (before := bare[:start].rstrip()).endswith(","):
        text = text[: len(before) - 1] + text[len(before) :]
        start, end = start - 1, end - 1
    head, tail = text[:start], text[end:]
    if re.match(r"[ \t]*\n", tail):
        head = re.sub(r"\n[ \t]*\Z", "", head)
    return head + tail
