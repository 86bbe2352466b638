"""The user's side of subagents: how each is getting on, what it has done, and stopping it."""

import contextlib
import shutil
from collections.abc import Callable
from typing import Any

import msgspec

from clawmini.config.settings import Settings
from clawmini.core import subagents, text, turns
from clawmini.core.content import Message, ToolCall
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Damaged, NotFound
from clawmini.core.events import Actor
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.core.subagent_state import Subagent
from clawmini.sandbox.bubblewrap import SEARCH_PATH
from clawmini.service.runtime import Runtime
from clawmini.service.subagents.subagent_results import result_of, status_of
from clawmini.service.talk import transcript
from clawmini.service.times import timestamp
from clawmini.store.log import Lost

_TASK_CHARACTERS = 80


class Summary(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    """`task` is the beginning of its last prompt. The time is that of its last run, and the counts are of all."""

    id: str
    chat_id: str
    agent_id: str
    session_id: str
    created_at: str
    status: str
    phase: str
    task: str
    elapsed_seconds: float
    turns: int
    tool_calls: int
    usage: dict[str, int | float | None]
    parent_id: str | None = None
    profile: str | None = None


class Details(Summary, kw_only=True):
    prompt: str
    output: str
    error: str


async def _phase(runtime: Runtime, stream: str, chat: Chat, subagent: Subagent) -> str:
    live = subagents.live_turns(chat, subagent)
    if live and not any(turn.worker for turn in live):
        return "queued"
    if any(request.status == "pending" for request in subagents.open_requests(chat, subagent)):
        return "waiting for your answer"
    if any(subagents.is_busy(chat, child) for child in subagents.children(chat, subagent)):
        return "waiting for its subagents"
    if not live:
        return subagent.outcome or "failed"
    if subagent.using:
        with contextlib.suppress(Lost):
            name = (await runtime.log.content_at(stream, subagent.using, ToolCall)).name
            return f"using {text.shorten(text.visible(name), _TASK_CHARACTERS // 2)}"
    return "working"


async def _prompt(runtime: Runtime, stream: str, subagent: Subagent) -> str:
    try:
        return (await runtime.log.content_at(stream, subagent.prompted, Message)).text
    except Lost as lost:
        return str(lost)


async def summary(runtime: Runtime, chat_id: str, chat: Chat, subagent: Subagent) -> Summary:
    stream, origin, used = chat_stream(chat_id).name, subagent.origin, subagent.usage
    is_active = bool(subagents.live_turns(chat, subagent))
    until = runtime.clock() if is_active else subagent.ended_at or subagent.began_at
    task = " ".join((await _prompt(runtime, stream, subagent))[: 10 * _TASK_CHARACTERS].split())
    tokens = {"inputTokens": used.input_tokens, "outputTokens": used.output_tokens, "cachedTokens": used.cached_tokens}
    return Summary(
        id=subagent.id,
        chat_id=chat_id,
        agent_id=origin.agent,
        session_id=origin.session,
        created_at=timestamp(subagent.created_at),
        status="active" if is_active else status_of(subagent.outcome),
        phase=await _phase(runtime, stream, chat, subagent),
        task=text.shorten(text.visible(task), _TASK_CHARACTERS),
        elapsed_seconds=max(0, until - subagent.began_at) / 1000,
        turns=subagent.turns,
        tool_calls=subagent.tool_calls,
        usage={**tokens, "cost": used.cost},
        parent_id=origin.parent,
        profile=origin.profile,
    )


async def active(runtime: Runtime, chat_id: str, chat: Chat) -> list[Summary]:
    working = (subagent for subagent in chat.subagents.by_id.values() if subagents.live_turns(chat, subagent))
    return [await summary(runtime, chat_id, chat, subagent) for subagent in working]


async def _chats(runtime: Runtime, chat_id: str | None) -> dict[str, Chat]:
    if chat_id:
        return {chat_id: await runtime.journal.state(chat_stream(chat_id))}
    found = {}
    for name in await runtime.views.automated_chats():
        with contextlib.suppress(Damaged):
            found[name] = await runtime.journal.state(chat_stream(name))
    return found


async def listing(runtime: Runtime, chat_id: str | None) -> list[Summary]:
    """Those of one chat or of all, oldest first."""
    chats = (await _chats(runtime, chat_id)).items()
    found = [await summary(runtime, name, chat, one) for name, chat in chats for one in chat.subagents.by_id.values()]
    return sorted(found, key=lambda subagent: subagent.created_at)


def _named(chats: dict[str, Chat], typed: str) -> tuple[str, Subagent]:
    every = [(name, subagent) for name, chat in chats.items() for subagent in chat.subagents.by_id.values()]
    found = [pair for pair in every if pair[1].id == typed] or [pair for pair in every if pair[1].id.startswith(typed)]
    if not found:
        raise NotFound(f"There is no subagent {typed[:80]!r}. /subagents and `clawmini subagents list` show them.")
    if len(found) > 1:
        choices = ", ".join(f"{subagent.id} in {name}" for name, subagent in found[:5])
        raise Conflict(f"{typed!r} fits several subagents: {choices}. Give more of the id, or name the chat.")
    return found[0]


async def find(runtime: Runtime, chat_id: str | None, typed: str) -> tuple[str, Chat, Subagent]:
    chats = await _chats(runtime, chat_id)
    name, subagent = _named(chats, typed)
    return name, chats[name], subagent


async def details(runtime: Runtime, chat_id: str, chat: Chat, subagent: Subagent) -> Details:
    stream, shown = chat_stream(chat_id).name, await summary(runtime, chat_id, chat, subagent)
    output = error = ""
    if subagent.ended and shown.status != "active":
        try:
            result = await result_of(runtime, await runtime.log.entry(stream, subagent.ended))
            output, error = result.output, result.error
        except Lost as lost:
            error = str(lost)
    prompt = await _prompt(runtime, stream, subagent)
    return Details(**msgspec.structs.asdict(shown), prompt=prompt, output=output, error=error)


async def tail(
    runtime: Runtime, chat_id: str, subagent: Subagent, limit: int, since: str | None = None, room: int | None = None
) -> list[transcript.Line]:
    """Its last `limit` lines, or all for 0, oldest first, as far as they fit into `room` characters."""
    start = max((subagent.spawned, 0), transcript.place_of(since or "0"))
    found: list[transcript.Line] = []
    size = 0
    async with contextlib.aclosing(transcript.newest_first(runtime, chat_id, with_subagents=True)) as lines:
        async for line in lines:
            if transcript.place_of(line["id"]) <= start or 0 < limit == len(found) or (room and size > room):
                break
            if line.get("subagentId") == subagent.id:
                found.append(line)
                size += len(line["content"])
    return found[::-1]


def stopping(chat_id: str, typed: str, cause: int | None) -> Callable[[Decision[Chat]], tuple[str, bool]]:
    def rule(chat: Decision[Chat]) -> tuple[str, bool]:
        subagent = _named({chat_id: chat.state}, typed)[1]
        return subagent.id, turns.stop_subagent(chat, subagent, cause, tells_parent=True)

    return rule


async def stop(runtime: Runtime, actor: Actor, chat_id: str | None, typed: str) -> dict[str, Any]:
    name, _, subagent = await find(runtime, chat_id, typed)
    subagent_id, stopped = await runtime.journal.decide(chat_stream(name), actor, stopping(name, subagent.id, None))
    return {"id": subagent_id, "chatId": name, "stopped": stopped}


def _missing_programs(settings: Settings) -> list[str]:
    """Some CLIs would download these, which their sandbox does not allow."""
    from clawmini.agents.drivers import DRIVERS

    in_use = {agent.file.driver for agent in settings.agents.values() if agent.environment.kind == "bubblewrap"}
    users: dict[str, list[str]] = {}
    for driver in sorted(filter(None, in_use)):
        for package, names in DRIVERS[driver].search_packages.items():
            if not any(shutil.which(name, path=SEARCH_PATH) for name in names):
                users.setdefault(package, []).append(driver)
    return [
        f"Without the package {package}, {' and '.join(drivers)} cannot search. Install it."
        for package, drivers in users.items()
    ]


def profiles(runtime: Runtime) -> dict[str, Any]:
    settings = runtime.settings.current()
    loaded = settings.profiles
    listed = [
        {
            "name": profile.name,
            "description": profile.description,
            "tools": profile.tools,
            "refusedTools": profile.refused_tools,
            "model": profile.model or settings.file.research_model,
        }
        for profile in (loaded.by_name.values() if loaded else ())
    ]
    problems = [*loaded.broken.values(), *_missing_programs(settings)] if loaded else []
    return {"enabled": bool(loaded), "profiles": listed, "problems": problems}
