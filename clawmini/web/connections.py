"""The listener's open connections: how many there may be, and cutting off those whose credential has ended."""

import asyncio
import contextlib
from collections.abc import Iterator

from aiohttp import web

from clawmini.core import limits
from clawmini.core.access import Access, Credential
from clawmini.core.errors import Damaged
from clawmini.core.streams import ACCESS
from clawmini.service.runtime import Runtime


class _TurnedAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _cut(connection: web.RequestHandler) -> None:
    """Closing would wait for a reader that has stalled."""
    if connection.transport:
        connection.transport.abort()


class Connections:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._keeps_its_place: dict[web.RequestHandler, bool] = {}
        self._in_use: dict[web.RequestHandler, Credential] = {}
        self._watcher: asyncio.Task[None] | None = None

    def accept(self, server: web.Server) -> asyncio.Protocol:
        """When it is full, the oldest stranger or read-only token makes way, so that they cannot lock the user out."""
        if len(self._keeps_its_place) >= limits.WEB_CONNECTIONS:
            self._forget_closed(server)
        if len(self._keeps_its_place) >= limits.WEB_CONNECTIONS:
            stranger = next((one for one, is_known in self._keeps_its_place.items() if not is_known), None)
            if stranger is None or stranger.transport is None:
                return _TurnedAway()
            del self._keeps_its_place[stranger]
            _cut(stranger)
        connection = server()
        self._keeps_its_place[connection] = False
        return connection

    def _forget_closed(self, server: web.Server) -> None:
        still_open = set(server.connections)
        self._keeps_its_place = {one: is_known for one, is_known in self._keeps_its_place.items() if one in still_open}

    @contextlib.contextmanager
    def held_by(self, request: web.Request, credential: Credential) -> Iterator[None]:
        connection = request.protocol
        if connection in self._keeps_its_place:
            self._keeps_its_place[connection] = not credential.issued.read_only
        if request.method != "DELETE":  # Whoever revokes their own session still gets the answer.
            self._in_use[connection] = credential
            if self._watcher is None or self._watcher.done():
                self._watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            self._in_use.pop(connection, None)

    def _cut_ended(self, access: Access) -> bool:
        """Return whether none is left to watch."""
        now = self._runtime.clock()
        for connection, credential in list(self._in_use.items()):
            if not access.find(credential.issued.kind, credential.issued.digest, now):
                del self._in_use[connection]
                _cut(connection)
        return not self._in_use

    async def _watch(self) -> None:
        try:
            await self._runtime.journal.until(ACCESS, self._cut_ended)
        except Damaged:
            self._cut_ended(Access())

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
