"""The typing indicator. It follows heartbeats as they come, so catching up replays none."""

import asyncio
import contextlib
import functools
import time

from clawmini.adapters.kit.ledger import Ledger
from clawmini.adapters.platform import Platform, Trouble
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.running import runs

_WAIT_SECONDS = 30
_LATE_SECONDS = 2


class Typing:
    def __init__(self, ledger: Ledger, platform: Platform) -> None:
        self._ledger = ledger
        self._platform = platform
        self._beats: dict[str, float] = {}

    async def run(self) -> None:
        heartbeats = self._ledger.runtime.heartbeats
        position = await runs.persistently(heartbeats.position)
        async with asyncio.TaskGroup() as typists:
            while True:
                position, beats = await runs.persistently(functools.partial(heartbeats.since, position, _WAIT_SECONDS))
                for beat in beats:
                    channel = self._ledger.destination(await self._ledger.state(), beat.chat)
                    if channel is not None:
                        if beat.chat not in self._beats:
                            typists.create_task(self._keep_typing(beat.chat, channel))
                        self._beats[beat.chat] = time.monotonic()

    async def _keep_typing(self, chat_id: str, channel: str) -> None:
        """Each call has its period and no more, so one that stalls cannot go out long after the turn has ended."""
        journal, stream = self._ledger.runtime.journal, chat_stream(chat_id)

        def is_busy(chat: Chat) -> bool:
            is_writing = any(turn.id not in chat.timetable.closings for turn in chat.running)
            return is_writing or any(request.worker for request in chat.requests.values())

        try:
            while time.monotonic() - self._beats[chat_id] < limits.HEARTBEAT_SECONDS + _LATE_SECONDS:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._platform.typing_seconds):
                        if not is_busy(await journal.state(stream)):
                            return
                        call = asyncio.create_task(self._show(channel))
                        try:
                            await journal.until(stream, lambda chat: not is_busy(chat))
                        finally:
                            call.cancel()
                        return
        except Refused:
            return
        finally:
            del self._beats[chat_id]

    async def _show(self, channel: str) -> None:
        with contextlib.suppress(Trouble):
            await self._platform.show_typing(channel or await self._platform.direct_channel())
