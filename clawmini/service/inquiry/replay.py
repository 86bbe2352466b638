"""Playing a chat back from the live log."""

from collections.abc import AsyncGenerator

from clawmini.core.streams import chat_stream
from clawmini.service.inquiry.reading import Reading
from clawmini.service.inquiry.steps import Player
from clawmini.service.inquiry.wording import Json
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Flaw


async def steps(runtime: Runtime, chat_id: str, since: str | None, until: str | None) -> AsyncGenerator[Json, None]:
    """An unknown chat or time is refused here, before the first step."""
    reading = await Reading.of(runtime, chat_id)
    after, last = await reading.between(since, until)
    player = Player(await runtime.history.state_at(chat_stream(chat_id), after), reading.zone)
    return (
        reading.described(item) if isinstance(item, Flaw) else player.step(item.record, *reading.content(item))
        async for _, item in reading.read(after, last)
    )
