"""The role `web`. Until somebody connects it is only a socket, and none of the web app is loaded."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import AsyncIterator, Callable

import msgspec
import structlog

from clawmini.core.errors import Refused
from clawmini.service import web_address
from clawmini.service.runtime import Runtime
from clawmini.service.web_address import Listener
from clawmini.store.locks import try_lock
from clawmini_workers.roles import Spawn

_RETRY_SECONDS = 1

logger = structlog.get_logger()


def _trouble(wish: Listener, error: Exception) -> str:
    if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        cause = "another program has that port"
        fix = "Stop that program, set another `web.port` in the settings, or run `clawmini web --port 0`"
    else:
        cause, fix = getattr(error, "strerror", None) or str(error), "Check `web.host` and `web.port` in the settings"
    return f"The web app cannot listen on {wish.host}:{wish.port}: {cause}. {fix}. All else runs without it."


def _outside(wish: Listener, bound: str) -> str:
    if wish.host not in web_address.EVERYWHERE:
        return bound
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        return ""


class _Port:
    """The claim on the address that the settings ask for, and the socket there."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._claim: tuple[Listener, int] | None = None
        self.socket: socket.socket | None = None
        self.host = ""
        self.problem = ""

    def try_to_open(self) -> None:
        wish = web_address.wanted(self._runtime.settings.current().file.web)
        if self._claim is None or self._claim[0] != wish:
            self.close()
            lock = try_lock(web_address.file_for(self._runtime.workspace, wish))
            if lock is None:
                return
            self._claim = wish, lock
            os.ftruncate(lock, 0)
        try:
            family = socket.AF_INET6 if ":" in wish.host else socket.AF_INET
            self.socket = socket.create_server((wish.host, wish.port), family=family)
        except (OSError, TypeError, UnicodeError) as error:
            found = Listener(wish.host, wish.port, _trouble(wish, error))
        else:
            bound, port = self.socket.getsockname()[:2]
            found = Listener(wish.host, port, outside=_outside(wish, bound))
            logger.info("web_listening", url=found.url)
        if self.socket or found.problem != self.problem:
            self._publish(found)

    def _publish(self, found: Listener) -> None:
        assert self._claim is not None
        os.ftruncate(self._claim[1], os.pwrite(self._claim[1], msgspec.json.encode(found), 0))
        self.host, self.problem = found.host, found.problem

    def give_up(self, problem: str) -> None:
        """The claim is kept, since `status` finds the problem there."""
        assert self._claim is not None
        self._publish(msgspec.structs.replace(self._claim[0], problem=problem))
        if self.socket:
            self.socket.close()

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        if self._claim:
            os.close(self._claim[1])
        self.socket, self._claim, self.problem = None, None, ""


async def _first_visitor(listener: socket.socket) -> None:
    loop, knocked = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener.fileno(), knocked.set)
    try:
        await knocked.wait()
    finally:
        loop.remove_reader(listener.fileno())


@contextlib.asynccontextmanager
async def web(runtime: Runtime, spawn: Spawn, say: Callable[[str], None]) -> AsyncIterator[None]:
    port = _Port(runtime)

    async def run() -> None:
        while port.socket is None:  # Another copy has the address, or another program.
            await asyncio.sleep(_RETRY_SECONDS)
            with contextlib.suppress(Refused):
                port.try_to_open()
        await _first_visitor(port.socket)
        try:
            from clawmini.web.listener import serve

            await serve(runtime, port.socket, port.host)
        except OSError:
            raise  # A shortage, after which the role is started again.
        except Exception as error:  # As after an upgrade under a running server. No visitor may stop the other roles.
            logger.exception("web_broke")
            fix = "Run `clawmini down` and `up`, or see `clawmini logs`. All else runs without it."
            port.give_up(f"The web app could not be loaded ({type(error).__name__}). {fix}")

    with contextlib.closing(port):
        port.try_to_open()
        if port.problem:
            logger.warning("web_not_listening", cause=port.problem)
            say(f"Warning: {port.problem}")
        running = spawn(run)
        try:
            yield
        finally:
            running.cancel()
            await asyncio.wait([running])
