"""The Approve tier: an agent cannot change what confines it, and can only propose that."""

import asyncio

import msgspec

from clawmini.core import limits, requests, text, turns
from clawmini.core.content import Content, Erasure
from clawmini.core.errors import Forbidden, Refused, TooLarge
from clawmini.core.events import RequestKind, RequestOpened, event_id
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.agent_side.agent_requests import Filed
from clawmini.service.approvals import filing
from clawmini.service.approvals.kinds import settings
from clawmini.service.auditing import erasing
from clawmini.service.auditing.inquiry.headlines import headline
from clawmini.service.guard import guarding
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.service.times import users_time


class Proposing(msgspec.Struct, forbid_unknown_fields=True):
    """Either a `file` with its `changes`, or the ids of the messages to `erase`."""

    file: str = ""
    changes: list[str] = []
    erase: list[str] = []
    reason: str = ""
    wait: bool = False


async def _erasure(runtime: Runtime, caller: Caller, ids: list[str], reason: str) -> Erasure:
    if caller.turn.subagent:
        raise Forbidden("A subagent cannot read the chat, or propose to erase from it.")
    if len(ids) > limits.PROPOSAL_CHANGES:
        raise TooLarge(f"A proposal may erase {limits.PROPOSAL_CHANGES} messages. Make several.")
    stream = chat_stream(caller.chat).name
    numbers = sorted({transcript.place_of(each)[0] for each in ids})
    await erasing.plan(runtime, [event_id(stream, seq) for seq in numbers])
    records = [(await runtime.log.entry(stream, seq)).record for seq in numbers]
    described = {it.id: f"{users_time(runtime, it.time)}, {headline(it)}" for it in records}
    return Erasure(described, caller.secrets.redact(reason))


async def propose(runtime: Runtime, caller: Caller, asked: Proposing) -> Filed:
    chat, agent = await runtime.journal.state(chat_stream(caller.chat)), caller.agent.id
    turns.check_may_file(chat, caller.turn.id)
    requests.check_room(chat)
    if bool(asked.erase) == bool(asked.file or asked.changes):
        raise Refused("Name a file and its changes, or the messages to erase.")
    caller.spend(sum(map(len, asked.changes)))
    reason = text.shorten(" ".join(asked.reason.split()), limits.PREVIEW_CHARACTERS)
    kind: RequestKind
    pinned: Content
    if asked.erase:
        kind, name, pinned = "erasure", "erase", await _erasure(runtime, caller, asked.erase, reason)
    else:
        path, name = settings.file_named(runtime, agent, asked.file), asked.file.removesuffix(".json")
        kind, pinned = "settings", await asyncio.to_thread(settings.pin, runtime, path, asked.changes, reason)
        await settings.KIND.check(runtime, pinned)
    rules = await guarding.rules_digest(runtime, caller, "tier", "Approve")

    def draft(request_id: str, _: Chat) -> RequestOpened:
        turn, expiry = caller.turn, runtime.clock() + limits.REQUEST_SECONDS * 1000
        return RequestOpened(request_id, kind, name, agent, turn.session, turn.id, expiry, "ask", rules, asked.wait)

    event = await filing.file(runtime, caller.actor, caller.chat, draft, pinned)
    assert event is not None
    return Filed(event.request, unasked=False)
