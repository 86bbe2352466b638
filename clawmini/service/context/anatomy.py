"""A request split into its parts. Each byte of it belongs to just one item.

It knows Anthropic's messages, OpenAI's responses and chat completions, and Gemini, also as a Google login wraps it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clawmini.core import limits

INSTRUCTIONS, TOOLS, CONVERSATION, SETTINGS = "Instructions", "Tool declarations", "Conversation", "Settings"
UNKNOWN = "Request"
BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1500

_INSTRUCTION_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_TOOL_KEYS = ("tools", "functions", "functionDeclarations", "function_declarations")
_CONVERSATION_KEYS = ("messages", "input", "contents")
_OPAQUE_KEYS = ("signature", "thoughtSignature", "encrypted_content", "cache_control")
_MEDIA = re.compile(r"data:[\w/+.-]+;base64,|[A-Za-z0-9+/]{1000}")
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+)")
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Item(NamedTuple):
    """`size` is in bytes of the request. `tokens` is an estimate."""

    label: str
    text: str
    size: int
    tokens: int


@dataclass
class Anatomy:
    """`newest_tokens` are those of the last message, which no cache can hold yet."""

    size: int
    parts: dict[str, list[Item]] = field(default_factory=dict)
    model: str = ""
    is_json: bool = False
    is_warm_up: bool = False
    newest_tokens: int = 0

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.parts

    def size_of(self, part: str) -> int:
        return sum(item.size for item in self.parts[part])

    def tokens_of(self, part: str) -> int:
        return sum(item.tokens for item in self.parts[part])

    @property
    def tokens(self) -> int:
        return sum(map(self.tokens_of, self.parts))


class _Node(NamedTuple):
    """A JSON value with the text that it was written as."""

    key: str
    value: Any
    written: str

    def children(self) -> Iterator["_Node"]:
        at, key = 1, ""
        while isinstance(self.value, dict | list) and self.written[at := self._skip(at)] not in "]}":
            if isinstance(self.value, dict):
                key, at = _DECODER.raw_decode(self.written, at)
            value, end = _DECODER.raw_decode(self.written, at := self._skip(at))
            yield _Node(key, value, self.written[at:end])
            at = end

    def _skip(self, at: int) -> int:
        found = _PUNCTUATION.match(self.written, at)
        return found.end() if found else at

    def members(self) -> Iterator["_Node"]:
        """Those of a list, or else just itself."""
        return self.children() if isinstance(self.value, list) else iter([self])

    def child(self, *keys: str) -> "_Node | None":
        if not isinstance(self.value, dict) or self.value.keys().isdisjoint(keys):
            return None
        return next(node for node in self.children() if node.key in keys)

    def word(self, *path: str) -> str:
        value = self.value
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, str) else ""


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _tokens(text: str) -> int:
    return -(-_bytes(text) // BYTES_PER_TOKEN)


def _legible(value: Any, media: list[str]) -> Any:
    """Without what a model does not read as text. Images and documents are moved to `media`."""
    if isinstance(value, dict):
        return {key: _legible(member, media) for key, member in value.items() if key not in _OPAQUE_KEYS}
    if isinstance(value, list):
        return [_legible(member, media) for member in value]
    if isinstance(value, str) and _MEDIA.match(value) and " " not in value:
        media.append(value)
        return f"({len(value):,} characters of base64)"
    return value


def _item(label: str, node: _Node) -> Item:
    media: list[str] = []
    value = _legible(node.value, media)
    if isinstance(value, dict):
        value = next((value[key] for key in ("text", "content", "output") if isinstance(value.get(key), str)), value)
    if isinstance(value, str):
        shown = counted = value
    else:
        shown = json.dumps(value, ensure_ascii=False, indent=2)
        counted = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return Item(label, shown, _bytes(node.written), _tokens(counted) + MEDIA_TOKENS * len(media))


def _declaration(tool: _Node) -> str:
    """Its description as prose, and then the rest."""
    own = tool.child("function") or tool
    prose = own.word("description")
    rest = {key: value for key, value in own.value.items() if key != "description"} if prose else tool.value
    return f"{prose}\n\n{json.dumps(rest, ensure_ascii=False, indent=2)}".lstrip()


def _tools(node: _Node) -> Iterator[Item]:
    for tool in node.members():
        if group := tool.child(*_TOOL_KEYS):
            yield from _tools(group)
        elif tool.value:
            name = tool.word("name") or tool.word("function", "name") or tool.word("type") or "tool"
            yield Item(name, _declaration(tool), _bytes(tool.written), _tokens(tool.written))


def _blocks(message: _Node, role: str) -> list[Item]:
    content = message.child("content", "parts")
    if not (content and content.value and isinstance(content.value, list)) or "tool_calls" in message.value:
        has_calls = isinstance(message.value, dict) and message.value.get("tool_calls")
        return [_item(role, message._replace(value=[message.value]) if has_calls else message)]
    found = []
    for block in content.children():
        kind = block.word("type") or next(iter(block.value if isinstance(block.value, dict) else ()), "text")
        found.append(_item(role if kind.endswith("text") else f"{role}: {kind}", block))
    return found


def _take_conversation(anatomy: Anatomy, node: _Node) -> None:
    for message in node.members():
        role = message.word("role") or message.word("type") or "user"
        if declared := message.child(*_TOOL_KEYS):  # Codex declares them here for some models.
            anatomy.parts[TOOLS] += _tools(declared)
        elif role in ("system", "developer"):
            anatomy.parts[INSTRUCTIONS] += _blocks(message, role)
        else:
            anatomy.parts[CONVERSATION] += (blocks := _blocks(message, role))
            anatomy.newest_tokens = sum(block.tokens for block in blocks)


def _take(anatomy: Anatomy, request: _Node) -> None:
    for node in request.children():
        if node.key == "request" and node.child(*_CONVERSATION_KEYS):
            _take(anatomy, node)
        elif node.key in _CONVERSATION_KEYS:
            _take_conversation(anatomy, node)
        elif node.key in _TOOL_KEYS:
            anatomy.parts[TOOLS] += _tools(node)
        elif node.key in _INSTRUCTION_KEYS and node.value:
            blocks = (node.child("parts") or node).members()
            anatomy.parts[INSTRUCTIONS] += (_item(node.key, block) for block in blocks)
        else:
            shown = json.dumps(node.value, ensure_ascii=False, indent=2)
            anatomy.parts[SETTINGS].append(Item(node.key, shown, _bytes(node.written), 0))


def _is_too_deep(value: Any) -> bool:
    """Each level is read again for the one below it, and is indented further."""
    level = [value]
    for _ in range(limits.CAPTURE_DEPTH):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [member for each in holders for member in (each.values() if isinstance(each, dict) else each)]
    return bool(level)


def _split(anatomy: Anatomy, written: str) -> None:
    request = _Node("", json.loads(written), written.strip())
    anatomy.is_json = True
    anatomy.model = request.word("model") or anatomy.model
    if not isinstance(request.value, dict) or _is_too_deep(request.value):
        return
    anatomy.parts = {part: [] for part in (INSTRUCTIONS, TOOLS, CONVERSATION, SETTINGS)}
    _take(anatomy, request)
    rest = anatomy.size - sum(map(anatomy.size_of, anatomy.parts))
    anatomy.parts[SETTINGS].append(Item("JSON structure", "The keys, roles and punctuation around the rest.", rest, 0))
    is_only_greeting = [item.text for item in anatomy.parts[CONVERSATION]][-1:] == ["Warmup"]
    anatomy.is_warm_up = is_only_greeting or request.value.get("max_tokens") in (0, 1)


def dissect(body: bytes, path: str = "") -> Anatomy:
    in_path = _MODEL_IN_PATH.search(path)
    anatomy = Anatomy(len(body), model=in_path[1] if in_path else "")
    try:
        if sum(map(body.count, b",[{")) <= limits.CAPTURE_VALUES:  # Parsed, a body can take 50 times its size.
            _split(anatomy, body.decode())
    except (ValueError, RecursionError):
        anatomy.parts = {}
    if not anatomy.parts.get(CONVERSATION):
        whole = body.decode(errors="backslashreplace")
        anatomy.parts = {UNKNOWN: [Item("body", whole, len(body), -(-len(body) // BYTES_PER_TOKEN))]}
        anatomy.newest_tokens = 0
    return anatomy
