"""Editing YAML in place. Loading and dumping it would lay it out anew, and lose the comments after a changed key."""

import io
import json
import re
from typing import Any

from clawmini.config.jsonc import KeyPath


def engine() -> Any:
    from ruamel.yaml import YAML

    yaml: Any = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False
    yaml.width = 1 << 20
    return yaml


def _members(mapping: Any) -> dict[str | int, tuple[Any, Any]]:
    return {name.value: (name, value) for name, value in mapping.value}


def _mapping_at(text: str, path: KeyPath) -> Any:
    node = engine().compose(text)
    for part in path:
        node = _members(node)[part][1]
    return node


def _end(text: str, name: Any, value: Any) -> int:
    """Where a member's own text ends. The mark of a block or an empty value lies beyond any comments that follow."""
    while value.id != "scalar" and not value.flow_style:
        name, value = value.value[-1] if value.id == "mapping" else (None, value.value[-1])
    if name and value.start_mark.index == value.end_mark.index:
        return text.find(":", name.end_mark.index) + 1
    return len(text[: value.end_mark.index].rstrip())


def _member_text(parent: Any, name: str | int, value: Any) -> str:
    if parent.flow_style:
        return json.dumps({name: value}, ensure_ascii=False)[1:-1]
    output = io.StringIO()
    engine().dump({name: value}, output)
    return output.getvalue().rstrip("\n").replace("\n", "\n" + _indent(parent))


def _indent(block: Any) -> str:
    return " " * int(block.value[0][0].start_mark.column)


def assign(text: str, path: KeyPath, value: Any) -> str:
    """Set the value at `path`, whose parent must be there and be a mapping."""
    parent = _mapping_at(text, path[:-1])
    member = _member_text(parent, path[-1], value)
    if old := _members(parent).get(path[-1]):
        return text[: old[0].start_mark.index] + member + text[_end(text, *old) :]
    if not parent.value:
        at = parent.end_mark.index - 1
        return text[:at] + member + text[at:]
    at = _end(text, *parent.value[-1])
    if parent.flow_style:
        return f"{text[:at]}, {member}{text[at:]}"
    rest_of_line, _, tail = text[at:].partition("\n")
    return f"{text[:at]}{rest_of_line}\n{_indent(parent)}{member}\n{tail}"


def remove(text: str, path: KeyPath) -> str:
    parent = _mapping_at(text, path[:-1])
    name, value = _members(parent)[path[-1]]
    head, tail = text[: name.start_mark.index], text[_end(text, name, value) :]
    if parent.flow_style:
        return head + re.sub(r"\A((?:\s|#[^\n]*\n)*),", r"\1", tail)
    if len(parent.value) == 1:
        return head + "{}" + tail
    if blank := re.match(r"[ \t]*\n", tail):
        return head.rstrip(" ") + tail[blank.end() :]
    return head + tail.lstrip(" ")
