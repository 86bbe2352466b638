"""Events, actors and times, as the audit commands print them."""

from typing import Any

from clawmini.core import text

Json = dict[str, Any]

_OUR_OWN_DOORS = ("worker", "agent-api", "proxy")


def when(local_time: str) -> str:
    return local_time[:19].replace("T", " ")


def with_zone(local_time: str) -> str:
    offset = local_time[23:]
    return f"{when(local_time)} UTC{'' if offset == '+00:00' else offset}"


def who(actor: Json) -> str:
    """The user by their door, an agent by its name, and the system by its part."""
    if actor["kind"] == "agent" and actor.get("id"):
        return text.visible(f"agent:{actor['id']}")
    return text.visible(actor["kind"] if actor["door"] in _OUR_OWN_DOORS else f"{actor['kind']}:{actor['door']}")


def event_line(event: Json) -> str:
    if "type" not in event:
        return f"{'':<19}  {event['id']:<16}  DAMAGED: {event['problem']}"
    return f"{when(event['localTime'])}  {text.visible(event['id']):<16}  {who(event['actor']):<12}  {event['summary']}"


def quoted(words: str, indent: int) -> list[str]:
    """Behind a bar, so that no line of someone else's text can pass for one of ours."""
    return [f"{'':<{indent}}│ {line}".rstrip() for line in text.harmless(words).split("\n")] if words else []
