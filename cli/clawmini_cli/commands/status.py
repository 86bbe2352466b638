"""`clawmini status`."""

import os
from typing import Any

import click

from clawmini.core.roles import ALL_ROLES
from clawmini_cli.client import Client, NotRunning
from clawmini_cli.output import json_option, say, show_json


def _show(found: dict[str, Any]) -> None:
    say(f"clawmini {found['version']} is {'healthy' if found['healthy'] else 'running, with problems'}.")
    rows = [("workspace", found["workspace"]), ("socket", found["socket"]), ("redis", found["redisUrl"])]
    for name, role in found["roles"].items():
        places = ", ".join(f"process {process['pid']} on {process['host']}" for process in role["processes"])
        state = found["adapters"][name]["state"] if name in found["adapters"] else "up"
        if name == "web":
            state = found["webUrl"] or "not listening"
        rows.append((name, f"{state}: {places}" if role["processes"] else "DOWN"))
    if found["readers"]:
        lags = ", ".join(f"the {name} is {reader['lag']:,} behind" for name, reader in found["readers"].items())
        rows.append(("events", f"{found['events']:,}; {lags}"))
    for label, value in rows:
        say(f"  {label:<11}{value}")
    for label, findings in (("Problem", found["problems"]), ("Warning", found["warnings"])):
        for finding in findings:
            say(f"{label}: {finding}")


@click.command()
@json_option
@click.option(
    "--role", type=click.Choice(ALL_ROLES), help="Exit 0 if a process on this host has the role, and 1 if not."
)
def status(as_json: bool, role: str | None) -> int:
    """Show the health of each role and the lag of each reader. Exits 1 if clawmini is not running."""
    try:
        found = Client(starts_server=False).get("/api/status")
    except NotRunning:
        if as_json:
            show_json({"running": False, "healthy": False})
        raise
    (show_json if as_json else _show)(found)
    if role is None:
        return 0
    processes = found["roles"].get(role, {}).get("processes", [])
    return int(not any(process["host"] == os.uname().nodename for process in processes))
