"""The user API inside one command's own process, while no server runs. With no role, it runs no waiting work."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from aiohttp import web

from clawmini.api.user import application
from clawmini.config.workspace import Workspace
from clawmini.service.known_secrets import secrets_now
from clawmini.service.standalone import standalone
from clawmini.store.shortfall import emptied, shortfall
from clawmini_workers import logs

Result = TypeVar("Result")


@contextlib.asynccontextmanager
async def _api(workspace: Workspace, say: Callable[[str], None]) -> AsyncIterator[web.Server]:
    async with standalone(workspace, say) as runtime:
        logs.configure(workspace.logs / "api.log", lambda: secrets_now(runtime), echo=False)
        if warning := await shortfall(runtime.log, runtime.journal.checkpoints) or await emptied(runtime.log):
            say(f"Warning: {warning}")
        runner = web.AppRunner(application(runtime), access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        assert runner.server
        tasks = [
            asyncio.create_task(work()) for work in (runtime.journal.keep_checkpoints, runtime.journal.changes.run)
        ]
        try:
            yield runner.server
        finally:
            await runner.cleanup()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


@contextlib.contextmanager
def serving(workspace: Workspace, say: Callable[[str], None]) -> Iterator[Callable[[], socket.socket]]:
    """Gives a way to connect. Nothing listens, so no other command can take this for a server."""
    loop, stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def run(work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def connect() -> socket.socket:
        near, far = socket.socketpair()
        run(loop.connect_accepted_socket(server, far))
        return near

    try:
        server = run(stack.enter_async_context(_api(workspace, say)))
        yield connect
    finally:
        run(stack.aclose())
        loop.call_soon_threadsafe(loop.stop)
