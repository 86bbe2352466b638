"""One server process: it starts its roles, keeps them company, and stops as a whole if one of them breaks."""

import asyncio
import contextlib
import gc
import os
import resource
import shutil
import signal
from collections.abc import Callable, Iterator

import structlog
import uvloop

from clawmini.config.environments import BUBBLEWRAP, MACOS, MACOS_PROXY, Environment
from clawmini.config.settings import Settings
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core import limits
from clawmini.core.errors import Refused, Unavailable
from clawmini.core.roles import ADAPTERS, ROLES
from clawmini.sandbox import seatbelt
from clawmini.service.admin import environment_admin, setup
from clawmini.service.guard import enforcement
from clawmini.service.importing import old_files
from clawmini.service.known_secrets import secrets_now
from clawmini.service.monitoring.health import Monitor
from clawmini.service.monitoring.status import unconfined_warning
from clawmini.service.runtime import Runtime, wall_clock
from clawmini.store.connection import URL_VARIABLE, Connection, OutOfRoom
from clawmini.store.identity import load_identity
from clawmini.store.locks import locked
from clawmini.store.presence import Presence, Process
from clawmini.store.private_redis import PrivateRedis, choose_redis, note_outside_redis
from clawmini.store.roster import Report
from clawmini.store.shortfall import emptied, shortfall
from clawmini_workers import logs
from clawmini_workers import roles as role_blocks
from clawmini_workers.adapter_role import AdapterGaveUp, keep_adapters
from clawmini_workers.projector import project
from clawmini_workers.web_role import web

Say = Callable[[str], None]

_DESCRIPTORS = 65536
_WATCH_SECONDS = 1
_FIRST_CONTACT_SECONDS = 5

logger = structlog.get_logger()


def serve(
    workspace: Workspace,
    roles: list[str],
    say: Say,
    ready: Callable[[], None],
    *,
    echo: bool,
    clock: Callable[[], int] = wall_clock,
    exits_on_failure: bool = False,
) -> None:
    """Run until SIGTERM or SIGINT. `say` tells the person who started it what they should know.

    An adapter that has failed for good waits for new settings, unless it `exits_on_failure`: a supervisor that starts
    it again and again could get the bot banned.
    """
    settings = SettingsSource(workspace).checked()
    if set(roles) <= set(ADAPTERS) - settings.adapters.keys():
        unset = f"The {roles[0]} adapter has no settings. Run `clawmini adapters add {roles[0]}`."
        raise Refused(settings.broken_adapters.get(roles[0], unset))
    identity, presence = load_identity(workspace), Presence(workspace)  # A newer store is refused before any write.
    workspace.note_start()
    _raise_descriptor_limit()
    with locked(workspace.run / "refresh.lock"):
        for step in setup.refresh(workspace):
            if step.action == "skip":
                say(f"Warning: {step.path} was edited or is not ours, so it is left alone.")
    private = choose_redis(workspace)
    redis = Connection.to(private.url if private else os.environ[URL_VARIABLE], identity.id)
    try:
        with presence.join(roles) as process:
            runtime = Runtime(workspace, identity, redis, process.id, clock)
            name = "daemon" if set(roles) >= set(ROLES) else "+".join(roles)
            logs.configure(workspace.logs / f"{name}.log", lambda: secrets_now(runtime), echo=echo)
            kinds = {agent.environment.kind for agent in settings.agents.values() if "turns" in roles}
            if BUBBLEWRAP in kinds:
                runtime.confinement.check(say)
            if kinds & {MACOS, MACOS_PROXY}:
                seatbelt.check()
            if private:
                private.ensure(say, meanwhile=lambda: role_blocks.import_ahead(roles))
            with _environments_up(workspace, settings, presence) if "turns" in roles else contextlib.nullcontext():
                uvloop.run(_Server(runtime, process, private, say).run(ready, exits_on_failure=exits_on_failure))
    finally:
        if private and not presence.alive():
            private.stop()


def _raise_descriptor_limit() -> None:
    """The usual 1,024 are fewer than the connections that running turns are allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextlib.contextmanager
def _environments_up(workspace: Workspace, settings: Settings, presence: Presence) -> Iterator[None]:
    """Each process that runs turns brings the environments up, and the last one to leave takes them down."""

    def take_down(environment: Environment) -> None:
        try:
            if is_alone():
                environment_admin.run_hook(workspace, settings, environment, "down")
        except Refused as refusal:
            logger.warning("hook_failed", cause=str(refusal))

    def is_alone() -> bool:
        return sum("turns" in process.roles for process in presence.alive()) == 1

    with contextlib.ExitStack() as stack:
        for environment in settings.environments:
            environment_admin.run_hook(workspace, settings, environment, "up")
            stack.callback(take_down, environment)
        yield


class _Server:
    def __init__(self, runtime: Runtime, process: Process, private: PrivateRedis | None, say: Say) -> None:
        self._runtime = runtime
        self._process = process
        self._private = private
        self._say = say
        self._tasks: list[asyncio.Task[None]] = []
        self._stopping = asyncio.Event()
        self._broken: BaseException | None = None

    def _spawn(self, work: role_blocks.Loop) -> asyncio.Task[None]:
        async def through_shortages() -> None:
            while True:
                try:
                    return await work()
                except OSError as error:  # Descriptors, memory or disk have run out, and that passes.
                    logger.warning("role_restarting", cause=str(error))
                    await asyncio.sleep(_WATCH_SECONDS)

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                if not isinstance(error, AdapterGaveUp):
                    logger.error("role_broke", exc_info=error)
                self._broken = error
                self._stopping.set()

        self._tasks.append(asyncio.create_task(through_shortages()))
        self._tasks[-1].add_done_callback(ended)
        return self._tasks[-1]

    async def run(self, ready: Callable[[], None], *, exits_on_failure: bool) -> None:
        runtime, roles = self._runtime, self._process.roles
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._close)
            await self._first_contact()
            self._spawn(runtime.journal.keep_checkpoints)
            self._spawn(self._keep_in_touch)
            self._spawn(Monitor(runtime).run)
            if "projector" in roles:
                self._spawn(lambda: project(runtime))
            if "scheduler" in roles:
                role_blocks.scheduler(runtime, self._spawn)
            else:
                self._spawn(runtime.journal.changes.run)
            if "api" in roles:
                await stack.enter_async_context(role_blocks.api(runtime, self._spawn))
            if "web" in roles:
                await stack.enter_async_context(web(runtime, self._spawn, self._say))
            await stack.enter_async_context(role_blocks.workers(runtime, self._spawn, roles))
            if adapters := [name for name in roles if name in ADAPTERS]:
                self._spawn(lambda: keep_adapters(runtime, adapters, exits_on_failure=exits_on_failure))
            self._warn()
            logger.info("started", roles=",".join(roles), pid=self._process.pid, worker=runtime.worker)
            gc.freeze()  # What was imported stays for good, and need not be looked through at each collection.
            ready()
            await self._stopping.wait()
            logger.info("stopping")
        if isinstance(self._broken, AdapterGaveUp):
            raise self._broken
        if self._broken:
            raise Refused(f"A role broke ({self._broken!r}), so the process has stopped. See `clawmini logs`.")

    def _warn(self) -> None:
        settings = self._runtime.settings.current()
        problems = [problem.message for problem in settings.problems]
        problems += old_files.reminder(self._runtime.workspace)
        problems += enforcement.warnings(settings)
        for warning in (*unconfined_warning(settings), *self._runtime.start_warnings, *problems):
            logger.warning("warning_at_start", warning=warning)
            self._say(f"Warning: {warning}")
        for note in enforcement.notes(settings):
            self._say(note)

    async def _first_contact(self) -> None:
        """An outside Redis may be starting too, so it gets a moment."""
        deadline = asyncio.get_running_loop().time() + _FIRST_CONTACT_SECONDS
        while True:
            try:
                await self._report()
                break
            except OutOfRoom:  # The user must still be able to read the log, and see what is wrong.
                break
            except Unavailable as outage:
                if asyncio.get_running_loop().time() > deadline:
                    raise Unavailable(f"Redis cannot be used ({outage.__cause__}). Check {URL_VARIABLE}.") from None
                await asyncio.sleep(_WATCH_SECONDS / 4)
        if self._private is None:
            note_outside_redis(self._runtime.workspace)
        self._runtime.start_warnings += await self._runtime.redis.durability_warnings()
        if lacking := await shortfall(self._runtime.log, self._runtime.journal.checkpoints):
            logger.error("redis_behind", cause=lacking)
            self._say(f"Warning: {lacking}")
        elif empty := await emptied(self._runtime.log):
            self._runtime.start_warnings.append(empty)

    async def _report(self) -> None:
        process = self._process
        report = Report(process.id, process.pid, process.host, process.roles, self._runtime.clock())
        await self._runtime.roster.report(report)

    async def _keep_in_touch(self) -> None:
        """Report that this process is alive, and start the private Redis again if it has gone."""
        last_trouble, ticks = "", 0
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            ticks += 1
            try:
                if self._private and not self._private.is_within_reach:
                    await asyncio.to_thread(self._private.ensure, logger.info)
                    logger.warning("redis_started_again")
                if ticks % limits.HEARTBEAT_SECONDS == 0 or last_trouble:
                    await self._report()
                    if self._private:
                        logs.rotate(self._private.log_file)
                last_trouble = ""
            except (Refused, OSError) as trouble:
                if not last_trouble:
                    logger.warning("redis_unavailable", cause=str(trouble))
                last_trouble = str(trouble)

    async def _close(self) -> None:
        runtime = self._runtime
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(integration.close() for _, integration in runtime.integrations.values()))
        runtime.runner.close()
        with contextlib.suppress(Unavailable):
            await runtime.journal.flush()
        with contextlib.suppress(Unavailable):
            await runtime.roster.strike(runtime.worker)
        await runtime.redis.close()
        shutil.rmtree(runtime.scratch, ignore_errors=True)
