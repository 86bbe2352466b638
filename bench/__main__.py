import os
import platform
import sys
import traceback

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
    "long-history": measurements.long_history,
    "audit": audit.audit,
    "endurance": turns.endurance,
}


def _is_met(name: str) -> bool:
    """A measurement that breaks does not cost the others their run."""
    is_met = True
    try:
        for row in ALL[name]():
            target = f"{'>=' if row.is_minimum else '<='} {row.target:g}"
            result = f"{row.value:.2f} {row.unit}"
            verdict = "met" if row.is_met else "MISSED"
            click.echo(f"{row.what:<42}{row.figure:<18}{row.baseline:<27}{result:<13}target {target:<9}{verdict}")
            is_met &= row.is_met
    except Exception:
        click.echo(f"{traceback.format_exc()}{name} FAILED")
        return False
    return is_met


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ALL)))
def main(names: tuple[str, ...]) -> None:
    """Run the named measurements, or all, which takes up to an hour. The three longest come last.

    It exits 1 if a target is missed or a measurement fails.
    CLAWMINI_BENCH_TURNS and CLAWMINI_BENCH_EVENTS shorten the longest, for a quick look.
    """
    click.echo(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}")
    missed = [name for name in names or ALL if not _is_met(name)]
    sys.exit(bool(missed))


main(prog_name="scripts/bench")
