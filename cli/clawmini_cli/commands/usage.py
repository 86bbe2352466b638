"""`clawmini usage`."""

import click

from clawmini.core import limits
from clawmini.core.usage_wording import GROUPINGS, in_words
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_json


@click.command()
@click.option(
    "-d",
    "--days",
    type=click.IntRange(1, limits.USAGE_DAYS),
    metavar="N",
    help="How many days, with today. By default 7.",
)
@click.option("-a", "--agent", shell_complete=completions.agents, metavar="ID", help="Only this agent's.")
@click.option("--model", metavar="TEXT", help="Only the models with this in their name.")
@click.option("--kind", metavar="KIND", help="Only this kind of turn, such as chat, job or subagent.")
@click.option("--by", type=click.Choice(GROUPINGS), multiple=True, help="Only this table. Repeatable.")
@json_option
def usage(
    days: int | None, agent: str | None, model: str | None, kind: str | None, by: tuple[str, ...], as_json: bool
) -> None:
    """Show tokens and cost, today's budgets, and what is left of subscriptions."""
    report = Client().get(route("/api/usage", days=days, agent=agent, model=model, kind=kind))
    if as_json:
        show_json(report)
    else:
        say(in_words(report, by or GROUPINGS, as_tables=True))
