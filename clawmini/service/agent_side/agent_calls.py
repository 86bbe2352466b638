"""What a running agent may say and read. Who is calling comes from its turn's token, never from the call."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import msgspec

from clawmini.config.agents import Agent
from clawmini.core import events as e
from clawmini.core import limits, text, turns
from clawmini.core.content import Content, File, Message, ToolCall
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, Full, Refused, TooLarge
from clawmini.core.state import Chat, Turn
from clawmini.core.streams import chat_stream
from clawmini.sandbox import prefix
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import Secrets
from clawmini.service import once
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.service.talk.prompts import Prompt, as_blocks, prompts_of

Outcome = TypeVar("Outcome")

_HISTORY_FIELDS = ("id", "role", "content", "timestamp", "files", "sessionId")
_MOST_HISTORY = 200


class Delegation(Protocol):
    """A run that is there only to use a CLI's `connector`, without the tools that are `denied`."""

    connector: str
    denied: tuple[str, ...]

    async def objection(self, name: str, arguments: object) -> str | None: ...


@dataclass
class Caller:
    chat: str
    turn: Turn
    agent: Agent
    secrets: Secrets
    delegation: Delegation | None = None
    delegated_runs: set[asyncio.Task[Any]] = field(default_factory=set)
    shell_only_reads: bool = False
    posts: int = 0
    posted_bytes: int = 0
    decisions: int = 0
    waits_begun: int = 0
    waits_ended: int = 0
    routes_read: set[str] = field(default_factory=set)
    stored_rules: dict[str, tuple[object, str]] = field(default_factory=dict)

    @property
    def is_read_only(self) -> bool:
        return bool(self.turn.restrictions and self.turn.restrictions.read_only)

    def spend(self, size: int, posts: int = 1) -> None:
        self.posts += posts
        self.posted_bytes += size
        if self.posts > limits.AGENT_POSTS or self.posted_bytes > limits.AGENT_POST_BYTES:
            raise Full(
                f"One turn may post {limits.AGENT_POSTS:,} times and {text.size(limits.AGENT_POST_BYTES)}. "
                "End this turn."
            )

    @property
    def actor(self) -> e.Actor:
        return e.Actor("agent", "agent-api", self.agent.id)

    async def decide(self, runtime: Runtime, rule: Callable[[Decision[Chat]], Outcome]) -> Outcome:
        return await runtime.journal.decide(chat_stream(self.chat), self.actor, rule)


async def _post(runtime: Runtime, caller: Caller, event: e.Event, content: Content) -> None:
    def rule(chat: Decision[Chat]) -> None:
        turns.speaking(chat.state, caller.turn.id)
        chat.emit(event, content, cause=caller.turn.id)

    await caller.decide(runtime, rule)


def _checked_size(size: int) -> int:
    if size > limits.MESSAGE_BYTES:
        raise TooLarge(f"That is over the limit of {text.size(limits.MESSAGE_BYTES)}. Send it with `reply --file`.")
    return size


def _copy_out(runtime: Runtime, caller: Caller, path: str) -> File:
    home = Confined(caller.agent.directory)
    inside = home.inside(prefix.host_path(caller.agent.environment, path))
    data = home.read(inside, limits.ATTACHMENT_BYTES)
    caller.spend(len(data), posts=0)
    if caller.secrets.appear_in(data):
        raise Refused(f"{text.quote(inside)} holds a configured secret, which may not enter the log. Leave it out.")
    return File(runtime.workspace.relative(caller.agent.directory / inside), len(data), runtime.blobs.put(data))


async def reply(runtime: Runtime, caller: Caller, message: str, paths: list[str]) -> None:
    if not message.strip() and not paths:
        raise Refused("There is nothing to send. Give some text, or a file.")
    if len(paths) > limits.ATTACHMENTS:
        raise TooLarge(f"A reply may have {limits.ATTACHMENTS} files. Send the rest in another.")
    caller.spend(_checked_size(len(message.encode())))
    files = tuple([await asyncio.to_thread(_copy_out, runtime, caller, path) for path in paths])
    content = Message(caller.secrets.redact(message), files=files)
    await _post(runtime, caller, e.AgentReplied(caller.turn.id, caller.turn.session, caller.turn.subagent), content)


async def tool(runtime: Runtime, caller: Caller, name: str, payload: Any) -> None:
    caller.spend(_checked_size(len(msgspec.json.encode([name, payload]))))
    content = ToolCall(caller.secrets.redact(name), caller.secrets.redact_within(payload))
    await _post(runtime, caller, e.ToolUsed(caller.turn.id, caller.turn.session, caller.turn.subagent), content)


async def fetch_pending(runtime: Runtime, caller: Caller) -> str:
    """Take the session's queued messages, which then never run as turns."""
    stream = chat_stream(caller.chat)
    # They are read first, so that a message that cannot be read stays in the queue.
    waiting = turns.waiting_behind(await runtime.journal.state(stream), caller.turn.id)
    prompts: dict[int, list[Prompt]] = {}
    room = limits.PAGE_BYTES
    for turn in waiting:
        if room > 0:
            prompts[turn.id] = await prompts_of(runtime, stream.name, turn, caller.agent)
            room -= sum(len(prompt.text) for prompt in prompts[turn.id])

    def rule(chat: Decision[Chat]) -> list[int]:
        taken = [turn.id for turn in turns.waiting_behind(chat.state, caller.turn.id) if turn.id in prompts]
        for turn_id in taken:
            turns.deliver(chat, turn_id, to=caller.turn.id)
        return taken

    taken = await runs.persistently(once.deciding(runtime.journal, stream, caller.actor, rule)) if prompts else []
    return as_blocks([prompt.text for turn_id in taken for prompt in prompts[turn_id]])


async def history(runtime: Runtime, caller: Caller, limit: int, before: str | None) -> dict[str, Any]:
    if caller.turn.subagent:
        raise Forbidden("A subagent cannot read the chat. Say in your reply what you need to know.")
    if not 1 <= limit <= _MOST_HISTORY:
        raise Refused(f"The limit must be from 1 to {_MOST_HISTORY}.")
    found: list[dict[str, Any]] = []
    has_more, room = False, limits.PAGE_BYTES
    async with contextlib.aclosing(transcript.newest_first(runtime, caller.chat, before)) as lines:
        async for line in lines:
            if line["role"] == "legacy_log":  # The oldest transcripts have the agent's replies in these.
                line["role"] = line.get("displayRole")
            if line["role"] in ("user", "agent"):
                if has_more := len(found) == limit or room <= 0:
                    break
                room -= len(line["content"])
                found.append({name: line[name] for name in _HISTORY_FIELDS if name in line})
    return {"messages": found[::-1], "hasMore": has_more, "oldestId": found[-1]["id"] if found else None}
