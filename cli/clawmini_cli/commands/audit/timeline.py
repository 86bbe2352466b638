"""`clawmini audit log`."""

import click

from clawmini.core.errors import Refused
from clawmini_cli.client import route
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.options import json_lines_option, only_chat, since_option, until_option
from clawmini_cli.commands.audit.showing import event_line
from clawmini_cli.output import say, show_json
from clawmini_cli.progress import among_progress, has_the_terminal

_BEFORE_FOLLOWING = 20


@click.command()
@only_chat
@click.option(
    "--kind", multiple=True, metavar="KIND", help="Only kinds whose names begin so, such as TurnEnded or request."
)
@click.option(
    "--actor", multiple=True, metavar="WHO", help="Only by user, agent, system, an id, or a door such as web."
)
@since_option
@until_option
@click.option("--grep", metavar="TEXT", help="Only events that hold this text, in upper or lower case.")
@click.option("-n", "--lines", type=click.IntRange(0, 10**8), metavar="N", help="Only the last N. 0 is all.")
@click.option("-f", "--follow", is_flag=True, help=f"Go on printing, after the last {_BEFORE_FOLLOWING}.")
@json_lines_option
def log(
    kind: tuple[str, ...], actor: tuple[str, ...], lines: int | None, follow: bool, as_json: bool, **others: str | None
) -> None:
    """Print the events, oldest first, in your time zone. --kind and --actor may be repeated."""
    filters = {"kind": ",".join(kind) or None, "actor": ",".join(actor) or None, **others}
    if lines is None and follow and not others["since"]:
        lines = _BEFORE_FOLLOWING
    is_empty = True
    path = route("/api/audit/log", **filters, limit=lines, follow=int(follow), progress=int(has_the_terminal()))
    for event in among_progress("Searching", AuditClient().lines("GET", path)):
        is_empty = False
        if as_json:
            show_json(event, one_line=True)
        else:
            say(event_line(event))
    if follow:
        raise Refused("The server has stopped. Run this again, with --since and the last id that you saw.")
    if is_empty and not as_json:
        say("No event matches." if any(filters.values()) else "There are no events yet.")
