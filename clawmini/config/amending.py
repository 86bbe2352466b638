"""Changes to a settings file by somebody who may not read it: `set KEY VALUE`, `unset KEY`, `add` and `remove`."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from clawmini.config import documents
from clawmini.config.documents import Document
from clawmini.config.drafts import settings_with
from clawmini.config.workspace import Workspace
from clawmini.core import text
from clawmini.core.errors import Refused, SettingsError

HIDDEN = "[hidden]"

# People put passwords under these keys, whatever the variable or the argument is called.
_PRIVATE_KEYS = {"env", "subagentEnv", "headers", "args", "url", "baseUrl", "healthcheckUrl"}
_PRIVATE_KEYS |= {"commands", "routers", "transcribe", "ics"}
_CHANGE = re.compile(r'(set|unset|add|remove) +(\[ *".*?" *\]|[^\s\[]\S*)(?: (.*))?', re.DOTALL)
_LINE_NUMBER = re.compile(r", line \d+")


class _Change(NamedTuple):
    verb: str
    key: tuple[str, ...]
    value: Any


class Amendment(NamedTuple):
    """`difference` has all that the changes bring, and none of the private values that the file has now."""

    old: Document
    new: Document
    difference: str


def digest(document: Document) -> str:
    return hashlib.sha256(document.text.encode()).hexdigest()


def _value(written: str) -> Any:
    try:
        value = json.loads(written)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        if written.lstrip()[:1] in ("{", "[", '"'):
            raise Refused(f"{text.quote(written[:80])} is not valid JSON. Check its quotes and brackets.") from None
        return written
    return value


def _parsed(written: str) -> _Change:
    found = _CHANGE.fullmatch(written.lstrip())
    if found and (found[1] == "unset") == (found[3] is None):
        key = _value(found[2]) if found[2].startswith("[") else found[2].split(".")
        if all(part and isinstance(part, str) for part in key):
            return _Change(found[1], tuple(key), None if found[3] is None else _value(found[3]))
    raise Refused(
        f"{text.quote(written[:80])} is not a change. Write `set KEY VALUE`, `unset KEY`, or for a list "
        '`add KEY VALUE` or `remove KEY VALUE`. A key is like network.allowedDomains, or ["projects", "a.b"].'
    )


def _is_private(key: tuple[str, ...]) -> bool:
    return not _PRIVATE_KEYS.isdisjoint(key) and key[-2:] != ("env", "MODEL")


def _masked(value: Any, key: tuple[str, ...] = ()) -> Any:
    if isinstance(value, dict):
        return {str(name): _masked(member, (*key, str(name))) for name, member in value.items()}
    if isinstance(value, list):
        return [_masked(member, key) for member in value]
    return HIDDEN if _is_private(key) and not isinstance(value, bool) else value


def without_private(data: dict[str, Any]) -> Any:
    return _masked(data)


def private_values(value: Any, key: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from private_values(member, (*key, str(name)))
    elif isinstance(value, list):
        for member in value:
            yield from private_values(member, key)
    elif _is_private(key):
        yield str(value)


def _outcome(document: Document, change: _Change) -> Any:
    """What the key holds after the change."""
    if change.verb in ("set", "unset"):
        return change.value if change.verb == "set" else documents.REMOVE
    now: Any = document.data
    for part in change.key:
        now = now.get(part, []) if isinstance(now, dict) else now
    name = text.visible(".".join(change.key))
    if not isinstance(now, list):
        raise Refused(f"{name} is not a list. Use `set`.")
    if change.verb == "add":
        return now if change.value in now and not _is_private(change.key) else [*now, change.value]
    if _masked(change.value, change.key) != change.value:  # The answer would confirm a guess.
        raise Refused(f"{name} may hold secrets, so nothing can be picked out of it. Use `set` for the whole.")
    if change.value not in now:
        raise Refused(f"{name} has no such entry. Give the whole of it, as it is written.")
    return [entry for entry in now if entry != change.value]


def _applied(document: Document, changes: Iterable[_Change]) -> Document:
    for change in changes:
        document = documents.parse(document.path, documents.edited(document, change.key, _outcome(document, change)))
    return document


def _lines(data: Any) -> list[str]:
    """Without commas, a new last entry differs in one line."""
    return [line.removesuffix(",") for line in json.dumps(data, indent=2, ensure_ascii=False, default=str).split("\n")]


def amend(path: Path, written: Iterable[str]) -> Amendment:
    changes = [_parsed(change) for change in written]
    old = documents.read(path) or Document(path, "{}\n", {})
    masked = documents.parse(path, json.dumps(_masked(old.data), default=str))
    rows = difflib.unified_diff(_lines(masked.data), _lines(_applied(masked, changes).data), lineterm="")
    difference = "\n".join("  …" if row.startswith("@@") else row for row in list(rows)[3:])
    return Amendment(old, _applied(old, changes), difference)


def _problems(workspace: Workspace, path: Path, document: Document) -> set[str]:
    try:
        settings = settings_with(workspace, {path: document})
        found = [*(problem.message for problem in settings.problems), *settings.broken.values()]
    except SettingsError as error:
        found = [str(error)]
    return {_LINE_NUMBER.sub("", problem) for problem in found}


def check(workspace: Workspace, path: Path, amendment: Amendment) -> None:
    """Refuse what would bring any problem into the settings, even a mere warning."""
    if new := _problems(workspace, path, amendment.new) - _problems(workspace, path, amendment.old):
        raise SettingsError("\n".join(["That would leave the settings wrong:", *sorted(new)]))
