"""One run's proxy: its listener, and the connections that end with it."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from clawmini.config.workspace import Workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.network import Rules
from clawmini.sandbox.confinement import Egress
from clawmini.sandbox.egress import admission, support
from clawmini.sandbox.egress.admission import Admission, Connector, Resolver
from clawmini.sandbox.egress.authority import Authority
from clawmini.sandbox.egress.failures import Failure
from clawmini.sandbox.egress.gate import Gate

if TYPE_CHECKING:
    from clawmini.sandbox.egress.tap import Tap

logger = structlog.get_logger()

_PAUSE_SECONDS = 0.1


class _Listener:
    def __init__(
        self, listening: socket.socket, admitting: Admission, authority: Authority, login: str, tap: "Tap | None"
    ) -> None:
        self._listening = listening
        self._admission = admitting
        self._authority = authority
        self._login = login
        self._tap = tap
        self._minting = asyncio.Lock()
        self._connections: dict[asyncio.Task[None], socket.socket] = {}
        self._pause: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._listen()

    def _listen(self) -> None:
        self._loop.add_reader(self._listening.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            connection = self._listening.accept()[0]
        except (BlockingIOError, ConnectionError):
            return
        except OSError:  # Out of descriptors. Trying again at once would only spin.
            self._loop.remove_reader(self._listening.fileno())
            self._pause = self._loop.call_later(_PAUSE_SECONDS, self._listen)
            return
        if len(self._connections) >= limits.PROXY_CONNECTIONS:
            failure = Failure(503, f"A turn may have {limits.PROXY_CONNECTIONS} connections open. Close some first.")
            with connection, contextlib.suppress(OSError):
                connection.send(failure.as_last_answer(), socket.MSG_DONTWAIT)
            return
        task = self._loop.create_task(self._serve(connection))
        self._connections[task] = connection
        task.add_done_callback(lambda done: self._connections.pop(done).close())

    async def _serve(self, connection: socket.socket) -> None:
        from clawmini.sandbox.egress.conversation import Conversation  # Many turns never connect.

        try:
            await Conversation(
                connection, self._admission, self._authority, self._minting, self._login, self._tap
            ).run()
        except Exception as error:
            # Not its message or its variables, which may hold a secret.
            logger.error("proxy_connection_failed", error=type(error).__name__)

    async def close(self) -> None:
        self._loop.remove_reader(self._listening.fileno())
        if self._pause:
            self._pause.cancel()
        for task in self._connections:
            task.cancel()
        if self._connections:
            await asyncio.wait(list(self._connections))


@contextlib.asynccontextmanager
async def serving(
    workspace: Workspace,
    folder: Path,
    gate: Gate,
    *,
    tcp: bool = False,
    tap: "Tap | None" = None,
    resolver: Resolver = admission.resolve,
    connector: Connector = admission.connect,
) -> AsyncIterator[Egress]:
    """Listen on a socket in `folder`, or with `tcp` on loopback."""
    try:
        rules = await gate.rules()
    except Refused:
        rules = Rules()  # Each connection asks again, and is told why.
    authority = Authority(workspace)
    if (gate.credentials or rules.request_policies or tap) and not authority.file.exists():
        await asyncio.to_thread(authority.create)  # Now, since programs read whom they trust as they start.
    shown = await support.folder_for(workspace, authority)
    path = folder / support.SOCKET_NAME
    with socket.socket(socket.AF_INET if tcp else socket.AF_UNIX) as listening:
        listening.bind(("127.0.0.1", 0) if tcp else str(path))
        listening.listen(limits.PROXY_CONNECTIONS)
        listening.setblocking(False)
        port, login = (listening.getsockname()[1], f"clawmini:{os.urandom(16).hex()}") if tcp else (None, "")
        listener = _Listener(listening, Admission(gate, resolver, connector, port), authority, login, tap)
        try:
            yield support.Entrance(folder, shown, port, login, rules.domains)
        finally:
            path.unlink(missing_ok=True)
            await listener.close()
