"""Waking whoever waits on a stream. One blocking read of the feed serves the whole process, and holds no events."""

import asyncio
import contextlib

from clawmini.core.errors import Unavailable
from clawmini.store.connection import RETRY_SECONDS
from clawmini.store.log import Link, Log

_LOOK_AGAIN_SECONDS = 5


class Changes:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._newest: dict[str, int] = {}
        self._waiters: dict[str, asyncio.Event] = {}

    def newest(self, stream: str) -> int | None:
        """The last sequence number heard of. It is a hint from the feed, and proves nothing."""
        return self._newest.get(stream)

    def announce(self, stream: str, seq: int) -> None:
        if self._newest.get(stream) != seq:
            self._newest[stream] = seq
            if waiting := self._waiters.pop(stream, None):
                waiting.set()

    def hear(self, links: list[Link]) -> None:
        for stream, seq in {link.stream: link.seq for link in links}.items():
            self.announce(stream, seq)

    async def wait(self, stream: str, seen: int | None) -> bool:
        """Wait a while for `newest` to differ from `seen`. Return whether it does."""
        if self.newest(stream) == seen:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                    await self._waiters.setdefault(stream, asyncio.Event()).wait()
        return self.newest(stream) != seen

    async def run(self) -> None:
        """Read the feed. A process with a dispatcher needs no second reader, since that one passes on all it hears."""
        position: int | None = None
        while True:
            try:
                if position is None:
                    position = await self._log.feed_head()
                    self._wake_all()
                links = await self._log.links(position, wait=30)
                position = links[-1].position if links else min(position, await self._log.feed_head())
            except Unavailable:
                position = None
                await asyncio.sleep(RETRY_SECONDS)
                continue
            self.hear(links)

    def _wake_all(self) -> None:
        self._newest.clear()
        while self._waiters:
            self._waiters.popitem()[1].set()
