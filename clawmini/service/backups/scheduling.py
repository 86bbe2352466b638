"""Setting, showing and ending the nightly backup. It is a setting, so a running scheduler takes it up by itself."""

import os
from pathlib import Path

import msgspec

from clawmini.config import documents
from clawmini.config.changing import changing
from clawmini.config.schema import Backup
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.service.backups import nightly
from clawmini.service.backups.destination import check_destination
from clawmini.service.backups.making import Say
from clawmini.service.standalone import standalone


class Scheduled(msgspec.Struct, rename="camel"):
    schedule: Backup | None
    files: list[str] = []
    overdue: str | None = None


def schedule(workspace: Workspace, plan: Backup) -> None:
    folder = Path(plan.to)
    for path in filter(None, (plan.to, plan.passphrase_file)):
        check_destination(workspace, Path(path))
    if any(folder.is_relative_to(place) for place in (workspace.state, workspace.staging, workspace.run)):
        raise Refused(f"clawmini itself uses {folder}. Choose a directory outside {workspace.folder}.")
    if folder.exists() and not folder.is_dir():
        raise Refused(f"{folder} is not a directory. Name the directory that the backups are to go into.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Refused(f"{folder} cannot be written. Choose another directory, or change its owner.")
    with changing(workspace, workspace.settings_file):
        documents.edit(workspace.settings_file, {("backup",): msgspec.to_builtins(plan)})


def unschedule(workspace: Workspace) -> None:
    documents.edit(workspace.settings_file, {("backup",): documents.REMOVE})


async def scheduled(workspace: Workspace, say: Say) -> Scheduled:
    if (plan := SettingsSource(workspace).current().file.backup) is None:
        return Scheduled(None)
    async with standalone(workspace, say) as runtime:
        files = nightly.own_files(runtime.redis.prefix, workspace.absolute(plan.to))
        return Scheduled(plan, list(map(str, files)), await nightly.overdue(runtime))
