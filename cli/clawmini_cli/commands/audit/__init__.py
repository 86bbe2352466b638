"""`clawmini audit`."""

import click

from clawmini_cli.commands.audit import archive, bundles, explaining, integrity, moments, replaying, timeline, trying


@click.group()
def audit() -> None:
    """Read the event log, try other rules on it, prove it, and recover from damage."""


audit.add_command(timeline.log)
audit.add_command(explaining.explain)
audit.add_command(moments.state)
audit.add_command(replaying.replay)
audit.add_command(trying.what_if)

audit.add_command(bundles.export)
audit.add_command(bundles.key)

audit.add_command(archive.archive)
audit.add_command(archive.erase)

audit.add_command(integrity.verify)
audit.add_command(integrity.rebuild)
audit.add_command(integrity.accept_loss)
audit.add_command(integrity.blob)
