"""What a check has found."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct, frozen=True):
    """`id` names the check and never changes. A fault stops some work, and a warning does not."""

    id: str
    level: Literal["ok", "warning", "fault"]
    message: str
    fix: str | None = None
    agent: str | None = None


def ok(check: str, message: str, agent: str | None = None) -> Finding:
    return Finding(check, "ok", message, None, agent)


def warning(check: str, message: str, fix: str, agent: str | None = None) -> Finding:
    return Finding(check, "warning", message, fix, agent)


def fault(check: str, message: str, fix: str, agent: str | None = None) -> Finding:
    return Finding(check, "fault", message, fix, agent)


def cause_and_fix(refusal: object, otherwise: str) -> tuple[str, str]:
    """A refusal of ours gives its cause in the first sentence, and the fix after it."""
    cause, _, fix = str(refusal).partition(". ")
    return (f"{cause}.", fix) if fix and "\n" not in cause else (str(refusal), otherwise)
