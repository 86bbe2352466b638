"""A subagent, as the user API gives it, in words. The chat command and the terminal say the same."""

from typing import Any

from clawmini.core import text

_UUID_LENGTH = 36
_ENOUGH_OF_A_UUID = 8


def short_id(subagent_id: str) -> str:
    is_uuid = len(subagent_id) == _UUID_LENGTH and subagent_id.count("-") == 4
    return subagent_id[:_ENOUGH_OF_A_UUID] if is_uuid else subagent_id


def _progress(subagent: dict[str, Any]) -> str:
    minutes, seconds = divmod(int(subagent["elapsedSeconds"]), 60)
    parts = [subagent["phase"], f"{minutes} min {seconds} s" if minutes else f"{seconds} s"]
    parts += [text.count(subagent["turns"], "turn")] if subagent["turns"] > 1 else []
    parts += [text.count(subagent["toolCalls"], "tool call")] if subagent["toolCalls"] else []
    usage = subagent["usage"]
    if usage["inputTokens"] or usage["outputTokens"]:
        parts.append(f"{usage['inputTokens']:,} tokens in, {usage['outputTokens']:,} out")
    if usage["cost"]:
        parts.append(f"${usage['cost']:.2f}" if usage["cost"] >= 0.01 else "under $0.01")
    return " · ".join(parts)


def in_short(subagent: dict[str, Any]) -> str:
    return f"{short_id(subagent['id'])} ({subagent.get('profile') or subagent['agentId']}): {_progress(subagent)}"


def in_full(subagent: dict[str, Any], most: int | None = None) -> str:
    """Its own words stand behind a bar, and are cut at `most` characters."""
    fields = {
        "Agent": subagent["agentId"],
        "Profile": subagent.get("profile"),
        "Parent": subagent.get("parentId"),
        "Started": subagent["createdAt"][:19].replace("T", " ") + " UTC",
        "State": _progress(subagent),
    }
    lines = [f"Subagent {subagent['id']}, in the chat {subagent['chatId']}"]
    lines += [f"{label + ':':<9}{value}" for label, value in fields.items() if value]
    for label, key in (("Prompt", "prompt"), ("Failure", "error"), ("Result", "output")):
        if said := text.shorten(subagent[key], most or len(subagent[key])):
            lines += [f"{label}:", *(f"  │ {row}" for row in text.harmless(said).split("\n"))]
    return "\n".join(lines)
