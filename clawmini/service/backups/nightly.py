"""The nightly backup. A process of its own makes it, so that no turn waits and the server does not grow."""

import asyncio
import contextlib
import os
import re
import shutil
import sys
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import msgspec
import structlog

from clawmini.config.schema import Backup, WorkspaceFile
from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace
from clawmini.core import limits, text
from clawmini.core.backups import Backups
from clawmini.core.content import Text
from clawmini.core.errors import NotFound, Refused
from clawmini.core.events import BackupEnded, BackupStarted
from clawmini.core.streams import SYSTEM
from clawmini.service import once
from clawmini.service.backups.places import PASSPHRASE_VARIABLE, lock_file, work_folder
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.times import timestamp
from clawmini.store.blobs import digest_of
from clawmini.store.locks import is_locked, try_lock

logger = structlog.get_logger()


class _Made(msgspec.Struct):
    bytes: int
    events: int
    incomplete: int


def digest_of_plan(plan: Backup) -> str:
    return digest_of(msgspec.json.encode(plan))[:16]


def last_slot(settings: WorkspaceFile, plan: Backup, now: int) -> int:
    from clawmini.config import timing

    zone, at = timing.user_zone(settings), time.fromisoformat(plan.at.zfill(5))
    days = (timing.local(now, zone).date() - timedelta(days=back) for back in (0, 1))
    slots = [timing.instant_of(datetime.combine(day, at, zone)) for day in days]
    return slots[0] if slots[0] <= now else slots[1]


def own_files(workspace_id: str, folder: Path) -> list[Path]:
    """Oldest first. The id tells them from another workspace's, and from those that the user made."""
    name = re.compile(rf"clawmini-{workspace_id}-\d{{8}}T\d{{6}}Z\.tar\.gz(\.enc)?")
    return sorted(path for path in folder.glob("clawmini-*") if name.fullmatch(path.name))


def _lock(workspace: Workspace) -> Path:
    return workspace.run / "nightly-backup.lock"


async def _standing(runtime: Runtime, plan: Backup) -> Backups:
    """Changed settings start afresh, and so are tried at once."""
    backups = (await runtime.journal.state(SYSTEM)).backups
    return backups if backups.plan == digest_of_plan(plan) else Backups()


async def overdue(runtime: Runtime) -> str | None:
    """Why the backup that is due has not been made, and what to do."""
    settings, now = runtime.settings.last().file, runtime.clock()
    if settings.backup is None:
        return None
    backups, slot = await _standing(runtime, settings.backup), last_slot(settings, settings.backup, now)
    if backups.made_at >= slot or not backups.tried_at:
        return None
    is_running, patience = is_locked(_lock(runtime.workspace)), limits.BACKUP_LATE_SECONDS * 1000
    if backups.failure:
        cause = "The last attempt failed."
        with contextlib.suppress(NotFound):
            cause = (await runtime.log.content_at(SYSTEM.name, backups.failure, Text)).text
    elif now - (backups.tried_at if is_running else max(slot, backups.tried_at)) < patience:
        return None
    elif is_running:
        cause = "The last attempt is still running. Check the disk that it writes to."
    else:
        cause = "No attempt has finished. Check that the scheduler runs, and see `clawmini logs`."
    last = f"The last good one is of {timestamp(backups.made_at)[:10]}. " if backups.made_at else ""
    return f"The nightly backup is overdue. {last}{cause} It is tried again every hour."


class Nightly:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._resting: tuple[Backup, int] | None = None

    async def run(self) -> None:
        self._discard_abandoned_work()
        while True:
            with contextlib.suppress(Refused):
                await self.look()
            await asyncio.sleep(limits.HEARTBEAT_SECONDS)

    def _discard_abandoned_work(self) -> None:
        """A backup that was killed leaves a copy of the log, which no erasure would reach."""
        workspace = self._runtime.workspace
        if work_folder(workspace).exists() and (lock := try_lock(lock_file(workspace))) is not None:
            shutil.rmtree(work_folder(workspace), ignore_errors=True)
            os.close(lock)

    async def look(self) -> None:
        runtime = self._runtime
        settings, now = runtime.settings.last().file, runtime.clock()
        if (plan := settings.backup) is None or self._resting == (plan, slot := last_slot(settings, plan, now)):
            return
        if (lock := try_lock(_lock(runtime.workspace))) is None:
            return
        try:
            backups = await _standing(runtime, plan)
            if backups.made_at >= slot:
                self._resting = plan, slot
            elif backups.tried_at < slot or not 0 <= now - backups.tried_at < limits.BACKUP_RETRY_SECONDS * 1000:
                await self._attempt(plan, now)
        finally:
            os.close(lock)

    async def _attempt(self, plan: Backup, now: int) -> None:
        runtime, folder = self._runtime, self._runtime.workspace.absolute(plan.to)
        moment, suffix = datetime.fromtimestamp(now // 1000, UTC), ".enc" if plan.passphrase_file else ""
        out = folder / f"clawmini-{runtime.redis.prefix}-{moment:%Y%m%dT%H%M%SZ}.tar.gz{suffix}"
        event = BackupStarted(digest_of_plan(plan))
        started = await runtime.journal.decide(SYSTEM, runtime.actor, lambda system: system.emit(event))
        try:
            made = await self._make(plan, out)
            removed = await asyncio.to_thread(self._prune, out, plan.keep)
            ended, said = BackupEnded(True, made.events, made.bytes, made.incomplete, removed), str(out)
            logger.info("backup_made", file=said, bytes=made.bytes, incomplete=made.incomplete)
        except (Refused, OSError) as error:
            ended, said = BackupEnded(False), runtime.secrets.redact(str(error))
            logger.warning("backup_failed", cause=said)
        await runs.persistently(
            once.deciding(runtime.journal, SYSTEM, runtime.actor, lambda s: s.emit(ended, Text(said), cause=started))
        )

    async def _make(self, plan: Backup, out: Path) -> _Made:
        workspace = self._runtime.workspace
        options = [f"--out={out}", *(f"--exclude={pattern}" for pattern in plan.exclude)]
        options += [f"--passphrase-file={workspace.absolute(plan.passphrase_file)}"] if plan.passphrase_file else []
        env = {name: value for name, value in os.environ.items() if name != PASSPHRASE_VARIABLE}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "clawmini_cli", "backup", "--json", "--in-background", *options),
            env={**env, WORKSPACE_VARIABLE: str(workspace.root)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            printed, complaint = await process.communicate()
        finally:
            if process.returncode is None:
                process.terminate()
        if process.returncode:
            cause = complaint.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
            raise Refused(text.shorten(cause, 1000) or f"Its process was ended, with the code {process.returncode}.")
        return msgspec.json.decode(printed, type=_Made)

    def _prune(self, newest: Path, keep: int) -> int:
        """The new one stays, whatever the clock says of the others."""
        workspace_id = self._runtime.redis.prefix
        others = [path for path in own_files(workspace_id, newest.parent) if path != newest]
        surplus = others[: max(0, len(others) - keep + 1)]
        for path in (*surplus, *newest.parent.glob(f".clawmini-{workspace_id}-*.partial")):
            path.unlink(missing_ok=True)
        return len(surplus)
