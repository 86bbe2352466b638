"""A chat's transcript for many subscribers. Those that keep up share one reader, and any other reads the log alone."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from clawmini.api.streaming import as_event
from clawmini.core import limits
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript

Place = tuple[int, int]

_SECONDS_FOR_EACH = 0.001  # Lines gather this long for each further subscriber, which bounds the server's share.
_BATCH_BYTES = 32 * limits.KIB


@dataclass
class _Batch:
    """Once `ready`, it has all lines from after `since` up to its last."""

    since: Place
    events: list[tuple[Place, bytes]] = field(default_factory=list)
    size: int = 0
    ready: asyncio.Event = field(default_factory=asyncio.Event)


class _Audience:
    def __init__(self, runtime: Runtime, chat_id: str, end: Place) -> None:
        self.members = 0
        self.coming = _Batch(end)
        self.reader = asyncio.create_task(self._read(runtime, chat_id, end))
        self.reader.add_done_callback(lambda _: self.coming.ready.set())

    async def _read(self, runtime: Runtime, chat_id: str, end: Place) -> None:
        async with contextlib.aclosing(transcript.follow(runtime, chat_id, end)) as lines:
            async for line in lines:
                batch, event = self.coming, as_event(line)
                batch.events.append((transcript.place_of(line["id"]), event))
                batch.size += len(event)
                if batch.size > _BATCH_BYTES:
                    self._publish(batch)
                    await asyncio.sleep(0)
                elif len(batch.events) == 1:
                    asyncio.get_running_loop().call_later((self.members - 1) * _SECONDS_FOR_EACH, self._publish, batch)

    def _publish(self, batch: _Batch) -> None:
        if not batch.ready.is_set():
            self.coming = _Batch(batch.events[-1][0])
            batch.ready.set()


class Audiences:
    def __init__(self) -> None:
        self._of_chat: dict[str, _Audience] = {}

    async def follow(self, runtime: Runtime, chat_id: str, after: Place) -> AsyncGenerator[bytes, None]:
        """Server-sent events for the lines after a place. Nothing is kept for a subscriber that has stalled."""
        end = await runs.persistently(lambda: transcript.end_of(runtime, chat_id))
        if (audience := self._of_chat.get(chat_id)) is None:
            audience = self._of_chat[chat_id] = _Audience(runtime, chat_id, end)
        audience.members += 1
        try:
            while not audience.reader.done():
                if after >= (batch := audience.coming).since:
                    await batch.ready.wait()
                    if events := [event for place, event in batch.events if place > after]:
                        after = batch.events[-1][0]
                        yield b"".join(events)
                    continue
                async with contextlib.aclosing(transcript.follow(runtime, chat_id, after)) as lines:
                    async for line in lines:
                        yield as_event(line)
                        if (after := transcript.place_of(line["id"])) >= audience.coming.since:
                            break
            audience.reader.result()
        finally:
            audience.members -= 1
            if (not audience.members or audience.reader.done()) and self._of_chat.get(chat_id) is audience:
                del self._of_chat[chat_id]
                audience.reader.cancel()
