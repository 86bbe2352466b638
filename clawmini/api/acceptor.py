"""A listener that takes only so many connections, or a caller could use up the server's descriptors."""

import asyncio
import contextlib
import socket
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from clawmini.core import limits


class Acceptor:
    def __init__(self, listener: socket.socket, address: str | tuple[str, int], server: web.Server, most: int) -> None:
        self._listener = listener
        self._server = server
        self._most = most
        self._connections: list[socket.socket] = []
        self._connecting: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.get_running_loop()
        try:
            listener.bind(address)
            listener.listen()
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self._accept)

    @classmethod
    def on_path(cls, path: Path, server: web.Server) -> Self:
        return cls(socket.socket(socket.AF_UNIX), str(path), server, limits.AGENT_CONNECTIONS)

    @classmethod
    def on_port(cls, host: str, port: int, server: web.Server) -> Self:
        listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return cls(listener, (host, port), server, limits.AGENT_TCP_CONNECTIONS)

    @property
    def port(self) -> int:
        return int(self._listener.getsockname()[1])

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            connection = self._listener.accept()[0]
            self._connections = [other for other in self._connections if other.fileno() != -1]
            if len(self._connections) >= self._most:
                connection.close()
                return
            self._connections.append(connection)
            task = self._loop.create_task(self._loop.connect_accepted_socket(self._server, connection))
            self._connecting.add(task)
            task.add_done_callback(self._connecting.discard)

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()
