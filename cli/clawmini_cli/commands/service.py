"""`clawmini service`."""

import sys

import click

from clawmini.config.workspace import find_workspace
from clawmini.service.admin import systemd
from clawmini.store.presence import Presence
from clawmini_cli.output import say

_name = click.option("--name", default="clawmini", show_default=True, help="The unit's name. Each workspace needs one.")


@click.group()
def service() -> None:
    """Run clawmini as a systemd user service."""


@service.command()
@_name
@click.option("--stdout", "only_print", is_flag=True, help="Print the unit, and write nothing.")
def install(name: str, only_print: bool) -> None:
    """Write a unit that runs this workspace's server, with this shell's PATH and the variables that it needs."""
    workspace = find_workspace().require()
    if only_print:
        sys.stdout.buffer.write(systemd.unit(workspace).encode())
        return
    path, saved = systemd.install(workspace, name)
    say(f"Wrote {path}")
    if saved:
        say(f"Saved {', '.join(saved)} in {systemd.variables_file(workspace)}, which only you can read.")
    say("To start it now and at every boot, whether or not you are logged in, run:\n")
    if Presence(workspace).alive():
        say("    clawmini down")
    say(
        f"    systemctl --user daemon-reload\n    systemctl --user enable --now {path.name}\n    loginctl enable-linger"
    )


@service.command()
@_name
def uninstall(name: str) -> None:
    """Remove the unit, and the variables that were saved for it."""
    path = systemd.uninstall(find_workspace(), name)
    say(f"Removed {path}\nIf it still runs, stop it:\n")
    say(f"    systemctl --user stop {path.name}\n    systemctl --user daemon-reload")
