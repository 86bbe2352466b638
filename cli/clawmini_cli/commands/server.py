"""`clawmini up`, `down` and `serve`."""

import os
import sys

import click

from clawmini.config.workspace import Workspace, find_workspace
from clawmini.core import roles
from clawmini.store.locks import try_lock
from clawmini_cli import daemon
from clawmini_cli.client import Client
from clawmini_cli.output import say, show_list, warn

_WITHOUT_SANDBOX = "To go without a sandbox instead, run `clawmini environments enable none`."


@click.command()
@click.option("--dry-run", is_flag=True, help="Only print what would be done to files.")
def up(dry_run: bool) -> int:
    """Start clawmini in the background.

    It first refreshes built-in policies, exported clients and template files.
    """
    client = Client()
    if dry_run or client.is_running():
        from clawmini.service.admin import setup

        steps = setup.refresh(client.workspace, dry_run=dry_run)
        if dry_run:
            show_list(steps, False, lambda step: f"{step.action:<7}{step.path}", "There is nothing to do.")
            return 0
    try:
        say("clawmini is running." if daemon.start(client) else "clawmini is running already.")
    except daemon.StartFailed as failure:
        question = "Go without a sandbox? Agents would have all of your rights."
        if not (failure.lacks_sandbox and sys.stdin.isatty() and click.confirm(question, err=True)):
            return 1
        from clawmini.service.admin.environment_admin import go_without_sandbox

        go_without_sandbox(client.workspace)
        daemon.start(client)
        say("clawmini is running.")
    return 0


@click.command()
def down() -> None:
    """Stop clawmini and its private Redis, and wait for them."""
    say("clawmini has stopped." if daemon.stop(find_workspace()) else "clawmini is not running.")


def _leave_the_starter(workspace: Workspace) -> None:
    """Say that all is ready, and send what Python itself may still print to a file."""
    print(daemon.READY, file=sys.stderr, flush=True)
    os.dup2(os.open(workspace.logs / "supervisor.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)


@click.command()
@click.option("-d", "--detach", is_flag=True, help="Run in the background.")
@click.option("--only", metavar="A,B", help=f"Run just these roles: {', '.join(roles.ALL_ROLES)}.")
@click.option("--exclude", metavar="A,B", help="Run all but these roles.")
@click.option("--detached", is_flag=True, hidden=True)
def serve(detach: bool, only: str | None, exclude: str | None, detached: bool) -> int:
    """Run the server's roles in this process. With --only, any role can run apart, and more than once."""
    workspace = find_workspace().require()
    chosen = roles.choose(only, exclude)
    is_plain = only is None and exclude is None
    if detach:
        pid = daemon.detach(workspace, [] if is_plain else ["--only", ",".join(chosen)])
        say(f"clawmini is running, as process {pid}.")
        return 0
    if is_plain and try_lock(daemon.serve_lock(workspace)) is None:
        if detached:  # Its starter decides whether that is an error.
            return daemon.RUNNING_ALREADY_CODE
        raise daemon.RunningAlready

    from clawmini_workers import lean

    lean.import_libraries()
    from clawmini.sandbox.bubblewrap import SandboxUnavailable
    from clawmini_workers import server

    try:
        server.serve(
            workspace, chosen, warn, lambda: _leave_the_starter(workspace) if detached else None, echo=not detached
        )
    except SandboxUnavailable as error:
        warn(f"Error: {error}\n{_WITHOUT_SANDBOX}")
        return daemon.NO_SANDBOX_CODE if detached else 1
    return 0
