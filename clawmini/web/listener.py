"""All that the web listener serves: the pages, the user API and the metrics, behind one guard."""

import asyncio
import logging
import socket

from aiohttp import web

from clawmini.api import user
from clawmini.core import limits
from clawmini.service.runtime import Runtime
from clawmini.web import admission, app, login, monitoring

_quiet = logging.Logger("web", logging.CRITICAL)  # aiohttp would log a malformed request's bytes, secrets included.


def application(runtime: Runtime, bound_host: str) -> web.Application:
    whole = app.application(runtime)
    user.mount(whole)
    login.mount(whole)
    whole.add_routes(monitoring.routes)
    admission.protect(whole, bound_host)
    return whole


async def serve(runtime: Runtime, listener: socket.socket, bound_host: str) -> None:
    """Serve until cancelled. The socket stays open."""
    whole = application(runtime, bound_host)
    connections = whole[admission.CONNECTIONS]
    runner = web.AppRunner(
        whole,
        access_log=None,
        logger=_quiet,
        handler_cancellation=True,
        shutdown_timeout=0.1,
        keepalive_timeout=limits.WEB_IDLE_SECONDS,
        auto_decompress=False,
    )
    await runner.setup()
    handlers = runner.server
    assert handlers is not None
    server = await asyncio.get_running_loop().create_server(lambda: connections.accept(handlers), sock=listener.dup())
    try:
        await asyncio.Event().wait()
    finally:
        server.close()
        connections.close()
        await runner.cleanup()
