"""`clawmini audit`."""

import contextlib
import shutil
import sys
from typing import Any

import click

from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli import completions
from clawmini_cli.client import Client, CutOff, route
from clawmini_cli.output import json_option, say, show_json

_FINDINGS_SHOWN = 20
_CONTENT_SHOWN = 80
_LEFT_TO_JSON = ("rules", "worker", "session", "expiresAt", "before", "after", "digest")

_chat = click.option("-c", "--chat", shell_complete=completions.chats, metavar="ID", help="Only this chat.")


@click.group()
def audit() -> None:
    """Read the event log, prove it, and recover from damage."""


def _with_progress(client: Client, label: str, path: str) -> Any:
    with contextlib.ExitStack() as stack:
        bar = None
        for line in client.lines("POST", path):
            if "result" in line:
                return line["result"]
            bar = bar or stack.enter_context(click.progressbar(length=line["total"], label=label, file=sys.stderr))
            bar.update(line["done"] - bar.pos)
    raise CutOff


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


@audit.command()
@_chat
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


def _show_findings(findings: list[dict[str, Any]]) -> None:
    for finding in findings[:_FINDINGS_SHOWN]:
        say(f"- {finding['text']}")
    if len(findings) > _FINDINGS_SHOWN:
        say(f"… and {len(findings) - _FINDINGS_SHOWN:,} more, which --json lists.")


@audit.command()
@json_option
def verify(as_json: bool) -> int:
    """Check every seal, the order, the stored files and the checkpoints. Exits 1 and names the first bad event."""
    verdict = _with_progress(Client(), "Verifying", "/api/audit/verify")
    if as_json:
        show_json(verdict)
    elif verdict["ok"]:
        losses = ", but for the losses that you accepted" if verdict["acceptedLosses"] else ""
        counts = f"{text.count(verdict['events'], 'event')} in {text.count(verdict['streams'], 'stream')}"
        say(f"The log is intact{losses}: {counts}.")
    else:
        say(f"The log is damaged. The first bad event is {verdict['findings'][0]['event']}.")
        _show_findings(verdict["findings"])
        say("Nothing runs in these streams until you restore Redis's data or run `clawmini audit accept-loss`.")
    return int(not verdict["ok"])


@audit.command()
@json_option
def rebuild(as_json: bool) -> None:
    """Drop the views and build them again from the log. Nothing is run."""
    result = _with_progress(Client(), "Rebuilding", "/api/audit/rebuild")
    if as_json:
        show_json(result)
    else:
        say(f"Rebuilt the views from {text.count(result['events'], 'event')}.")


@audit.command("accept-loss")
@_chat
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even in a terminal.")
@json_option
def accept_loss(chat: str | None, yes: bool, as_json: bool) -> None:
    """Go on without the events that are missing or changed. That is logged, and cancels open requests there."""
    client = Client()
    if (
        not yes
        and sys.stdin.isatty()
        and not (verdict := _with_progress(client, "Verifying", "/api/audit/verify"))["ok"]
    ):
        _show_findings([found for found in verdict["findings"] if chat is None or found["stream"] == f"chat:{chat}"])
        if not click.confirm("Go on without these events, and cancel the open requests of their chats?"):
            raise Refused("Nothing was changed.")
    result = _with_progress(client, "Checking", route("/api/audit/accept-loss", chat=chat))
    if as_json:
        show_json(result)
    elif result["accepted"]:
        say("Accepted the loss of:")
        _show_findings(result["accepted"])
    else:
        say("Nothing is lost, so there is nothing to accept.")


@audit.command()
@click.argument("digest")
def blob(digest: str) -> None:
    """Print a stored file: long output, an attachment or a pinned copy."""
    with Client().open("GET", route("/api/blobs/{}", digest)) as answer:
        if sys.stdout.isatty():
            say(answer.read().decode(errors="surrogateescape").removesuffix("\n"))
        else:
            shutil.copyfileobj(answer, sys.stdout.buffer)
