"""An agent's side of subagents: starting them, waiting for them and ending them."""

import asyncio
import contextlib
import uuid
from typing import Any

import msgspec

from clawmini.config.profiles import DEFAULT_PROFILE, Profile
from clawmini.config.settings import Settings
from clawmini.config.validation import did_you_mean
from clawmini.config.workspace import check_name
from clawmini.core import limits, subagents, text, turns
from clawmini.core.content import Brief, Message
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Damaged, Forbidden, NotFound, Refused, SettingsError, TooLarge
from clawmini.core.events import Restrictions
from clawmini.core.restrictions import RESEARCH, combined
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream, directory_stream
from clawmini.core.subagent_state import Subagent
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import placing, runs
from clawmini.service.runtime import Runtime
from clawmini.service.subagents import subagent_views
from clawmini.service.subagents.subagent_results import Result, result_of

_LOOK_FOR_DEADLOCK_SECONDS = 2


class Spawning(msgspec.Struct, forbid_unknown_fields=True):
    """An empty `profile` is the default one. A misspelt key must not start a subagent that can write."""

    prompt: str
    agent: str | None = None
    id: str | None = None
    profile: str | None = None
    wait: bool = True


class Sending(msgspec.Struct, forbid_unknown_fields=True):
    prompt: str
    wait: bool = True


def _profile(settings: Settings, name: str) -> Profile:
    if settings.profiles is None:
        raise Forbidden("Research profiles are off. The user turns them on with `clawmini subagents profiles enable`.")
    if name in settings.profiles.by_name:
        return settings.profiles.by_name[name]
    if name in settings.profiles.broken:
        raise SettingsError(settings.profiles.broken[name])
    raise NotFound(f"There is no profile {name[:80]!r}. {did_you_mean(name[:80], settings.profiles.by_name)}")


def _message(runtime: Runtime, caller: Caller, prompt: str) -> Message:
    if not prompt.strip():
        raise Refused("The prompt is empty. Say what the subagent is to do: it knows nothing of your conversation.")
    if len(prompt.encode()) > limits.MESSAGE_BYTES:
        raise TooLarge(f"The prompt is over the limit of {text.size(limits.MESSAGE_BYTES)}. Name a file in it instead.")
    caller.spend(len(prompt))
    return Message(known_secrets(runtime, runtime.settings.current()).redact(prompt))


async def spawn(runtime: Runtime, caller: Caller, spawning: Spawning) -> dict[str, Any]:
    """`waits` tells the client to block, which a chat's own agent never does for a spawn."""
    settings, message = runtime.settings.current(), _message(runtime, caller, spawning.prompt)
    subagent_id = str(uuid.uuid4()) if spawning.id is None else check_name("subagent id", spawning.id)
    profile = None if spawning.profile is None else _profile(settings, spawning.profile or DEFAULT_PROFILE)
    name, restrictions, brief = None, None, None
    if profile:
        name, restrictions = profile.name, combined(RESEARCH, Restrictions(tools=profile.tools))
        brief = Brief(caller.secrets.redact(profile.instructions), profile.model or settings.file.research_model or "")
    agent = placing.delegate(settings, caller.agent.id, spawning.agent or caller.agent.id)
    placing.check_enforceable(agent, combined(restrictions, caller.turn.restrictions))
    session, waits = str(uuid.uuid4()), spawning.wait and caller.turn.subagent is not None

    def rule(chat: Decision[Chat]) -> None:
        turn = turns.speaking(chat.state, caller.turn.id)
        subagent = subagents.spawn(chat, turn, subagent_id, agent.id, session, name, restrictions, brief)
        subagents.prompt(chat, turn, subagent, message, waits=waits)

    await caller.decide(runtime, rule)
    return {"id": subagent_id, "waits": waits}


def _child(chat: Chat, caller: Caller, subagent_id: str) -> Subagent:
    return subagents.child(chat, turns.speaking(chat, caller.turn.id), subagent_id)


async def send(runtime: Runtime, caller: Caller, subagent_id: str, sending: Sending) -> None:
    settings, message = runtime.settings.current(), _message(runtime, caller, sending.prompt)

    def rule(chat: Decision[Chat]) -> None:
        subagent = _child(chat.state, caller, subagent_id)
        agent = placing.delegate(settings, caller.agent.id, subagent.origin.agent)
        placing.check_enforceable(agent, combined(subagent.origin.restrictions, caller.turn.restrictions))
        subagents.prompt(chat, turns.speaking(chat.state, caller.turn.id), subagent, message, waits=sending.wait)

    await caller.decide(runtime, rule)


async def _chats_in_the_way(runtime: Runtime, chat_id: str) -> set[str]:
    """The other chats that work in a directory which one of this chat's subagents waits for."""
    agents, found = runtime.settings.current().agents, set()
    waiting = turns.startable(await runtime.journal.state(chat_stream(chat_id)))
    for agent_id in {turn.agent for turn in waiting if turn.subagent} & agents.keys():
        path = runtime.workspace.relative(agents[agent_id].directory)
        holder = (await runtime.journal.state(directory_stream(path))).chat
        if holder and holder != chat_id and turns.works_in(await runtime.journal.state(chat_stream(holder)), path):
            found.add(holder)
    return found


async def _is_in_a_circle(runtime: Runtime, chat_id: str) -> bool:
    seen: set[str] = set()
    ahead = {chat_id}
    while ahead and chat_id not in seen:
        with contextlib.suppress(Damaged):  # A damaged chat's turns are being killed.
            found = await _chats_in_the_way(runtime, ahead.pop())
            ahead |= found - seen
            seen |= found
    return chat_id in seen


async def wait(runtime: Runtime, caller: Caller, subagent_id: str) -> Result:
    """Wait for the end of a run. Its result then needs no turn of its own."""
    stream = chat_stream(caller.chat)

    def is_over(chat: Chat) -> bool:
        return not subagents.live_turns(chat, _child(chat, caller, subagent_id))

    async def take() -> Result:
        await runtime.journal.state(stream)
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_FOR_DEADLOCK_SECONDS):
                    ended = _child(await runtime.journal.until(stream, is_over), caller, subagent_id).ended
                    break
            if await _is_in_a_circle(runtime, caller.chat):
                raise Conflict(
                    "A subagent needs a directory that another chat works in, and that chat is waiting for yours. "
                    "End your turn: the subagent then runs, and its result comes as a message."
                )
        if ended is None:
            raise NotFound(f"The result of {subagent_id} was lost with a part of the log. Send it the prompt again.")
        result = await result_of(runtime, await runtime.log.entry(stream.name, ended))

        def deliver(chat: Decision[Chat]) -> None:
            turns.speaking(chat.state, caller.turn.id)  # A connection that outlives its turn must not take the result.
            turns.deliver(chat, ended, to=caller.turn.id)

        await caller.decide(runtime, deliver)
        return result

    return await runs.persistently(take)


async def stop(runtime: Runtime, caller: Caller, subagent_id: str) -> bool:
    return await caller.decide(
        runtime, lambda chat: turns.stop_subagent(chat, _child(chat.state, caller, subagent_id), caller.turn.id)
    )


async def delete(runtime: Runtime, caller: Caller, subagent_id: str) -> None:
    await caller.decide(
        runtime, lambda chat: turns.delete_subagent(chat, _child(chat.state, caller, subagent_id), caller.turn.id)
    )


async def listing(runtime: Runtime, caller: Caller, *, blocking: bool) -> list[subagent_views.Summary]:
    """`blocking` leaves those that a subagent should see to their end before it ends itself."""
    chat = await runtime.journal.state(chat_stream(caller.chat))
    own = subagents.owned_by(chat, turns.speaking(chat, caller.turn.id))
    if blocking:
        own = [subagent for subagent in own if caller.turn.subagent and subagents.live_turns(chat, subagent)]
    return [await subagent_views.summary(runtime, caller.chat, chat, subagent) for subagent in own]


async def tail(runtime: Runtime, caller: Caller, subagent_id: str, limit: int) -> list[dict[str, Any]]:
    subagent = _child(await runtime.journal.state(chat_stream(caller.chat)), caller, subagent_id)
    return await subagent_views.tail(runtime, caller.chat, subagent, limit, room=limits.PAGE_BYTES)
