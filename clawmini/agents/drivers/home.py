"""A CLI's settings in the agent's private home, which the agent can write too."""

import contextlib
import json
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


def merge(home: Confined, path: str, ours: dict[str, Any]) -> None:
    """Set our keys in a JSON file, and keep all others."""
    try:
        theirs = jsonc.parse(home.read(path, limits.MIB).decode().strip() or "{}")[0]
    except NotFound:
        theirs = {}
    except (Refused, ValueError, RecursionError):
        theirs = None
    if not isinstance(theirs, dict):
        raise Refused(f"{home.base / path} is not a plain file with a JSON object. Correct it, or remove it.")
    if (merged := _laid_over(theirs, ours)) != theirs:
        home.write(path, json.dumps(merged, indent=2).encode() + b"\n", 0o600)


def _laid_over(lower: Any, upper: Any) -> Any:
    if isinstance(lower, dict) and isinstance(upper, dict):
        return {**lower, **{key: _laid_over(lower.get(key), value) for key, value in upper.items()}}
    return upper
