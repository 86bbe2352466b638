"""`clawmini audit log`."""

from typing import Any

import click

from clawmini.core import text
from clawmini_cli.client import Client, route
from clawmini_cli.commands.audit.options import only_chat
from clawmini_cli.output import say, show_json

_CONTENT_SHOWN = 80
_LEFT_TO_JSON = ("rules", "worker", "session", "expiresAt", "before", "after", "digest")


def _gist(content: dict[str, Any]) -> str:
    if "place" in content:
        return text.command_line([content["command"], *content["policyArgs"], *content["args"]])
    if "method" in content:
        return text.visible(f"{content['method']} {content['path']}")
    said = (content.get(name) for name in ("text", "error", "reply", "name"))
    return text.visible(next(filter(None, said), content.get("stdout", {}).get("text", ""))[: 2 * _CONTENT_SHOWN])


def _event_line(event: dict[str, Any]) -> str:
    if "type" not in event:
        return f"{'':<24} {event['id']:<18} DAMAGED: {event['problem']}"
    fields = " ".join(f"{name}={value}" for name, value in event["event"].items() if name not in _LEFT_TO_JSON)
    gist = text.shorten(_gist(event.get("content") or {}), _CONTENT_SHOWN) or event.get("problem")
    line = f"{event['time']} {event['id']:<18} {event['actor']['kind']:<6} {event['type']} {fields}".rstrip()
    return f"{line} | {gist}" if gist else line


@click.command()
@only_chat
@click.option("-n", "--lines", type=click.IntRange(0, 10**8), default=0, help="Only the last so many events.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on each line.")
def log(chat: str | None, lines: int, as_json: bool) -> None:
    """Print the events, oldest first."""
    is_empty = True
    for event in Client().lines("GET", route("/api/audit/log", chat=chat, limit=lines)):
        is_empty = False
        if as_json:
            show_json(event, one_line=True)
        else:
            say(_event_line(event))
    if is_empty and not as_json:
        say("There are no events yet.")
