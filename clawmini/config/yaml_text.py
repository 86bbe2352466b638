"""Reading YAML as what JSON can hold, and editing it in place, since a dump would lose its layout and comments."""

import io
import json
import re
from typing import Any

from clawmini.config.jsonc import KeyPath
from clawmini.core import limits
from clawmini.core import text as wording

_TAG = "tag:yaml.org,2002:"
_KINDS = {_TAG + kind for kind in ("str", "int", "float", "bool", "null", "map", "seq", "merge")}
_AS_TEXT = {_TAG + kind for kind in ("timestamp", "value")}


class Unsupported(Exception):
    """Valid YAML that no settings file may have."""

    def __init__(self, node: Any, finding: str) -> None:
        super().__init__(finding)
        self.line: int = node.start_mark.line + 1


def engine() -> Any:
    from ruamel.yaml import YAML

    yaml: Any = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False
    yaml.width = 1 << 20
    yaml.composer.warn_double_anchors = False
    return yaml


def _tamed(node: Any, most: int, sizes: dict[int, int]) -> int:
    """Have keys and dates read as the text that they are. Return the size with each alias written out."""
    if id(node) in sizes:
        return sizes[id(node)]
    if node.tag in _AS_TEXT:
        node.tag = _TAG + "str"
    if node.tag not in _KINDS:
        raise Unsupported(node, f"the tag {wording.quote(node.tag[:60].replace(_TAG, '!!'))} is not read. Remove it.")
    members = [] if node.id == "scalar" else node.value
    if node.id == "mapping":
        for name, _ in node.value:
            if name.id != "scalar":
                raise Unsupported(name, "a key is text, and this is a list or an object. Put it in quotes.")
            name.tag = name.tag if name.tag == _TAG + "merge" else _TAG + "str"
        members = [member for pair in node.value for member in pair]
    size = sizes[id(node)] = len(node.value) + sum(_tamed(member, most, sizes) for member in members)
    if size > most:
        raise Unsupported(node, f"aliases add over {wording.size(limits.YAML_ALIAS_BYTES)} here. Use fewer.")
    return size


def load(text: str) -> Any:
    yaml = engine()
    if (root := yaml.compose(text)) is None:
        return None
    _tamed(root, len(text) + limits.YAML_ALIAS_BYTES, {})
    return yaml.constructor.construct_document(root)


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
