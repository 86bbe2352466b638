"""`clawmini audit explain`."""

from collections.abc import Iterator

import click

from clawmini.core import text
from clawmini_cli import completions
from clawmini_cli.client import route
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.showing import Json, quoted, when, who, with_zone
from clawmini_cli.output import json_option, say, show_json

Section = tuple[str, list[str]]

_INDENT = 12
_LINES_OF_A_TEXT = 20
_UNASKED = {"autoApprove": "the policy has autoApprove", "allowHelp": "the policy allows --help"}


def _event(event: Json | None, *, in_full: bool = False) -> list[str]:
    if event is None:
        return []
    line = f"{when(event['localTime'])}  {event['id']}  {who(event['actor'])}  "
    if not in_full or "problem" in event:
        return [line + event["summary"]]
    rows = quoted(event["text"], 0)
    rest = [f"… {text.count(len(rows) - _LINES_OF_A_TEXT, 'more line')}, which --json has"]
    return [line + event["headline"], *rows[:_LINES_OF_A_TEXT], *(rest if len(rows) > _LINES_OF_A_TEXT else [])]


def _each(events: list[Json], *, in_full: bool = False) -> list[str]:
    return [line for event in events for line in _event(event, in_full=in_full)]


def _policy(request: Json) -> list[str]:
    if request["kind"] == "domain":
        return [f"the network's rules: SHA-256 {request['rules']}"]
    lines = [f"{request['policy']}, among the rules with SHA-256 {request['rules']}"]
    if defined := request["definition"]:
        lines.append(
            f"defined as {text.command_line([defined['command'], *defined['args']])} ({defined['environment']})"
        )
    return lines


def _answer(request: Json) -> list[str]:
    answer = request["answer"]
    if answer is None:
        return ["none yet" if request["status"] == "pending" else "none was given"]
    if request["rule"] in _UNASKED:
        return [f"approved without asking, because {_UNASKED[request['rule']]}"]
    by, lasting = (
        answer["by"],
        {"session": " for the session", "timed": " for a time", "always": " for good"}.get(answer["scope"], ""),
    )
    person = text.visible(f"the {by['kind']}" + (f" {by['id']}" if by.get("id") else "") + f", through {by['door']}")
    return [f"{answer['verdict']}{lasting} by {person}, at {with_zone(answer['time'])}", *_event(answer["typed"])]


def _request(request: Json) -> Iterator[Section]:
    yield "Request", _event(request["opened"])
    yield "Policy", _policy(request)
    yield "Command", [text.command_line(request["command"])] if request["command"] else []
    yield (
        "Files",
        [
            f"{text.quote(file['path'])}, {text.size(file['size'])}, SHA-256 {file['digest']}"
            for file in request["files"]
        ],
    )
    unshown = "nothing, since nobody was asked" if request["rule"] in _UNASKED else "the card cannot be built again"
    yield "Shown", quoted(request["card"] or "", 0) or [unshown]
    yield "Edited to", quoted(request["editedCard"] or "", 0)
    yield "Answer", _answer(request)
    yield "Result", [*_event(request["started"]), *_event(request["result"], in_full=True)] or ["none yet"]
    if told := request["told"]:
        yield "Agent told", _each([*filter(None, (told["queued"], told["started"], told["ended"]))])


def _delivery(delivery: Json) -> str:
    piece = f", piece {delivery['piece'] + 1}" if delivery["piece"] else ""
    place = "".join(f", {name} {text.visible(delivery[name])}" for name in ("channel", "message") if delivery[name])
    outcome = delivery["outcome"].removeprefix("card_")
    what = f"{delivery['what']} {delivery['source']}".rstrip()
    return f"{when(delivery['time'])}  {what}{piece}: {outcome} on {delivery['adapter']}{place}"


def _sections(receipt: Json) -> Iterator[Section]:
    turn, request, event = receipt["turn"], receipt["request"], receipt["event"]
    yield "Event", _event(event, in_full=not request)
    if event and not request and "rules" in event["event"]:
        yield "Rules", [f"SHA-256 {event['event']['rules']}"]
    yield "Earlier", _each(receipt["earlier"])
    if turn:
        yield "Message", _each([message for message in turn["messages"] if message != event], in_full=True)
        yield "Turn", _each([*filter(None, (turn["queued"], turn["started"], request and turn["ended"]))])
    if request:
        yield from _request(request)
    elif turn:
        yield "Requests", _each(turn["requests"])
        yield "Result", _event(turn["ended"], in_full=True) or ["none yet"]
    if receipt["chatId"]:
        own = f"to the transcript of the chat {receipt['chatId']}; who reads it there is not logged"
        yield "Delivered", [own, *map(_delivery, receipt["deliveries"])]
    yield "Missing", receipt["gaps"]


@click.command()
@click.argument("typed_id", metavar="ID", shell_complete=completions.requests)
@json_option
def explain(typed_id: str, as_json: bool) -> None:
    """Print the receipt for a request, or for an event such as chat:main/12: its cause, its answer and its result."""
    receipt = AuditClient().get(route("/api/audit/explain", id=typed_id))
    if as_json:
        show_json(receipt)
        return
    request = receipt["request"]
    say(f"Request {request['id']}: {request['status']}\n" if request else f"Event {receipt['id']}\n")
    for label, lines in _sections(receipt):
        for number, line in enumerate(lines):
            say(f"{'' if number else label:<{_INDENT}}{line}")
