"""`clawmini audit verify`, `rebuild`, `accept-loss` and `blob`."""

import shutil
import sys
from pathlib import Path
from typing import Any

import click

from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli.client import route
from clawmini_cli.commands.audit import bundles
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.options import bundle_option, only_chat, public_key_option
from clawmini_cli.output import json_option, say, show_json
from clawmini_cli.progress import with_progress

_FINDINGS_SHOWN = 20


def show_findings(findings: list[dict[str, Any]]) -> None:
    for finding in findings[:_FINDINGS_SHOWN]:
        say(f"- {finding['text']}")
    if len(findings) > _FINDINGS_SHOWN:
        say(f"… and {len(findings) - _FINDINGS_SHOWN:,} more, which --json lists.")


@click.command()
@bundle_option
@public_key_option
@json_option
def verify(bundle: Path | None, public_key: str | None, as_json: bool) -> int:
    """Check every seal, the order, the stored files and the checkpoints. Exits 1 and names the first bad event.

    With --bundle and --public-key, check a bundle instead.
    """
    if bundle:
        return bundles.verify(bundle, public_key, as_json)
    if public_key:
        raise click.UsageError("--public-key is for a bundle. Name that with --bundle.")
    verdict = with_progress(AuditClient(), "Verifying", "/api/audit/verify")
    if as_json:
        show_json(verdict)
    elif verdict["ok"]:
        losses = ", but for the losses that you accepted" if verdict["acceptedLosses"] else ""
        counts = f"{text.count(verdict['events'], 'event')} in {text.count(verdict['streams'], 'stream')}"
        say(f"The log is intact{losses}: {counts}.")
    else:
        say(f"The log is damaged. The first bad event is {verdict['findings'][0]['event']}.")
        show_findings(verdict["findings"])
        say("Nothing runs in these streams until you put the data back or run `clawmini audit accept-loss`.")
    return int(not verdict["ok"])


@click.command()
@json_option
def rebuild(as_json: bool) -> None:
    """Drop the views and build them again from the log. Nothing is run."""
    result = with_progress(AuditClient(), "Rebuilding", "/api/audit/rebuild")
    if as_json:
        show_json(result)
    else:
        say(f"Rebuilt the views from {text.count(result['events'], 'event')}.")


@click.command("accept-loss")
@only_chat
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even in a terminal.")
@json_option
def accept_loss(chat: str | None, yes: bool, as_json: bool) -> None:
    """Go on without the events that are missing or changed. That is logged, and cancels open requests there."""
    client = AuditClient()
    if (
        not yes
        and sys.stdin.isatty()
        and not (verdict := with_progress(client, "Verifying", "/api/audit/verify"))["ok"]
    ):
        show_findings([found for found in verdict["findings"] if chat is None or found["stream"] == f"chat:{chat}"])
        if not click.confirm("Go on without these events, and cancel the open requests of their chats?"):
            raise Refused("Nothing was changed.")
    result = with_progress(client, "Checking", route("/api/audit/accept-loss", chat=chat))
    if as_json:
        show_json(result)
    elif result["accepted"]:
        say("Accepted the loss of:")
        show_findings(result["accepted"])
    else:
        say("Nothing is lost, so there is nothing to accept.")


@click.command()
@click.argument("digest")
def blob(digest: str) -> None:
    """Print a stored file: long output, an attachment or a pinned copy."""
    with AuditClient().open("GET", route("/api/blobs/{}", digest)) as answer:
        if sys.stdout.isatty():
            say(answer.read().decode(errors="surrogateescape").removesuffix("\n"))
        else:
            shutil.copyfileobj(answer, sys.stdout.buffer)
