"""`clawmini audit what-if`."""

from pathlib import Path
from typing import Any

import click

from clawmini.core import limits, text
from clawmini.core.what_if_wording import then_and_now
from clawmini_cli.client import Client
from clawmini_cli.commands.audit.client import AuditClient
from clawmini_cli.commands.audit.options import only_chat, since_option, until_option
from clawmini_cli.commands.audit.showing import Json, when
from clawmini_cli.output import json_option, say, show_json
from clawmini_cli.progress import with_progress

_REJECTED_WOULD_RUN = 2
_FILE = click.Path(path_type=Path)


def _draft(client: Client, path: Path | None) -> Json | None:
    from clawmini.config.documents import decode
    from clawmini_cli.local_files import read_named_file

    if path is None:
        return None
    return {"name": str(path), "text": decode(read_named_file(client.workspace, path, limits.MIB))}


def _lines(found: Json) -> str:
    name = f"request {found['request']}" if found["request"] else found["kind"]
    subject = text.shorten(" ".join([text.visible(found["subject"]), *map(text.quote, found["args"] or ())]), 200)
    again = f" ({found['count']:,} times)" if found["count"] > 1 else ""
    change = then_and_now(found["before"], found["answer"], found["after"], found["note"])
    return f"  {when(found['time'])}  {found['event']}  {name}: {subject}{again}\n      {change}"


def _show(findings: Json) -> None:
    if alarming := findings["rejectedButUnasked"]:
        click.secho(f"!! YOU REJECTED THIS, AND IT WOULD NOW GO AHEAD UNASKED ({len(alarming)})", fg="red", bold=True)
        say("\n".join(map(_lines, alarming)) + "\n")
    for name, title in (("different", "Would go differently"), ("unknown", "Cannot be decided from the log")):
        if findings[name]:
            say("\n".join([f"{title} ({len(findings[name])})", *map(_lines, findings[name]), ""]))
    if findings["notListed"]:
        say(f"{findings['notListed']:,} more are not listed. -n 0 lists all.")
    if findings["unreadable"]:
        say(f"{text.count(findings['unreadable'], 'event')} could not be read. `clawmini audit verify` says more.")
    judged = " and ".join(text.count(count, kind) for kind, count in findings["judged"].items())
    same = "" if alarming or findings["different"] or findings["unknown"] else " Nothing would go differently."
    say(f"Decided {judged} again.{same}" if judged else "There is nothing in that part of the log for these rules.")


@click.command("what-if")
@click.option("--policies", type=_FILE, metavar="FILE", help="Try this in place of policies.json.")
@click.option("--sandbox", type=_FILE, metavar="FILE", help="Try this in place of sandbox.json.")
@click.option("--permissions", type=_FILE, metavar="FILE", help="Try this in place of permissions.json.")
@click.option("--integrations", type=_FILE, metavar="FILE", help="Try this in place of integrations.json.")
@only_chat
@since_option
@until_option
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    default=1000,
    metavar="N",
    help="The most to list in each section. By default 1,000, and 0 is all.",
)
@click.option("--check", is_flag=True, help="Exit 2 if something that you rejected would go ahead unasked.")
@json_option
def what_if(check: bool, as_json: bool, **choices: Any) -> int:
    """Decide the past again under other rules, and list what would go differently.

    Nothing is run or changed.
    """
    files = {name: choices.pop(name) for name in ("policies", "sandbox", "permissions", "integrations")}
    if not any(files.values()):
        raise click.UsageError(
            "Name the rules to try, with --policies, --sandbox, --permissions or --integrations FILE."
        )
    client = AuditClient()
    question = {name: _draft(client, path) for name, path in files.items()} | choices
    findings = with_progress(client, "Deciding again", "/api/audit/what-if", question)
    if as_json:
        show_json(findings)
    else:
        _show(findings)
    return _REJECTED_WOULD_RUN if check and findings["rejectedButUnasked"] else 0
