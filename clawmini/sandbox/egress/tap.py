"""Copies of what is posted to some destinations, for whoever runs the proxy. The requests go on unchanged."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from clawmini.core import limits, network
from clawmini.core.network import Destination


@dataclass
class Copy:
    """`headers` are as the client sent them. The body of one that `is_too_large` is not kept."""

    destination: Destination
    path: str
    query: str
    headers: list[tuple[bytes, bytes]]
    body: bytearray = field(default_factory=bytearray)
    is_too_large: bool = False
    is_whole: bool = False


class Tap:
    """All the copies that are under way or waiting share one limit, however many connections there are."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._whole: asyncio.Queue[Copy | None] = asyncio.Queue()
        self._held = 0
        self._is_open = True

    def watches(self, destination: Destination) -> bool:
        return self._is_open and network.allowing(self._patterns, destination) is not None

    def _release(self, copy: Copy) -> None:
        self._held -= len(copy.body)

    @contextlib.contextmanager
    def copying(self, copy: Copy) -> Iterator[None]:
        try:
            yield
        finally:
            if not copy.is_whole:
                self._release(copy)

    def add(self, copy: Copy, piece: bytes | None) -> None:
        """None ends the body."""
        if piece is None:
            if self._is_open and self._whole.qsize() < limits.PROXY_CONNECTIONS:
                copy.is_whole = True
                self._whole.put_nowait(copy)
        elif self._held + len(piece) > limits.CAPTURE_BYTES:
            self._release(copy)
            copy.body, copy.is_too_large = bytearray(), True
        elif not copy.is_too_large:
            self._held += len(piece)
            copy.body += piece

    async def next(self) -> Copy | None:
        """None once it is closed and empty."""
        if copy := await self._whole.get():
            self._release(copy)
        return copy

    def close(self) -> None:
        self._is_open = False
        self._whole.put_nowait(None)
