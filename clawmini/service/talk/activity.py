"""What a chat is busy with."""

import contextlib
import functools
from collections.abc import AsyncGenerator
from typing import Any

from clawmini.core.streams import chat_stream
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.subagents import subagent_views
from clawmini.service.talk import transcript

_WAIT_SECONDS = 30


async def now(runtime: Runtime, chat_id: str) -> dict[str, Any]:
    """A client that follows the transcript from `since` misses nothing that happened after this state."""
    seq, line = await transcript.end_of(runtime, chat_id)
    chat = await runtime.journal.state(chat_stream(chat_id))
    agent_id = runtime.settings.chat(chat_id).agent
    agent = runtime.settings.current().agents.get(agent_id)
    session = chat.session_of(agent_id)
    return {
        "chatId": chat_id,
        "agent": agent_id,
        "template": agent and agent.file.extends,
        "driver": agent and agent.file.driver,
        "persona": agent and agent.file.persona,
        "environment": agent and agent.environment.name,
        "confined": agent and agent.is_confined,
        "sandboxIsOff": chat.grants_of(agent_id, session).sandbox_is_off,
        "askMode": chat.ask_mode,
        "policies": sorted(agent.policies) if agent else [],
        "sessionId": session,
        "running": [str(turn.id) for turn in chat.running],
        "queued": [str(turn.id) for turn in chat.queued],
        "held": [str(turn.id) for turn in chat.queued if turn.is_held],
        "putOff": [str(turn.id) for turn in chat.queued if turn.is_put_off],
        "subagents": await subagent_views.active(runtime, chat_id, chat),
        "requests": {request.id: request.status for request in chat.requests.values()},
        "cardIds": [str(request.opened) for request in chat.pending],
        "since": f"{seq}.{line}",
    }


async def live_text(runtime: Runtime, chat_id: str) -> AsyncGenerator[dict[str, Any], None]:
    """What the chat's agents write from now on, piece by piece."""
    async with contextlib.aclosing(runtime.live.follow(chat_id)) as pieces:
        async for piece in pieces:
            if not await transcript.is_silent(runtime, chat_stream(chat_id).name, piece.turn):
                yield {"chatId": chat_id, "turnId": str(piece.turn), "text": piece.text}


async def heartbeats(runtime: Runtime, chat_id: str) -> AsyncGenerator[dict[str, Any], None]:
    """The chat's heartbeats from now on. None is ever replayed."""
    position = await runs.persistently(runtime.heartbeats.position)
    while True:
        position, beats = await runs.persistently(functools.partial(runtime.heartbeats.since, position, _WAIT_SECONDS))
        for beat in beats:
            if beat.chat == chat_id:
                yield {"chatId": chat_id, "turnId" if beat.kind == "turn" else "requestId": beat.run}
