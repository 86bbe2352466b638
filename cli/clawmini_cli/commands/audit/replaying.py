"""`clawmini audit replay`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from clawmini_cli import completions
from clawmini_cli.client import route
from clawmini_cli.commands.audit import bundles, options
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.showing import Json, event_line, quoted
from clawmini_cli.output import say, show_json

_INDENT = 21
_PROMPT = "-- Enter: next, a: all the rest, q: quit --"


def _state(state: Json) -> str:
    parts = [f"{name} {', '.join(map(str, state[name]))}" for name in ("running", "queued") if state[name]]
    parts += [f"request {name} {status}" for name, status in state["requests"].items()]
    return "; ".join(parts) or "idle"


def _ask() -> str:
    click.echo(_PROMPT, nl=False, err=True)
    try:
        return click.getchar()[:1].lower()
    except EOFError:
        return "q"
    finally:
        click.echo(f"\r{'':<{len(_PROMPT)}}\r", nl=False, err=True)


def _play(steps: Iterable[Json], *, pauses: bool, as_json: bool) -> None:
    """It pauses after what somebody said, asked or answered, and not after the bookkeeping between."""
    state, is_due, is_empty = "idle", False, True
    for step in steps:
        if pauses and is_due:
            if (pressed := _ask()) == "q":
                return
            pauses = pressed != "a"
        is_due, is_empty = bool(step.get("text")) or "request" in step.get("event", ()), False
        if as_json:
            show_json(step, one_line=True)
            continue
        say(event_line(step if "problem" in step else {**step, "summary": step["headline"]}))
        for line in quoted(step.get("text", ""), _INDENT):
            say(line)
        if "state" in step and state != (state := _state(step["state"])):
            say(f"{'':<{_INDENT}}now: {state}")
    if is_empty and not as_json:
        say("There are no events to play.")


@click.command()
@completions.chat_option
@options.since_option
@options.until_option
@options.bundle_option
@options.public_key_option
@click.option("--step/--no-step", default=None, help="Wait for a key after each step, as in a terminal, or do not.")
@options.json_lines_option
def replay(
    chat: str | None,
    since: str | None,
    until: str | None,
    bundle: Path | None,
    public_key: str | None,
    step: bool | None,
    as_json: bool,
) -> None:
    """Play a chat back step by step, from the log or from a bundle. Nothing is run."""
    if step and not sys.stdin.isatty():
        raise click.UsageError("--step needs a terminal to read keys from. Leave it out to print every step.")
    if public_key and not bundle:
        raise click.UsageError("--public-key is for a bundle. Name that with --bundle.")
    pauses = sys.stdin.isatty() and sys.stdout.isatty() and not as_json if step is None else step
    if bundle:
        steps = bundles.steps(bundle, public_key, chat, since, until)
    else:
        steps = AuditClient().lines("GET", route("/api/audit/replay", chat=chat, since=since, until=until))
    _play(steps, pauses=pauses, as_json=as_json)
