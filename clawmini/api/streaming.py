"""Answers that last: server-sent events, and lines of JSON for long work."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

from clawmini.api.http import describe

_KEEP_ALIVE_SECONDS = 15
_PROGRESS_SECONDS = 0.2


async def _opened(request: web.Request, content_type: str) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": content_type, "Cache-Control": "no-cache"})
    await response.prepare(request)
    return response


def as_event(item: dict[str, Any]) -> bytes:
    identity = f"id: {item['id']}\n".encode() if "id" in item else b""
    return identity + b"data: " + msgspec.json.encode(item) + b"\n\n"


async def server_sent(request: web.Request, items: AsyncGenerator[dict[str, Any] | bytes, None]) -> web.StreamResponse:
    """Each item is read only once the last is written, so a slow subscriber holds up nothing but itself."""
    response = await _opened(request, "text/event-stream")

    async def keep_alive() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await response.write(b": waiting\n\n")
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)

    pinging = asyncio.create_task(keep_alive())
    try:
        async with contextlib.aclosing(items):
            async for item in items:
                await response.write(item if isinstance(item, bytes) else as_event(item))
    except ConnectionError:
        pass
    except Exception as error:  # The status has been sent, so the stream can only end. Its reader connects again.
        with contextlib.suppress(ConnectionError):
            await response.write(b": " + msgspec.json.encode(describe(error)[1]) + b"\n\n")
    finally:
        pinging.cancel()
    return response


async def json_lines(request: web.Request, items: AsyncGenerator[Any, None]) -> web.StreamResponse:
    """A failure part-way shows as a last line with `error`."""
    response = await _opened(request, "application/x-ndjson")
    with contextlib.suppress(ConnectionError):
        try:
            async with contextlib.aclosing(items):
                async for item in items:
                    await response.write(msgspec.json.encode(item) + b"\n")
        except ConnectionError:
            raise
        except Exception as error:
            await response.write(msgspec.json.encode(describe(error)[1]) + b"\n")
    return response


async def with_progress(
    work: Callable[[Callable[[int], None]], Awaitable[Any]], total: int
) -> AsyncGenerator[dict[str, Any], None]:
    """Lines with `done` and `total` while the work runs, and then one with its `result`."""
    done = [0]
    task = asyncio.ensure_future(work(lambda count: done.__setitem__(0, count)))
    try:
        while not (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[0]:
            yield {"done": done[0], "total": total}
        yield {"result": task.result()}
    finally:
        task.cancel()
