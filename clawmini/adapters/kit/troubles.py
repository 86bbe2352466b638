"""Passing trouble with a platform: how long to wait, and when it has lasted long enough to be logged."""

import asyncio
from collections.abc import Iterator

import structlog

from clawmini.adapters.kit.ledger import Ledger, Superseded
from clawmini.core import events as e
from clawmini.core import limits

_LOOK_SECONDS = 2

logger = structlog.get_logger()


def back_off() -> Iterator[float]:
    seconds = 1
    while True:
        yield seconds
        seconds = min(2 * seconds, limits.ADAPTER_BACK_OFF_SECONDS)


class Troubles:
    """Listening and sending fail apart, so each `part` has its own trouble."""

    def __init__(self, ledger: Ledger) -> None:
        self.has_connected = asyncio.Event()
        self._ledger = ledger
        self._open: dict[str, tuple[int, str]] = {}
        self._changed = asyncio.Event()

    def note(self, part: str, cause: str) -> None:
        if part not in self._open:
            logger.warning("adapter_trouble", adapter=self._ledger.settings.name, part=part, cause=cause)
        self._open[part] = self._open.get(part, (self._ledger.runtime.clock(), ""))[0], cause

    def clear(self, part: str) -> None:
        if self._open.pop(part, None) or not self.has_connected.is_set():
            self._changed.set()
        self.has_connected.set()

    async def watch(self) -> None:
        """Log a failure and its end, once each. This is also where an idle adapter learns that it is superseded."""
        ledger = self._ledger
        while True:
            self._changed.clear()
            adapter = await ledger.fresh_state()
            if adapter.worker != ledger.runtime.worker:
                raise Superseded
            since, cause = min(self._open.values(), default=(0, ""))
            has_lasted = self._open and ledger.runtime.clock() - since >= limits.SILENCE_SECONDS * 1000
            if has_lasted and (not adapter.failure or adapter.fails_for_good):
                await ledger.record(e.AdapterFailed(permanent=False), cause)
            elif not self._open and self.has_connected.is_set() and not adapter.is_connected:
                await ledger.record(e.AdapterConnected())
            try:
                async with asyncio.timeout(_LOOK_SECONDS if self._open else limits.HEARTBEAT_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                continue
