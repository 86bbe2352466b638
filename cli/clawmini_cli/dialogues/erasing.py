"""Asking before an erasure, and telling what it did not reach."""

import shlex
import sys
from collections.abc import Callable
from typing import Any

import click

from clawmini.core.errors import Refused
from clawmini_cli.client import Client
from clawmini_cli.output import say, warn
from clawmini_cli.progress import with_progress

_REPEATS_SHOWN = 40

yes_option = click.option("-y", "--yes", is_flag=True, help="Erase without asking.")


def _tell_what_stays(found: dict[str, Any], tell: Callable[[str], None]) -> None:
    if found["unreached"]:
        tell("These copies are out of its reach, so change any password that was in it:")
    for copy in found["unreached"]:
        tell(f"- {copy}")
    if len(repeats := found["repeats"]) > _REPEATS_SHOWN:
        tell(f"{len(repeats):,} other events repeat some of it. `clawmini audit log --grep TEXT` finds them.")
    elif repeats:
        tell(f"Other events repeat some of it. Erase those too: clawmini audit erase {shlex.join(repeats)}")


def erase(client: Client, path: str, body: dict[str, Any], question: str | None) -> Any:
    """The report, without the copies that the user was told of when asked."""
    plan = client.post(path, {**body, "dryRun": True}) if question else {"unreached": []}
    if question:
        if not sys.stdin.isatty():
            raise Refused("An erasure cannot be undone, and there is no terminal to ask in. Add --yes to go ahead.")
        warn("An erasure cannot be undone.")
        _tell_what_stays(plan, warn)
        if not click.confirm(question, err=True):
            raise Refused("Nothing was erased.")
    report = with_progress(client, "Erasing", path, body)
    return {**report, "unreached": [copy for copy in report["unreached"] if copy not in plan["unreached"]]}


def show(done: str, report: dict[str, Any]) -> None:
    say(" ".join([done, *report["closed"]]))
    _tell_what_stays(report, say)
