"""A CLI's settings in the agent's private home, which the agent can write too."""

import contextlib
import json
from collections.abc import Collection
from typing import Any

from clawmini.config import jsonc
from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.sandbox.files import Confined


def put(home: Confined, path: str, content: str) -> None:
    """Write a file that is all ours."""
    with contextlib.suppress(Refused):
        if home.read(path, limits.MIB) == content.encode():
            return
    home.write(path, content.encode(), 0o600)


def _object_in(home: Confined, path: str) -> dict[str, Any]:
    try:
        found = jsonc.parse(home.read(path, limits.MIB).decode().strip() or "{}")[0]
    except NotFound:
        found = {}
    except (Refused, ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise Refused(f"{home.base / path} is not a plain file with a JSON object. Correct it, or remove it.")
    return found


def merge(home: Confined, path: str, ours: dict[str, Any]) -> None:
    """Set our keys in a JSON file, and keep all others."""
    theirs = _object_in(home, path)
    if (merged := _laid_over(theirs, ours)) != theirs:
        home.write(path, json.dumps(merged, indent=2).encode() + b"\n", 0o600)


def sections(home: Confined, path: str, names: Collection[str]) -> dict[str, Any]:
    """Only these keys of a JSON file."""
    return {name: value for name, value in _object_in(home, path).items() if name in names}


def set_aside(home: Confined, path: str) -> None:
    if home.exists(path):
        home.write(f"{path}.ignored", home.read(path, limits.MIB), 0o600)
        home.remove(path)
    if home.exists(path):
        raise Refused(f"{home.base / path} could switch off the guard's hook, and cannot be moved. Remove it.")


def _laid_over(lower: Any, upper: Any) -> Any:
    if isinstance(lower, dict) and isinstance(upper, dict):
        return {**lower, **{key: _laid_over(lower.get(key), value) for key, value in upper.items()}}
    return upper
