"""How the system is doing: its roles, its readers, its log and its settings."""

import contextlib
import os
import re
import shutil

import msgspec

from clawmini import __version__
from clawmini.config.settings import Settings
from clawmini.core import limits, text
from clawmini.core.errors import Damaged, Unavailable
from clawmini.core.roles import ROLES
from clawmini.service import web_address
from clawmini.service.backups import nightly
from clawmini.service.importing import old_files
from clawmini.service.monitoring import adapter_health
from clawmini.service.monitoring.adapter_health import AdapterHealth
from clawmini.service.runtime import Runtime
from clawmini.store.connection import URL_VARIABLE
from clawmini.store.private_redis import PrivateRedis
from clawmini.store.roster import Report
from clawmini.store.shortfall import shortfall

DISPATCHER = "dispatcher"


class Role(msgspec.Struct):
    healthy: bool
    processes: list[Report]


class Reader(msgspec.Struct):
    position: int
    lag: int


class Status(msgspec.Struct, rename="camel"):
    """`problems` stop some work, and `warnings` do not."""

    version: str
    workspace: str
    pid: int
    socket: str
    redis_url: str
    default_chat: str
    unconfined: list[str]
    warnings: list[str]
    problems: list[str]
    web_url: str | None = None
    web_problems: list[str] = []
    running: bool = True
    healthy: bool = False
    events: int = 0
    roles: dict[str, Role] = {}
    adapters: dict[str, AdapterHealth] = {}
    failing_observers: dict[str, str] = {}
    readers: dict[str, Reader] = {}
    damaged: dict[str, str] = {}


def unconfined_warning(settings: Settings) -> list[str]:
    if not settings.unconfined:
        return []
    return [
        f"No sandbox: these agents run unconfined, with all of your rights, and can approve their own requests: "
        f"{', '.join(settings.unconfined)}. `clawmini environments enable bubblewrap` confines them."
    ]


def missing_role(role: str) -> str:
    return f"No process has the role {role}. Start one with `clawmini serve --only {role}`."


def low_disk(free: int) -> str:
    return f"The workspace's disk has only {text.size(free)} free. Make room: when it is full, nothing runs."


def in_words(found: Status) -> str:
    """For a chat."""
    lines = [f"clawmini {found.version} is {'healthy' if found.healthy else 'running, with problems'}."]
    if up := [name for name in ROLES if name in found.roles and found.roles[name].healthy]:
        lines.append(f"Up: {', '.join(up)}.")
    lines += [f"{name.title()}: {adapter.state}." for name, adapter in found.adapters.items()]
    lines.append(f"The log has {text.count(found.events, 'event')}.")
    lines += [f"Problem: {problem}" for problem in found.problems]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in found.warnings)])


def _without_password(url: str) -> str:
    return re.sub(r"(password=)[^&]*", r"\1***", re.sub(r"(://[^/:@]*:).*@", r"\1***@", url))


async def status(runtime: Runtime) -> Status:
    found = await vitals(runtime)
    found.warnings += old_files.reminder(runtime.workspace)
    return found


async def vitals(runtime: Runtime) -> Status:
    """The status without the reminder to import, which reads a file of every chat."""
    settings, workspace = runtime.settings.current(), runtime.workspace
    found = Status(
        version=__version__,
        workspace=str(workspace.root),
        pid=os.getpid(),
        socket=str(workspace.api_socket),
        redis_url=_without_password(os.environ.get(URL_VARIABLE) or PrivateRedis(workspace).url),
        default_chat=settings.default_chat,
        unconfined=settings.unconfined,
        warnings=[
            *unconfined_warning(settings),
            *runtime.start_warnings,
            *(problem.message for problem in settings.problems if not problem.fatal),
        ],
        problems=[problem.message for problem in settings.problems if problem.fatal],
    )
    found.web_url = web_address.url(workspace, settings.file.web)
    found.web_problems = [listener.problem for listener in web_address.listeners(workspace) if listener.problem]
    found.warnings += found.web_problems
    if (free := shutil.disk_usage(workspace.state).free) < limits.LOW_DISK_BYTES:
        found.warnings.append(low_disk(free))
    try:
        await _read_store(runtime, found)
    except Unavailable as outage:
        found.roles = {}  # Half a reading would pass for a recovery.
        found.problems.append(str(outage))
    found.healthy = not found.problems
    return found


async def living(runtime: Runtime) -> list[Report]:
    dead = {process.id for process in runtime.presence.dead()}
    reports = [report for report in await runtime.roster.reports() if report.id not in dead]
    # A report from the future is old too: the clock was set back since, and a living process has reported again.
    return [report for report in reports if abs(runtime.clock() - report.seen_at) < limits.SILENCE_SECONDS * 1000]


async def _read_store(runtime: Runtime, found: Status) -> None:
    alive = await living(runtime)
    for role in ROLES:
        processes = [report for report in alive if role in report.roles]
        found.roles[role] = Role(bool(processes), processes)
        if not processes:
            found.problems.append(missing_role(role))
    if serving := [report for report in alive if "web" in report.roles]:
        found.roles["web"] = Role(found.web_url is not None, serving)
    found.adapters = await adapter_health.of_all(runtime, alive)
    for name, health in found.adapters.items():
        found.roles[name] = Role(not health.problem, [report for report in alive if name in report.roles])
        found.problems += [f"{name.title()} is down. {health.problem}"] if health.problem else []
        found.warnings += [f"{name.title()}: {health.refusal}"] if health.refusal else []
        if health.skipped:
            found.warnings.append(f"{name.title()} could not show the event {health.skipped}. See `clawmini logs`.")
    with contextlib.suppress(Damaged):
        found.warnings += filter(None, [await nightly.overdue(runtime)])
    polls = await runtime.polls.last([name for name, it in runtime.settings.last().watched.items() if not it.paused])
    found.failing_observers = {name: poll.problem for name, poll in polls.items() if poll.problem}
    found.warnings += [f"The observer {name} is failing. {why}" for name, why in found.failing_observers.items()]
    positions = {
        DISPATCHER: (await runtime.roster.position(DISPATCHER))[0],
        "projector": await runtime.views.position(),
    }
    found.events = await runtime.log.feed_head()
    found.readers = {name: Reader(at, max(0, found.events - at)) for name, at in positions.items()}
    found.warnings += await runtime.redis.memory_warnings()
    found.damaged = await runtime.log.damage()
    if found.damaged and (lacking := await shortfall(runtime.log, runtime.journal.checkpoints)):
        found.problems.append(lacking)
    found.warnings += runtime.log.archive.warnings()
    found.problems += [str(Damaged(stream, finding)) for stream, finding in found.damaged.items()]
