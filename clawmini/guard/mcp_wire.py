"""The two ways to an MCP server, as transports for the SDK. Importing this loads the SDK.

The SDK's own stdio transport would let a server outlive a killed worker, and neither of its own bounds a message.
"""

import asyncio
import contextlib
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from clawmini.core import limits, text
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.runner import Exit, Launch, Run, Runner, settle
from clawmini.sandbox.secrets import Secrets

Broke = Callable[[str], None]

_TOO_LARGE = f"sent a message of over {text.size(limits.TOOL_RESULT_BYTES)}"
_FLOODED = "flooded the gateway with output"
_LAST_WORDS_BYTES = 400
_FOR_EVER_SECONDS = 10 * 365 * 86400

# It would log a server's broken messages whole, as often as they come. Each failure is reported once, by its caller.
logging.getLogger("mcp").setLevel(logging.CRITICAL)
logging.getLogger("client").setLevel(logging.CRITICAL)


class _Meter:
    def __init__(self, most_in_a_second: int) -> None:
        self._most = most_in_a_second
        self._second = self._count = 0

    def overflows(self, amount: int) -> bool:
        second = int(time.monotonic())
        self._second, self._count = second, amount + (self._count if second == self._second else 0)
        return self._count > self._most


class _Messages(Capture):
    """A server's standard output. A line that is no message, such as a banner, is passed over."""

    def __init__(self, folder: Path, broke: Broke) -> None:
        super().__init__(folder, Secrets())
        self.sender, self.receiver = anyio.create_memory_object_stream[SessionMessage](limits.MCP_MESSAGES)
        self.meter = _Meter(limits.MCP_MESSAGES)
        self._broke = broke
        self._line: bytearray | None = bytearray()

    def feed(self, piece: bytes) -> None:
        for number, part in enumerate(piece.split(b"\n")):
            if number and self._line is not None:
                line, self._line = self._line, bytearray()
                self._take(line)
            if self._line is None:
                return
            self._line += part
            if len(self._line) > limits.TOOL_RESULT_BYTES:
                self._give_up(_TOO_LARGE)

    def _take(self, line: bytearray) -> None:
        if self.meter.overflows(1):
            return self._give_up(_FLOODED)
        try:
            with contextlib.suppress(ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
                self.sender.send_nowait(SessionMessage(message))
        except anyio.WouldBlock:
            self._give_up(_FLOODED)
        return None

    def _give_up(self, why: str) -> None:
        self._line = None
        self._broke(why)


class _LastWords(Capture):
    """The end of a server's standard error, without its secrets."""

    def __init__(self, folder: Path, secrets: Secrets, broke: Broke) -> None:
        super().__init__(folder, secrets)
        self._meter = _Meter(limits.TOOL_RESULT_BYTES)
        self._broke = broke

    def _keep(self, piece: bytes) -> None:
        self.beginning = (self.beginning + piece)[-_LAST_WORDS_BYTES:]
        if self._meter.overflows(len(piece)):
            self._broke(_FLOODED)


async def _write(descriptor: int, data: bytes) -> None:
    loop, rest = asyncio.get_running_loop(), memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            has_room: asyncio.Future[None] = loop.create_future()
            loop.add_writer(descriptor, settle, has_room)
            try:
                await has_room
            finally:
                loop.remove_writer(descriptor)


def _account(ended: Exit) -> str:
    said = " ".join(ended.stderr.text().split())
    return ended.describe() + (f", saying: {text.visible(said).rstrip('.')}" if said else "")


@contextlib.asynccontextmanager
async def over_stdio(
    runner: Runner, launch: Launch, scratch: Path, secrets: Secrets, broke: Broke
) -> AsyncIterator[tuple[Any, Any]]:
    """Run the server under a keeper, in an empty directory. When the block ends, none of its processes is left."""
    name = os.urandom(6).hex()
    run = Run(name, scratch / name, secrets, asyncio.get_running_loop().time() + _FOR_EVER_SECONDS, asyncio.Future())
    with contextlib.ExitStack() as stack:
        (run.folder / "empty").mkdir(mode=0o700, parents=True)
        stack.callback(shutil.rmtree, run.folder, ignore_errors=True)
        os.mkfifo(run.folder / "input", 0o600)
        # Opened for reading too, since neither end of a named pipe opens by itself.
        stack.callback(os.close, pipe := os.open(run.folder / "input", os.O_RDWR | os.O_NONBLOCK))
        stack.callback(os.close, directory := os.open(run.folder / "empty", os.O_RDONLY))
        heard = _Messages(run.folder, broke)
        sender, outgoing = anyio.create_memory_object_stream[SessionMessage]()
        for stream in (heard.sender, heard.receiver, sender, outgoing):
            stack.enter_context(stream)

        async def serve() -> None:
            captures = heard, _LastWords(run.folder, secrets, broke)
            ended = await runner.run(launch, run, directory, run.folder / "input", captures)
            if ended.how != "stopped":  # Whoever stopped it knows better why.
                broke(_account(ended))

        async def speak() -> None:
            async for sent in outgoing:
                heard.meter.overflows(-1 if hasattr(sent.message, "method") else 0)  # Its answer is no flood.
                await _write(pipe, sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        serving, speaking = asyncio.create_task(serve()), asyncio.create_task(speak())
        try:
            yield heard.receiver, sender
        finally:
            speaking.cancel()
            run.request_stop()
            await asyncio.gather(serving, speaking, return_exceptions=True)


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: Any, broke: Broke) -> None:
        self._body = body
        self._broke = broke

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._body:
            size += len(piece)
            if size > limits.TOOL_RESULT_BYTES:
                self._broke(_TOO_LARGE)
                raise httpx2.ReadError(_TOO_LARGE)
            yield piece

    async def aclose(self) -> None:
        await self._body.aclose()


@contextlib.asynccontextmanager
async def over_http(url: str, headers: dict[str, str], broke: Broke) -> AsyncIterator[tuple[Any, Any]]:
    async def look_at(response: httpx2.Response) -> None:
        response.headers.pop("Content-Encoding", None)  # None was asked for, and it would get round the bound.
        response.stream = _BoundedBody(response.stream, broke)
        if response.status_code in (401, 403) and response.request.method == "POST":
            broke(f"refused the credentials, with HTTP {response.status_code}. Check the integration's `headers`")
        elif response.status_code >= 502 and response.request.method == "POST":  # A proxy has lost the server.
            broke(f"is out of reach, with HTTP {response.status_code}")

    timeout = httpx2.Timeout(None, connect=limits.PROXY_CONNECT_SECONDS)
    headers = {**headers, "Accept-Encoding": "identity"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [look_at]}) as http,
        streamable_http_client(url, http_client=http, max_sse_event_size=None) as streams,
    ):
        yield streams
