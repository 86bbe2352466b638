"""`clawmini audit archive` and `erase`."""

import click

from clawmini.core import text
from clawmini_cli.client import route
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.dialogues import erasing
from clawmini_cli.output import json_option, say, show_json
from clawmini_cli.progress import with_progress


@click.command()
@click.option("--all", "everything", is_flag=True, help="Move every event, and not only the old ones.")
@json_option
def archive(everything: bool, as_json: bool) -> None:
    """Move old events from Redis to sealed, compressed files now. That also happens by itself."""
    result = with_progress(AuditClient(), "Archiving", route("/api/audit/archive", all=int(everything)))
    if as_json:
        show_json(result)
        return
    if result["moved"]:
        say(f"Moved {text.count(result['moved'], 'event')} to the archive.")
    else:
        say(
            "No events are old enough to move. --all moves them all." if result["left"] else "There is nothing to move."
        )
    held = f"{text.count(result['archived'], 'event')} in {text.count(result['files'], 'file')}"
    say(f"The archive holds {held}, and Redis {result['left']:,}.")


@click.command()
@click.argument("events", metavar="EVENT...", nargs=-1, required=True)
@erasing.yes_option
@json_option
def erase(events: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Remove the content of events for good, as after a pasted password. An EVENT is an id such as chat:main/12."""
    question = f"Erase the content of {', '.join(events)} for good?"
    report = erasing.erase(AuditClient(), "/api/audit/erase", {"events": events}, None if yes else question)
    if as_json:
        show_json(report)
    else:
        erasing.show(f"Erased the content of {', '.join(report['events'])}.", report)
