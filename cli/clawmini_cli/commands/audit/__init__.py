"""`clawmini audit`."""

import click

from clawmini_cli.commands.audit import integrity, timeline


@click.group()
def audit() -> None:
    """Read the event log, prove it, and recover from damage."""


audit.add_command(timeline.log)

audit.add_command(integrity.verify)
audit.add_command(integrity.rebuild)
audit.add_command(integrity.accept_loss)
audit.add_command(integrity.blob)
