"""One line of an old transcript: reading it, and showing it again."""

import codecs
import json
from datetime import UTC, datetime
from typing import Any, get_args

import msgspec

from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini.core.events import OldRole

_LAST_TIME = 253402300799999  # The end of the year 9999.
_DEEPEST = 100
# What readers of each shape count on.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "system": {"event": "other"},
    "tool": {"name": "", "payload": None},
    "policy": {"requestId": "", "commandName": "", "args": [], "status": ""},
}


class _Shape(msgspec.Struct, rename="camel"):
    content: str = ""
    files: list[str] = []
    args: list[str] = []
    session_id: str = ""
    display_role: str = ""
    event: str = ""
    name: str = ""
    command: str = ""
    command_name: str = ""
    request_id: str = ""
    stdout: str = ""
    stderr: str = ""


def milliseconds(written: Any) -> int | None:
    try:
        moment = datetime.fromisoformat(written)
        found = round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if 0 <= found <= _LAST_TIME else None


def _decoded(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except ValueError:
        # JavaScript writes half of a surrogate pair where it has cut a string, and UTF-8 cannot hold that.
        lenient = json.dumps(json.loads(raw.decode(errors="replace"), strict=False), ensure_ascii=False)
        return msgspec.json.decode(lenient.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _is_too_deep(value: Any, room: int = _DEEPEST) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return not room or any(_is_too_deep(member, room - 1) for member in members)


def parse(raw: bytes) -> dict[str, Any] | None:
    """The line's fields, or None if it is blank. The refusal never quotes the line."""
    raw = raw.strip(b"\0 \t\r\n").removeprefix(codecs.BOM_UTF8)  # A crash can leave zeros before the next line.
    if not raw:
        return None
    try:
        found = _decoded(raw)
    except (ValueError, RecursionError):
        raise Refused("it is not JSON, or was cut off.") from None
    if not isinstance(found, dict) or not isinstance(found.get("role"), str):
        raise Refused("it is not an object with a `role`.")
    fields = {name: value for name, value in found.items() if value is not None}
    role = fields["role"] = "legacy_log" if fields["role"] == "log" else fields["role"]
    if role not in get_args(OldRole):
        raise Refused(f"its role, {text.shorten(role, 40)!r}, is unknown.")
    if _is_too_deep(fields):
        raise Refused("it is nested too deeply.")
    try:
        msgspec.convert(fields, _Shape)
    except msgspec.ValidationError as error:
        raise Refused(f"a field has the wrong type ({error}).") from None
    if role in ("user", "agent") and "content" not in fields:
        raise Refused("it has no `content`.")
    return fields


def _is_an_old_reply(fields: dict[str, Any]) -> bool:
    """The first versions wrote what the agent said into the record of its command."""
    if fields["role"] != "legacy_log" or not fields.get("content") or fields.get("level") == "verbose":
        return False
    command: str = fields.get("command", "")
    return command.startswith("clawmini-lite log") if "source" in fields else command != "retry-delay"


def as_line(fields: dict[str, Any]) -> dict[str, Any]:
    """Its id makes way for one that pages through the transcript."""
    line = {"content": "", **_DEFAULTS.get(fields["role"], {}), **fields, "imported": True}
    line.pop("outcome", None)  # That marks the end of one of our own turns.
    if "id" in line:
        line["originalId"] = line.pop("id")
    return {"displayRole": "agent", **line} if _is_an_old_reply(fields) else line
