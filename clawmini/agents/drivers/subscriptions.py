"""What is left of a subscription, from wherever each CLI lets that be seen. The agent can write there too."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.events import Window
from clawmini.sandbox.files import Confined

_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
_LATEST_SECONDS = 2**33
_BY_MINUTES = {300: "five_hour", 10080: "seven_day"}
_OF_COPILOT = re.compile(r"x-(?:quota-snapshot|usage-ratelimit)-(\w+)")
_END_OF_A_SESSION = 256 * limits.KIB
_MISSHAPEN = (Refused, OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_NOTES = ".clawmini-subscription.json"

NOTING_IN_JAVASCRIPT = f"""import {{ writeFileSync }} from "node:fs";

const OF_A_SUBSCRIPTION = /^x-(quota-snapshot|usage-ratelimit|codex-(primary|secondary))-/i;

const note = (headers) => {{
  const wanted = headers.filter(([name]) => OF_A_SUBSCRIPTION.test(name));
  try {{
    if (wanted.length) writeFileSync(`${{process.env.HOME}}/{_NOTES}`, JSON.stringify(Object.fromEntries(wanted)));
  }} catch {{}}
}};
"""


def _number(value: object) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(value, int | float | str) and 0 <= float(value) < _LATEST_SECONDS:
            return float(value)
    return None


def _window(name: object, used: float | None, resets_at: object) -> Iterator[Window]:
    """`resets_at` is in seconds."""
    if isinstance(name, str) and _NAME.fullmatch(name):
        reset = _number(resets_at)
        yield Window(
            name, None if used is None else round(min(max(used, 0), 1), 4), int(reset * 1000) if reset else None
        )


def of_claude(info: dict[str, Any]) -> Iterator[Window]:
    """Older versions name only the window that is nearest to its end, and give no figure while that is far off."""
    used = 1 if info.get("status") == "rejected" else _number(info.get("utilization"))
    yield from _window(info.get("rateLimitType"), used, info.get("resetsAt"))
    for name, window in (info.get("unifiedWindows") or {}).items():
        yield from _window(name, _number(window.get("utilization")), window.get("resetsAt"))


def _of_chatgpt(rank: str, minutes: object, percent: object, resets_at: object) -> Iterator[Window]:
    if (used := _number(percent)) is not None and (used or _number(minutes)):  # A plan without it sends zeros.
        yield from _window(_BY_MINUTES.get(int(_number(minutes) or 0), rank), used / 100, resets_at)


def _end_of_session(home: Confined, session: str) -> bytes:
    """Codex files a session under the local date on which it began, and its id starts with that instant."""
    began = datetime.fromtimestamp(int(session.replace("-", "")[:12], 16) / 1000, UTC)
    for days in (0, -1, 1):
        with (
            contextlib.suppress(Refused),
            home.folder(f".codex/sessions/{began + timedelta(days=days):%Y/%m/%d}") as folder,
        ):
            for name in os.listdir(folder):
                if name.endswith(f"{session}.jsonl"):
                    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                        if stat.S_ISREG((found := os.fstat(file.fileno())).st_mode):
                            file.seek(max(0, found.st_size - _END_OF_A_SESSION))
                            return file.read(_END_OF_A_SESSION)
    return b""


def of_codex(home: Confined, session: str) -> list[Window]:
    """`codex exec` prints none of it, but keeps it in the session's file. What an earlier turn left there is stale."""
    with contextlib.suppress(*_MISSHAPEN):
        for line in reversed(_end_of_session(home, session).splitlines()):
            payload = json.loads(line).get("payload") or {}
            if payload.get("type") == "task_started":
                break
            if payload.get("type") == "token_count" and (reported := payload.get("rate_limits")):
                return [
                    window
                    for rank in ("primary", "secondary")
                    if (it := reported.get(rank))
                    for window in _of_chatgpt(rank, it.get("window_minutes"), it["used_percent"], it.get("resets_at"))
                ]
    return []


def _of_headers(headers: dict[str, str]) -> Iterator[Window]:
    for rank in ("primary", "secondary"):
        keys = ("window-minutes", "used-percent", "reset-at")
        yield from _of_chatgpt(rank, *(headers.get(f"x-codex-{rank}-{key}") for key in keys))
    for header, value in headers.items():
        if found := _OF_COPILOT.fullmatch(header):
            fields, reset = dict(parse_qsl(value)), None
            with contextlib.suppress(KeyError, ValueError):
                reset = datetime.fromisoformat(fields["rst"]).timestamp()
            if fields.get("ent") != "-1" and (percent := _number(fields.get("rem"))) is not None:  # -1 is no limit.
                yield from _window(found[1], 1 - percent / 100, reset)


def noted(home: Confined) -> list[Window]:
    """From the response's headers that `NOTING_IN_JAVASCRIPT` has kept. Each note is read once."""
    try:
        headers = json.loads(home.read(_NOTES, 16 * limits.KIB))
        return list(_of_headers({name.lower(): value for name, value in headers.items()}))
    except _MISSHAPEN:
        return []
    finally:
        home.remove(_NOTES)
