"""What was queued, running, open and granted at one moment."""

import msgspec

from clawmini.core.errors import Refused
from clawmini.core.events import event_id
from clawmini.core.state import Chat, Request, Turn
from clawmini.core.streams import chat_of, chat_stream, is_chat
from clawmini.service.approvals.kinds import kind_of, pinned_by
from clawmini.service.auditing.inquiry.places import is_event_id
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.times import local_time
from clawmini.service.auditing.inquiry.wording import Json
from clawmini.service.runtime import Runtime
from clawmini.store.log import Lost


class TurnThen(msgspec.Struct, rename="camel"):
    """`prompts` are the events that it was to answer, each with its `id` and `summary`."""

    id: int
    agent: str
    session: str
    source: str
    queued_at: str
    stopping: bool
    prompts: list[dict[str, str]]


class RequestThen(msgspec.Struct, rename="camel"):
    """`args` is None where they were erased."""

    id: str
    kind: str
    policy: str
    args: list[str] | None
    agent: str
    status: str
    opened_at: str
    expires_at: str


class GrantsThen(msgspec.Struct, rename="camel"):
    agent: str
    session: str
    allowed: tuple[str, ...]
    rejected: tuple[str, ...]
    sandbox_is_off: bool
    keys: list[str]
    drives_browser: bool


class ChatThen(msgspec.Struct, rename="camel"):
    id: str
    exists: bool
    last_event: str | None
    running: list[TurnThen]
    queued: list[TurnThen]
    requests: list[RequestThen]
    grants: list[GrantsThen]


class Moment(msgspec.Struct, rename="camel"):
    """The state just after `event`, which is the last before `time`, or None before the first."""

    time: str
    event: Json | None
    chats: list[ChatThen]


async def _prompt(reading: Reading, stream: str, seq: int) -> dict[str, str]:
    try:
        summary = reading.described(await reading.runtime.log.entry(stream, seq))["summary"]
    except Lost as lost:
        summary = f"[{lost.flaw.what}]"
    return {"id": event_id(stream, seq), "summary": summary}


async def _turn(reading: Reading, stream: str, turn: Turn) -> TurnThen:
    prompts = [await _prompt(reading, stream, seq) for seq in turn.prompts]
    queued_at = local_time(turn.queued_at, reading.zone)
    return TurnThen(turn.id, turn.agent, turn.session, turn.source, queued_at, bool(turn.stop), prompts)


async def _request(reading: Reading, request: Request) -> RequestThen:
    filed = request.filed
    try:
        args = kind_of(filed.kind).words(filed, await pinned_by(reading.runtime, request))
    except Lost:
        args = None
    opened_at, expires_at = (local_time(time, reading.zone) for time in (request.filed_at, filed.expires_at))
    return RequestThen(request.id, filed.kind, filed.name, args, filed.agent, request.status, opened_at, expires_at)


def _grants(chat: Chat, now: int) -> list[GrantsThen]:
    found = []
    for key, grants in chat.grants.items():
        agent, _, session = key.partition("/")
        keys = [key for key, grant in grants.by_key.items() if grant.until is None or grant.until > now]
        parts = (grants.allowed, grants.rejected, grants.sandbox_is_off, keys, grants.drives_browser)
        if any(parts):
            found.append(GrantsThen(agent, session, *parts))
    return found


async def _chat(reading: Reading, chat_id: str, seq: int, now: int) -> ChatThen:
    stream = chat_stream(chat_id)
    chat = await reading.runtime.history.state_at(stream, seq)
    return ChatThen(
        id=chat_id,
        exists=chat.exists,
        last_event=event_id(stream.name, seq) if seq else None,
        running=[await _turn(reading, stream.name, turn) for turn in chat.running],
        queued=[await _turn(reading, stream.name, turn) for turn in chat.queued],
        requests=[await _request(reading, request) for request in chat.requests.values()],
        grants=_grants(chat, now),
    )


async def state_at(runtime: Runtime, at: str, chat_id: str | None) -> Moment:
    """`at` is an event's id or a time. A chat that was deleted by then is left out, unless it is named or at work."""
    reading, history = await Reading.of(runtime, chat_id), runtime.history
    event: Json | None = None
    if is_event_id(at):
        entry = await reading.entry(at)
        time, position, event = entry.record.time, await reading.position_of(entry), reading.described(entry)
    else:
        span, now = reading.span(at), runtime.clock()
        if span.first > now:
            raise Refused(f"{at!r} lies in the future: it is now {local_time(now, reading.zone)}. Name a past time.")
        time = max(0, min(span.last, now))
        position = await history.position_at(time)
        async for _, item in history.read(max(0, position - 1), position):
            event = reading.described(item)
    heads = {chat_of(stream): seq for stream, seq in (await history.heads_at(position)).items() if is_chat(stream)}
    chats = [await _chat(reading, name, heads.get(name, 0), time) for name in ([chat_id] if chat_id else sorted(heads))]
    kept = [chat for chat in chats if chat_id or chat.exists or chat.running or chat.requests]
    return Moment(local_time(time, reading.zone), event, kept)
