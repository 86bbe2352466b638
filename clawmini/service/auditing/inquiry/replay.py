"""Playing a chat back from the live log."""

from collections.abc import AsyncGenerator

from clawmini.core.streams import chat_stream
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.steps import Player
from clawmini.service.auditing.inquiry.wording import Json
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Flaw


async def steps(runtime: Runtime, chat_id: str, since: str | None, until: str | None) -> AsyncGenerator[Json, None]:
    """An unknown chat or time is refused here, before the first step."""
    reading = await Reading.of(runtime, chat_id)
    return await _played(reading, chat_id, *await reading.between(since, until))


async def up_to(runtime: Runtime, chat_id: str, seq: int, count: int) -> tuple[list[Json], int]:
    """The `count` steps that end with this one, or with the last for 0, and the number of the chat's last."""
    reading = await Reading.of(runtime, chat_id)
    end = await reading.end()
    last = min(seq, end) or end
    return [step async for step in await _played(reading, chat_id, max(0, last - count), last)], end


async def _played(reading: Reading, chat_id: str, after: int, last: int) -> AsyncGenerator[Json, None]:
    player = Player(await reading.runtime.history.state_at(chat_stream(chat_id), after), reading.zone)
    return (
        reading.described(item) if isinstance(item, Flaw) else player.step(item.record, *reading.content(item))
        async for _, item in reading.read(after, last)
    )
