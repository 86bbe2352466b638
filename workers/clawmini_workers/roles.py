"""Each role, as a block that it runs for. Leaving the block stops the role in good order."""

import asyncio
import contextlib
import importlib
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

import structlog

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.service.runtime import Runtime
from clawmini.store.locks import try_lock

Loop = Callable[[], Awaitable[None]]
Spawn = Callable[[Loop], asyncio.Task[None]]

_STAND_BY_SECONDS = 0.5
_SETTINGS_SECONDS = 2

logger = structlog.get_logger()


def import_ahead(roles: list[str]) -> None:
    """Most of what a start has left to do, once Redis is on its way."""
    if {"api", "turns"} & set(roles):
        importlib.import_module("aiohttp.web")


@contextlib.asynccontextmanager
async def api(runtime: Runtime, spawn: Spawn) -> AsyncIterator[None]:
    from aiohttp import web

    from clawmini.api.user import application

    path, lock_file = runtime.workspace.api_socket, runtime.workspace.run / "api.lock"
    runner = web.AppRunner(application(runtime), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    async with contextlib.AsyncExitStack() as stack:

        async def listen() -> bool:
            lock = try_lock(lock_file)
            if lock is None:
                return False
            stack.callback(os.close, lock)
            path.unlink(missing_ok=True)  # The lock proves that nobody listens on it.
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(str(path))
            stack.callback(path.unlink, missing_ok=True)
            path.chmod(0o600)  # Nobody can connect before it listens.
            await web.SockSite(runner, listener).start()
            return True

        async def stand_by() -> None:
            logger.info("api_standing_by")
            while not await listen():
                await asyncio.sleep(_STAND_BY_SECONDS)
            logger.info("api_taking_over")

        standing_by = None if await listen() else spawn(stand_by)
        try:
            yield
        finally:
            if standing_by:
                standing_by.cancel()
            await runner.cleanup()


@contextlib.asynccontextmanager
async def workers(runtime: Runtime, spawn: Spawn, roles: list[str]) -> AsyncIterator[None]:
    """The turn and policy workers, which share one grace period."""
    from clawmini_workers.queue import Worker

    async with contextlib.AsyncExitStack() as stack:
        running = []
        if "turns" in roles:
            from clawmini.api.agent import AgentApi
            from clawmini.service.running.turns import run_turn

            door = AgentApi(runtime)
            stack.push_async_callback(door.close)
            await door.start(runtime.settings.current().api)
            turn = _one_at_a_time("turn", lambda chat, run: run_turn(runtime, door, chat, int(run)))
            running.append(Worker(runtime.redis, "turns", turn))
        if "policies" in roles:
            from clawmini.service.approvals.actions import run_action

            action = _one_at_a_time("request", lambda chat, run: run_action(runtime, chat, run))
            running.append(Worker(runtime.redis, "policies", action))
        taking = [spawn(worker.take_jobs) for worker in running]
        taking += [spawn(lambda: _observe(runtime))] if "turns" in roles else []
        try:
            yield
        finally:
            for task in taking:
                task.cancel()
            if not all(await asyncio.gather(*(worker.drain(limits.SHUTDOWN_GRACE_SECONDS) for worker in running))):
                for run in runtime.runs.values():
                    run.request_stop()
                await asyncio.gather(*(worker.drain(2 * limits.KILL_GRACE_SECONDS) for worker in running))


async def _observe(runtime: Runtime) -> None:
    """Git runs in a sandbox, and under Compose the scheduler has no right to make one. So this is a turn worker's."""
    while True:
        runtime.polls.called.clear()
        if runtime.settings.current().watched:
            from clawmini.service.observing.polling import keep_polling

            await keep_polling(runtime)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SETTINGS_SECONDS):
                await runtime.polls.called.wait()


def _one_at_a_time(kind: str, work: Callable[[str, str], Awaitable[None]]) -> Callable[[str, str], Awaitable[None]]:
    """The log names this process as a run's owner, so within it a second job for the same run must do nothing."""
    under_way: set[tuple[str, str]] = set()

    async def handle(chat: str, run: str) -> None:
        if (chat, run) in under_way:
            return
        under_way.add((chat, run))
        structlog.contextvars.bind_contextvars(chat=chat, **{kind: run})
        try:
            await work(chat, run)
        except (Refused, OSError) as refusal:
            logger.warning("job_refused", cause=str(refusal))
        finally:
            under_way.remove((chat, run))

    return handle


def scheduler(runtime: Runtime, spawn: Spawn) -> None:
    from clawmini.service.backups.nightly import Nightly
    from clawmini_workers.archivist import Archivist
    from clawmini_workers.dispatcher import Dispatcher
    from clawmini_workers.reaper import Reaper
    from clawmini_workers.settings_watch import watch_settings
    from clawmini_workers.timer import Timer

    dispatcher = Dispatcher(runtime)
    spawn(dispatcher.run)
    spawn(Archivist(runtime).run)
    spawn(Reaper(runtime, dispatcher.busy).run)
    spawn(Timer(runtime, dispatcher.timed).run)
    spawn(lambda: watch_settings(runtime))
    spawn(Nightly(runtime).run)
