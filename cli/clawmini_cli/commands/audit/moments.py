"""`clawmini audit state`."""

from collections.abc import Iterator

import click

from clawmini.core import text
from clawmini_cli.client import route
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.options import only_chat
from clawmini_cli.commands.audit.showing import Json, event_line, when, with_zone
from clawmini_cli.output import json_option, say, show_json


def _rows(chat: Json) -> Iterator[tuple[str, str]]:
    for label, turns in (("Running", chat["running"]), ("Queued", chat["queued"])):
        for turn in turns:
            place = text.visible(f"turn {turn['id']} of {turn['agent']}, in session {turn['session']}")
            yield label, place + (", being stopped" if turn["stopping"] else "")
            yield from (("", f"{prompt['id']}  {prompt['summary']}") for prompt in turn["prompts"])
    for request in chat["requests"]:
        args = "[erased or lost]" if request["args"] is None else text.command_line(request["args"])
        asked = text.shorten(f"{request['policy']} {args}".rstrip(), 200)
        yield "Request", f"{request['id']} {request['status']}, opened {when(request['openedAt'])}: {asked}"
    for grants in chat["grants"]:
        whose = text.visible(f"{grants['agent']}, in session {grants['session']}")
        if grants["sandboxIsOff"]:
            yield "Grant", f"{whose}, has its sandbox OFF"
        if grants["drivesBrowser"]:
            yield "Grant", f"{whose}, may drive a browser"
        if grants["allowed"]:
            yield "Grant", f"{whose}, may reach {', '.join(grants['allowed'])}"
        if grants["keys"]:
            holder = whose if grants["session"] else f"{grants['agent']}, for a time"
            yield "Grant", f"{holder}, has {text.visible(', '.join(grants['keys']))}"
        if grants["rejected"]:
            yield "Rejected", f"{whose}, may not reach {', '.join(grants['rejected'])}"


@click.command()
@click.option(
    "--at",
    default="now",
    metavar="EVENT_OR_TIME",
    help="Just after this event, or at this time: chat:main/12, 2026-03-01T14:30, yesterday, 2h.",
)
@only_chat
@json_option
def state(at: str, chat: str | None, as_json: bool) -> None:
    """Print the queue, the running turns, the open requests and the grants, as they were at one moment."""
    moment = AuditClient().get(route("/api/audit/state", at=at, chat=chat))
    if as_json:
        show_json(moment)
        return
    if moment["event"] is None:
        say(f"At {with_zone(moment['time'])}, the log had no events yet.")
        return
    say(f"At {with_zone(moment['time'])}, after:\n{event_line(moment['event'])}\n")
    rows = {found["id"]: list(_rows(found)) for found in moment["chats"]}
    for name in filter(rows.get, rows):
        say("\n".join([f"Chat {name}", *(f"  {label:<10}{row}" for label, row in rows[name]), ""]))
    if idle := [name for name in rows if not rows[name]]:
        say(f"Nothing was running, queued, open or granted in: {', '.join(idle)}.")
    elif not rows:
        say("There was no chat yet.")
