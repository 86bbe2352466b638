"""An integration's tools: their names, the patterns that lists hold, and the starter lists."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from clawmini.core.errors import Refused

StarterKind = Literal["mail", "calendar"]

STARTERS: dict[StarterKind, tuple[str, ...]] = {
    "mail": (
        "send_email",
        "delete_emails",
        "archive_emails",
        "apply_labels_to_emails",
        "label_message",
        "label_thread",
    ),
    "calendar": ("delete_event", "update_event"),
}
TOOL_NAME = r"[A-Za-z0-9_./:-]{1,128}"
_KEY_CHARACTERS = 24  # With a tool's name and a CLI's prefix, it must fit the 64 that model providers allow.


class Tool(Struct, frozen=True, rename="camel"):
    """`read_only` and `destructive` are what its server marks it as. A tool may be neither."""

    name: str
    description: str = ""
    input_schema: dict[str, Any] = {}
    read_only: bool = False
    destructive: bool = False


def check_key(key: str) -> str:
    """No key holds two underscores in a row, so KEY__TOOL can be taken apart again."""
    if len(key) > _KEY_CHARACTERS or not re.fullmatch(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*", key):
        raise Refused(
            f"{key[:80]!r} cannot name an integration. Use up to {_KEY_CHARACTERS} letters and digits, "
            "with single hyphens or underscores between them."
        )
    return key


def check_pattern(pattern: str, *, exact: bool = False) -> str:
    if pattern.startswith("mcp__"):
        raise Refused(f"{pattern[:160]!r} has a backend's prefix. Write the bare name, {pattern.split('__')[-1]!r}.")
    if "*" in pattern[:-1]:
        raise Refused(f"In {pattern[:160]!r}, * counts only at the end. Write a tool's name, prefix* or *.")
    if not re.fullmatch(TOOL_NAME if exact else rf"{TOOL_NAME}\*?|\*", pattern):
        others = "" if exact else ", or as prefix* or *"
        raise Refused(f"{pattern[:160]!r} is not a tool's name. Write each one by itself, such as send_email{others}.")
    return pattern


def matches(pattern: str, name: str) -> bool:
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def first_match(patterns: Iterable[str], name: str) -> str | None:
    return next((pattern for pattern in patterns if matches(pattern, name)), None)


def starter_list(kind: StarterKind | None, tools: Iterable[Tool] | None) -> tuple[str, ...]:
    """What is denied until the user says otherwise. With no `kind`, both lists count. `tools` may not be known."""
    named = STARTERS[kind] if kind else tuple(name for names in STARTERS.values() for name in names)
    return named if tools is None else tuple(tool.name for tool in tools if tool.name in named or tool.destructive)
