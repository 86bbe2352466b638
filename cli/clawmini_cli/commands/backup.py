"""`clawmini backup` and `clawmini restore`. They open the log themselves, so they need no server."""

import os
import re
import signal
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from clawmini.config.workspace import WORKSPACE_VARIABLE, find_workspace
from clawmini.core import limits, text
from clawmini.core.errors import Refused
from clawmini.service.backups.places import PASSPHRASE_VARIABLE
from clawmini_cli.output import json_option, say, show_json, warn
from clawmini_cli.progress import progress_bar

if TYPE_CHECKING:
    from clawmini.service.backups.restoring import Checked

Outcome = TypeVar("Outcome")

_REMARKS_SHOWN = 10
_NICENESS = 10

_path = click.Path(path_type=Path, readable=False)
_passphrase_file = click.option(
    "--passphrase-file", type=_path, metavar="FILE", help="Take the passphrase from this file's first line."
)
_exclude = click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Leave out agents' files with this name or path. Repeatable."
)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _run(work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """Each of these signals ends it at once, and through the blocks that remove what is half written."""
    import asyncio

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    return asyncio.run(work)


def _show_json(value: object) -> None:
    import msgspec

    show_json(msgspec.to_builtins(value))


def _given_passphrase(file: Path | None) -> str | None:
    from clawmini.config.documents import decode

    if file:
        with _absolute(file).open("rb") as source:
            given: str | None = decode(source.read(64 * limits.KIB)).partition("\n")[0]
    else:
        given = os.environ.get(PASSPHRASE_VARIABLE)
    if given == "":
        place = f"The first line of {file}" if file else PASSPHRASE_VARIABLE
        raise Refused(f"{place} is empty. Put the passphrase there.")
    return given


def _passphrase(file: Path | None, *, is_new: bool) -> str:
    if given := _given_passphrase(file):
        return given
    if not sys.stdin.isatty():
        raise Refused(f"This needs a passphrase. Give --passphrase-file FILE, or set {PASSPHRASE_VARIABLE}.")
    return str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=is_new, err=True))


def _passphrase_of(backup: Path, file: Path | None) -> str | None:
    """Anybody can make a plain backup, so that must not pass for one that the passphrase vouches for."""
    from clawmini.service.backups.restoring import needs_passphrase

    if needs_passphrase(backup):
        return _passphrase(file, is_new=False)
    if file or os.environ.get(PASSPHRASE_VARIABLE):
        warn("Warning: this backup is not encrypted, so the passphrase proves nothing about it.")
    return None


@click.group(invoke_without_command=True, no_args_is_help=True)
@click.option("-o", "--out", type=_path, metavar="FILE", help="The file to write.")
@click.option("--encrypt", is_flag=True, help=f"Ask for a passphrase. Scripts can set {PASSPHRASE_VARIABLE}.")
@_passphrase_file
@_exclude
@json_option
@click.option("--in-background", is_flag=True, hidden=True)
@click.pass_context
def backup(
    ctx: click.Context,
    out: Path | None,
    encrypt: bool,
    passphrase_file: Path | None,
    exclude: tuple[str, ...],
    as_json: bool,
    in_background: bool,
) -> None:
    """Write the log, keys, settings and agents' files to one file, whether or not clawmini is running."""
    if ctx.invoked_subcommand:
        if out or encrypt or passphrase_file or exclude or as_json:
            raise Refused(f"Put the options after `{ctx.invoked_subcommand}`.")
        return None
    if out is None or str(out) == "-":
        raise Refused("Name the file to write: `clawmini backup --out FILE`.")
    if in_background:
        os.nice(_NICENESS)
    from clawmini.service.backups.making import check_target, make_backup

    workspace, out = find_workspace().require(), _absolute(out)
    check_target(workspace, out)
    passphrase = _passphrase(passphrase_file, is_new=True) if encrypt else _given_passphrase(passphrase_file)
    with progress_bar("Backing up") as progress:
        made = _run(make_backup(workspace, out, passphrase, exclude, warn, progress))
    if as_json:
        return _show_json(made)
    for remark in made.remarks[:_REMARKS_SHOWN]:
        warn(f"Warning: {text.quote(remark.path)} is not kept as it is: {text.visible(remark.reason)}.")
    if made.incomplete > _REMARKS_SHOWN:
        warn(f"… and {made.incomplete - _REMARKS_SHOWN:,} more. --json names the first {len(made.remarks):,}.")
    counts = f"{text.count(made.events, 'event')} and {text.count(made.files, 'file')}"
    say(f"Wrote and checked {made.file}: {counts}, {text.size(made.bytes)}.")
    if made.encrypted:
        return say("It is encrypted, and cannot be restored without the passphrase.")
    return say("It holds your keys and secrets, and is not encrypted. Keep it private, or use --encrypt.")


def _described(checked: "Checked") -> str:
    counts = f"{text.count(checked.events, 'event')} and {text.count(checked.files, 'file')}"
    return f"{counts}, made on {checked.created_at[:16].replace('T', ' at ')} UTC in {checked.made_in}"


@backup.command()
@click.argument("file", type=_path)
@_passphrase_file
@json_option
def verify(file: Path, passphrase_file: Path | None, as_json: bool) -> None:
    """Check every byte of a backup and every seal of its log. This needs no workspace and no Redis."""
    from clawmini.service.backups.restoring import verify_backup

    passphrase = _passphrase_of(file, passphrase_file)
    with progress_bar("Verifying") as progress:
        checked = _run(verify_backup(file, passphrase, progress))
    if as_json:
        _show_json(checked)
    else:
        say(f"The backup is sound: {_described(checked)}.")


@backup.command()
@click.option("--to", type=_path, metavar="DIR", help="Where the backups go.")
@click.option("--keep", type=click.IntRange(1, 10_000), metavar="N", help="How many to keep. By default 7.")
@click.option("--at", metavar="HH:MM", help="The time of day, in your zone. By default 03:00.")
@_passphrase_file
@_exclude
@click.option("--off", is_flag=True, help="End the schedule. Existing backups stay.")
@json_option
def schedule(
    to: Path | None,
    keep: int | None,
    at: str | None,
    passphrase_file: Path | None,
    exclude: tuple[str, ...],
    off: bool,
    as_json: bool,
) -> None:
    """Make a verified backup every night. Options change what they name; with none, show how it stands."""
    from msgspec.structs import replace

    from clawmini.config.schema import TIME_OF_DAY, Backup
    from clawmini.config.source import SettingsSource
    from clawmini.service.backups import scheduling

    workspace = find_workspace().require()
    paths = {"to": to, "passphrase_file": passphrase_file}
    given = {"keep": keep, "at": at, "exclude": list(exclude) or None}
    given |= {name: str(_absolute(path)) for name, path in paths.items() if path}
    if changes := {name: value for name, value in given.items() if value is not None}:
        plan = SettingsSource(workspace).current().file.backup
        if off or not (to or plan):
            raise Refused("Write it like `clawmini backup schedule --to DIR --keep 7`, or give --off alone.")
        if at is not None and not re.fullmatch(TIME_OF_DAY, at):
            raise Refused(f"{at[:40]!r} is not a time of day. Write it like 03:00.")
        if passphrase_file:
            _given_passphrase(passphrase_file)
        scheduling.schedule(workspace, replace(plan or Backup(""), **changes))
    elif off:
        scheduling.unschedule(workspace)
    found = _run(scheduling.scheduled(workspace, warn))
    if as_json:
        return _show_json(found)
    if (plan := found.schedule) is None:
        return say("No backups are scheduled. `clawmini backup schedule --to DIR --keep 7` starts them.")
    kind = "An encrypted" if plan.passphrase_file else "An unencrypted"
    say(f"{kind} backup goes to {plan.to} every day at {plan.at}. The newest {plan.keep:,} are kept.")
    if changes:
        return say("The first is made now, or as soon as clawmini runs. `clawmini backup schedule` shows how it went.")
    return say("\n".join([*(found.files or ["There is none yet."]), *filter(None, [found.overdue])]))


@click.command()
@click.argument("file", type=_path)
@click.argument("directory", type=_path, required=False)
@_passphrase_file
@json_option
def restore(file: Path, directory: Path | None, passphrase_file: Path | None, as_json: bool) -> None:
    """Fill an empty or new DIRECTORY, by default this one, from a backup. What was under way then is not run."""
    from clawmini.service.backups.restoring import check_empty, restore_backup

    root = _absolute(directory or Path(os.environ.get(WORKSPACE_VARIABLE) or ".")).resolve()
    check_empty(root, file)
    passphrase = _passphrase_of(file, passphrase_file)
    with progress_bar("Restoring") as progress:
        restored = _run(restore_backup(file, root, passphrase, warn, progress))
    if as_json:
        return _show_json(restored)
    say(f"Restored {_described(restored)}.")
    closed = restored.closed
    found = {"turn": closed.turns, "request": closed.requests, "overdue job": closed.jobs}
    if listed := ", ".join(text.count(number, noun) for noun, number in found.items() if number):
        say(f"Closed without running, since they may have been done: {listed}.")
    if closed.pending:
        say(f"Still waiting for your answer: {text.count(closed.pending, 'request')}. Check that none has run since.")
    return say(f"Run `clawmini up` in {restored.workspace}. Stop the original first, or both will answer and run jobs.")
