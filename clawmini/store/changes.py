"""Waking whoever waits on a stream. One blocking read of the feed serves the whole process, and holds no events."""

import asyncio
import contextlib

from clawmini.core.errors import Unavailable
from clawmini.store.connection import RETRY_SECONDS
from clawmini.store.log import PAGE, Link, Log

_LOOK_AGAIN_SECONDS = 5
_BURST_SECONDS = 0.005


class Changes:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._newest: dict[str, int] = {}
        self._waiters: dict[str, asyncio.Event] = {}
        self._own: dict[int, Link] = {}
        self._has_own = asyncio.Event()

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

    def note_own(self, links: list[Link]) -> None:
        if len(self._own) > PAGE:
            self.forget_own()
        self._own.update((link.position, link) for link in links)
        self._has_own.set()

    def forget_own(self) -> None:
        self._own.clear()

    async def own_after(self, position: int) -> list[Link]:
        """The links that follow `position`, as far as this process made them. If there are none, read the feed.

        One append of ours is mostly followed by another, so that gets a moment. It spares a turn three reads.
        """
        if position == max(self._own, default=None):
            self._has_own.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_BURST_SECONDS):
                    await self._has_own.wait()
        links: list[Link] = []
        while link := self._own.get(position + len(links) + 1):
            links.append(link)
        self._own = {at: link for at, link in self._own.items() if at > position}
        return links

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
