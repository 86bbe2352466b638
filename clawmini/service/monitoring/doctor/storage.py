"""Redis and its persistence, the modes of private files, and room on the disk."""

import asyncio
import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from clawmini.config.workspace import Workspace, runtime_directory
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox import programs
from clawmini.service.admin.systemd import variables_file
from clawmini.service.monitoring.doctor.findings import Finding, cause_and_fix, fault, ok, warning
from clawmini.store.blobs import Blobs
from clawmini.store.checkpoints import Checkpoints
from clawmini.store.connection import URL_VARIABLE, Connection
from clawmini.store.identity import NewerStore, Sealer, load_identity
from clawmini.store.log import Log
from clawmini.store.presence import Presence
from clawmini.store.private_redis import PrivateRedis, choose_redis
from clawmini.store.roster import Roster
from clawmini.store.shortfall import shortfall

_LEAST_ROOM_BYTES = 100 * limits.MIB
_AMPLE_ROOM_BYTES = limits.REDIS_MEMORY_BYTES  # Redis writes a second copy of its data to compact it.


def not_installed(check: str, program: programs.Program) -> Finding:
    return warning(
        check,
        f"{program.names[0]} is not installed, so it was not tried.",
        f"Run `clawmini up`, which installs it, or install {program.package} with your system's package manager.",
    )


def redis(workspace: Workspace) -> Iterator[Finding]:
    """A private Redis that is not running is started for this, and stopped again."""
    try:
        has_log = (workspace.state / "identity.json").exists() or any(workspace.state.glob("checkpoints/*"))
        prefix = load_identity(workspace).id if has_log else "doctor"
    except Refused as refusal:
        yield fault("log.key", *cause_and_fix(refusal, "Restore it from a backup."))
        if isinstance(refusal, NewerStore):  # Even the write that tries Redis would change it.
            return
        prefix = "doctor"
    private: PrivateRedis | None = None
    was_running = True
    try:
        if private := choose_redis(workspace):
            was_running = private.is_running
            if not was_running and programs.find(programs.REDIS) is None:
                yield not_installed("redis.write", programs.REDIS)
                return
            workspace.state.mkdir(mode=0o700, exist_ok=True)
            private.ensure(lambda _: None)
        yield from asyncio.run(_try_redis(private.url if private else os.environ[URL_VARIABLE], prefix))
        if prefix != "doctor":
            yield asyncio.run(_log_is_whole(workspace, private.url if private else os.environ[URL_VARIABLE]))
    except Refused as refusal:
        yield fault("redis.write", *cause_and_fix(refusal, "Mend what Redis complains of, or restore its data."))
    finally:
        if private and not was_running and not Presence(workspace).alive():
            private.stop()


async def _try_redis(url: str, prefix: str) -> list[Finding]:
    connection = Connection.to(url, prefix)
    try:
        before = await connection.call("INFO", "persistence")
        await Roster(connection).prove_writable()
        risks = await connection.durability_warnings()
        shortages = await connection.memory_warnings()
        after = await connection.call("INFO")
    finally:
        await connection.close()
    found = [ok("redis.write", f"Redis {after.get('redis_version', '')} took a write.")]
    is_kept = after.get("aof_last_write_status") == "ok" and after.get("aof_current_size") != before.get(
        "aof_current_size"
    )
    for risk in risks:
        is_unknown = "does not show" in risk and is_kept
        found.append((warning if is_unknown else fault)("redis.persistence", *cause_and_fix(risk, "")))
    if not risks and is_kept:
        found.append(ok("redis.persistence", "The write reached its file, and each is synced before it is answered."))
    elif not risks:
        found.append(fault("redis.persistence", "The write did not reach Redis's file.", "Look at its log and disk."))
    return [*found, *(warning("redis.memory", *cause_and_fix(shortage, "")) for shortage in shortages)]


async def _log_is_whole(workspace: Workspace, url: str) -> Finding:
    identity = load_identity(workspace)
    log = Log(Connection.to(url, identity.id), Sealer(identity.key), Blobs(workspace.state / "blobs"))
    try:
        lacking = await shortfall(log, Checkpoints(workspace.state / "checkpoints"))
    finally:
        await log.redis.close()
    if lacking:
        return fault("log.whole", *cause_and_fix(lacking, ""))
    return ok("log.whole", "Each stream reaches as far as its checkpoint.")


def modes(workspace: Workspace) -> list[Finding]:
    secrets = (workspace.secrets_file, workspace.logins_file, variables_file(workspace))
    private = (workspace.state, workspace.state / "identity.json", *secrets)
    guarded = [(path, 0o077, "go=", "use") for path in (*private, workspace.api_socket, workspace.redis_socket)]
    # Homes hold logins, and logs hold messages. A closed folder above them is enough.
    if workspace.folder.stat().st_mode & 0o011:
        guarded += [(path, 0o077, "go=", "use") for path in (*workspace.homes.glob("*"), workspace.logs)]
    obeyed = [workspace.folder, *workspace.folder.glob("*.json"), *workspace.folder.glob("*.y*ml")]
    obeyed += [workspace.policy_scripts, *workspace.policy_scripts.glob("*"), *workspace.agents.glob("*/settings.*")]
    guarded += [(path, 0o002, "o-w", "change") for path in (*obeyed, *workspace.environments.glob("*/env.*"))]
    found = []
    for path, forbidden, change, verb in guarded:
        if not os.path.exists(path):
            continue
        status, quoted = path.stat(), shlex.quote(str(path))
        if status.st_mode & forbidden:
            message = f"Other users can {verb} {workspace.relative(path)} (mode {stat.S_IMODE(status.st_mode):03o})."
            found.append(fault("files.modes", message, f"chmod {change} {quoted}"))
        elif forbidden == 0o077 and status.st_uid != os.getuid():
            message = f"{workspace.relative(path)} belongs to the user {status.st_uid}, and you are {os.getuid()}."
            found.append(fault("files.modes", message, f"Run clawmini as that user, or: chown {os.getuid()} {quoted}"))
    return found or [ok("files.modes", "Keys and sockets are yours alone, and no other user can change the settings.")]


def disk(workspace: Workspace) -> Iterator[Finding]:
    state = workspace.state if workspace.state.is_dir() else workspace.folder
    yield _room(state, _AMPLE_ROOM_BYTES)
    if runtime_directory().stat().st_dev != state.stat().st_dev:
        yield _room(runtime_directory(), _LEAST_ROOM_BYTES)


def _room(folder: Path, ample: int) -> Finding:
    fix = "Make room on that disk."
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(4 * limits.KIB))
            os.fsync(file.fileno())
    except OSError as error:
        return fault("disk.space", f"{folder} cannot be written: {error.strerror}.", f"{fix} Check its owner too.")
    free = shutil.disk_usage(folder).free
    message = f"The disk of {folder} has {free // limits.MIB:,} MiB free."
    if free >= ample:
        return ok("disk.space", message)
    return (fault if free < _LEAST_ROOM_BYTES else warning)("disk.space", message, fix)
