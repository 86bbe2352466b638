import os
import platform
import sys

import click

from bench import (
    adapters,
    agents,
    audit,
    calendars,
    gateway,
    jobs,
    mail,
    measurements,
    network,
    observers,
    permissions,
    rendering,
    terminal,
    turns,
    usage,
    web,
)

ALL = {
    **turns.ALL,
    **measurements.ALL,
    **adapters.ALL,
    "audit": audit.audit,
    "gateway": gateway.tool_call,
    "jobs": jobs.many_jobs,
    "observers": observers.unchanged_repository,
    "mail": mail.large_inbox,
    "calendar": calendars.large_calendar,
    "hook": permissions.hook,
    "prompt": terminal.first_prompt,
    "usage": usage.long_past,
    "web": web.visits,
    "tunnel": network.tunnel,
    "rendered-fetch": rendering.scripted_page,
    "agent-cli": agents.real_cli,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ALL)))
def main(names: tuple[str, ...]) -> None:
    """Run the named measurements, or all, which takes about half an hour. Exits 1 if a target is missed.

    CLAWMINI_BENCH_TURNS and CLAWMINI_BENCH_EVENTS shorten the longest, for a quick look.
    """
    click.echo(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
    missed = False
    for name in names or ALL:
        for row in ALL[name]():
            target = f"{'>=' if row.is_minimum else '<='} {row.target:g}"
            result = f"{row.value:.2f} {row.unit}"
            verdict = "met" if row.is_met else "MISSED"
            click.echo(f"{row.what:<42}{row.figure:<18}{row.baseline:<27}{result:<13}target {target:<9}{verdict}")
            missed |= not row.is_met
    sys.exit(missed)


main(prog_name="scripts/bench")
