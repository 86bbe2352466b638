"""Bytes to and from one socket, plain or under TLS. Nothing is read ahead, so a slow reader slows its writer."""

import asyncio
import contextlib
import fcntl
import os
import socket
import ssl
from collections.abc import Callable

from clawmini.core.limits import KIB
from clawmini.sandbox.egress.keys import Mask
from clawmini.sandbox.runner import settle

_PIECE = 64 * KIB
_PIPE_BYTES = 1024 * KIB


class Wire:
    """One task may read while another writes."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        if connection.family != socket.AF_UNIX:
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    @property
    def is_tls(self) -> bool:
        return self._tls is not None

    @property
    def is_quiet(self) -> bool:
        """Whether the other end has neither said more nor hung up."""
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError) and not self._unread and not self._incoming.pending
        return False

    async def _ready(self, add: Callable[..., object], remove: Callable[[int], object]) -> None:
        ready, descriptor = self._loop.create_future(), self.socket.fileno()
        add(descriptor, settle, ready)
        try:
            await ready
        finally:
            remove(descriptor)

    async def _readable(self) -> None:
        await self._ready(self._loop.add_reader, self._loop.remove_reader)

    async def _writable(self) -> None:
        await self._ready(self._loop.add_writer, self._loop.remove_writer)

    async def _receive(self) -> bytes:
        while True:
            await self._readable()  # Even when there is something, so that a fast sender cannot hold up the server.
            with contextlib.suppress(BlockingIOError):
                return self.socket.recv(_PIECE)

    async def _send(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[self.socket.send(left) :]
            except BlockingIOError:
                await self._writable()

    async def _feed_tls(self) -> None:
        if piece := await self._receive():
            self._incoming.write(piece)
        else:
            self._incoming.write_eof()

    async def start_tls(self, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """As the client of `server_name`, or without one as a server."""
        self._incoming.write(self._unread)
        self._unread = b""
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._send(self._outgoing.read())
                await self._feed_tls()
            else:
                return await self._send(self._outgoing.read())

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    async def read(self) -> bytes:
        """Whatever comes next. It is empty at the end."""
        if self._unread:
            piece, self._unread = self._unread, b""
            return piece
        if self._tls is None:
            return await self._receive()
        while True:
            try:
                return self._tls.read(_PIECE)
            except ssl.SSLWantReadError:
                await self._feed_tls()
            except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
                return b""

    async def write(self, data: bytes) -> None:
        if self._tls and data:
            self._tls.write(data)
            data = self._outgoing.read()
        await self._send(data)

    async def finish(self) -> None:
        """Write no more. The other end may go on."""
        with contextlib.suppress(OSError):
            # With something still unread, OpenSSL would fail it as data that came after the goodbye.
            if self._tls and not self._incoming.pending and not self._tls.pending():
                with contextlib.suppress(ssl.SSLError):
                    self._tls.unwrap()
                await self._send(self._outgoing.read())
            self.socket.shutdown(socket.SHUT_WR)

    def cut(self) -> None:
        """End both directions, which wakes a task that waits on either."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket.close()

    async def pour(self, sink: "Wire", mask: Mask | None = None) -> None:
        """Pass everything on, and then its end. A break leaves the other direction to deliver what it has."""
        with contextlib.suppress(OSError):
            while piece := await self.read():
                await sink.write(mask.feed(piece) if mask else piece)
                # Only a large transfer is worth the two descriptors of a pipe.
                if len(piece) == _PIECE and hasattr(os, "splice") and not (mask or self._tls or sink._tls):
                    await self._splice(sink)
                    break
            await sink.write(mask.finish() if mask else b"")
        await sink.finish()

    async def _splice(self, sink: "Wire") -> None:
        reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        try:
            with contextlib.suppress(OSError):
                fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            while True:
                await self._readable()
                try:
                    waiting = os.splice(self.socket.fileno(), writing, _PIPE_BYTES, flags=os.SPLICE_F_NONBLOCK)
                except BlockingIOError:
                    continue
                if not waiting:
                    return
                while waiting:
                    try:
                        waiting -= os.splice(reading, sink.socket.fileno(), waiting, flags=os.SPLICE_F_NONBLOCK)
                    except BlockingIOError:
                        await sink._writable()
        finally:
            os.close(reading)
            os.close(writing)


async def join(client: Wire, server: Wire, mask: Mask | None = None) -> None:
    """Until both have ended. `mask` covers what the server says."""
    for outcome in await asyncio.gather(client.pour(server), server.pour(client, mask), return_exceptions=True):
        if outcome:
            raise outcome
