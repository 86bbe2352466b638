"""`clawmini import`."""

from typing import TYPE_CHECKING, Any

import click

from clawmini.config.workspace import find_workspace
from clawmini.core import text
from clawmini_cli.output import json_option, say, show_json, warn
from clawmini_cli.progress import progress_bar

if TYPE_CHECKING:
    from clawmini.service.importing.intake import Counts, Skip

_SKIPS_IN_JSON = 10_000


def _summary(counts: "Counts", dry_run: bool) -> list[str]:
    found = {
        "transcript line": counts.lines,
        "session": counts.sessions,
        "open request": counts.requests,
        "job": counts.jobs,
        "Discord channel": counts.channels,
    }
    listed = ", ".join(text.count(number, noun) for noun, number in found.items() if number)
    chats = f" ({text.count(counts.chats, 'chat')})" if counts.chats else ""
    lines = [f"{'Would import' if dry_run else 'Imported'} {listed}{chats}." if listed else "Nothing new to import."]
    if counts.dropped_timeouts:
        lines.append(f"Left out {text.count(counts.dropped_timeouts, 'old session-timeout job')}.")
    if counts.skipped:
        lines.append(f"Skipped: {counts.skipped:,}, each named above.")
    return [*lines, *counts.notes, "Nothing was changed." if dry_run else "The old files are as they were."]


@click.command("import")
@click.option("--dry-run", is_flag=True, help="Only print what would be imported and skipped.")
@json_option
def import_(dry_run: bool, as_json: bool) -> int:
    """Take over the data of a TypeScript clawmini in this workspace. It runs nothing, and is safe to repeat."""
    import asyncio

    import msgspec

    from clawmini.service.importing.run import run_import

    skips: list[dict[str, Any]] = []

    def on_skip(skip: "Skip") -> None:
        if not as_json:
            say(f"Skipped {skip}")
        elif len(skips) < _SKIPS_IN_JSON:
            skips.append(skip._asdict())

    with progress_bar("Reading" if dry_run else "Importing") as progress:
        work = run_import(find_workspace().require(), dry_run=dry_run, say=warn, on_skip=on_skip, progress=progress)
        counts = asyncio.run(work)
    if as_json:
        show_json({"dryRun": dry_run, **msgspec.to_builtins(counts), "skips": skips})
    else:
        say("\n".join(_summary(counts, dry_run)))
    return int(counts.failed > 0)
