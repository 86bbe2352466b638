"""An agent's own trail in its chat, for when it is asked what it has done."""

import contextlib
from typing import Any

import msgspec

from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.errors import NotFound, Refused
from clawmini.core.streams import chat_stream
from clawmini.sandbox.secrets import Secrets
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import requests
from clawmini.service.auditing.inquiry import wording
from clawmini.service.auditing.inquiry.headlines import headline
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.times import local_time
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.store.entries import Entry

KINDS = ("turn", "reply", "tool", "command", "request", "job", "subagent", "connection", "api")

_DETAIL_CHARACTERS = 500


class Step(msgspec.Struct):
    """`id` is the event's number, and `time` is in the user's zone."""

    id: str
    time: str
    kind: str
    summary: str
    detail: str


class Trail(msgspec.Struct, rename="camel"):
    """Newest first. If there may be more, `before` is where to go on."""

    actions: list[Step]
    has_more: bool = False
    before: str | None = None


def _kind_and_doer(record: e.Record) -> tuple[str, str | None]:
    by = record.actor.id if record.actor.kind == "agent" else None
    match event := record.event:
        case e.TurnQueued():
            return "turn", event.agent
        case e.AgentReplied():
            return "reply", by
        case e.ToolUsed() | e.ToolCallEnded():
            return "tool", by
        case e.GuardDecided():
            return "api" if event.subject == "route" else event.subject, event.agent
        case e.RequestOpened():
            return "request", event.agent
        case e.JobEvent():
            return "job", by
        case e.SubagentSpawned():
            return "subagent", event.owner
        case e.ConnectionDecided():
            return "connection", by
    return "", None


def _with_named_secrets(secrets: Secrets, value: Any) -> Secrets:
    """An argument called `password` is a secret, configured or not."""
    if isinstance(value, dict):
        secrets = secrets.including({name: it for name, it in value.items() if isinstance(it, str)})
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        secrets = _with_named_secrets(secrets, member)
    return secrets


async def _step(reading: Reading, caller: Caller, entry: Entry, kind: str) -> Step:
    runtime, record = reading.runtime, entry.record
    content, problem = reading.content(entry)
    secrets = _with_named_secrets(known_secrets(runtime, runtime.settings.current()), content)
    summary, said = headline(record), wording.passages(secrets.redact_within(content or {}))
    if isinstance(record.event, e.RequestOpened):
        with contextlib.suppress(NotFound):
            summary += f" ({(await requests.find_request(runtime, record.event.request, caller.chat)).status})"
    detail = f"[{problem}]" if problem else text.shorten("".join(said[:1]), _DETAIL_CHARACTERS)
    return Step(str(record.seq), local_time(record.time, reading.zone), kind, secrets.redact(summary), detail)


async def trail(
    runtime: Runtime, caller: Caller, since: str | None, kind: str | None, limit: int, before: str | None
) -> Trail:
    """A subagent gets only what it did itself."""
    if not 1 <= limit <= limits.TRAIL_STEPS:
        raise Refused(f"The limit must be from 1 to {limits.TRAIL_STEPS}.")
    if kind and kind not in KINDS:
        raise Refused(f"There is no kind {kind[:40]!r}. Give one of: {', '.join(KINDS)}.")
    reading, steps, searched, own = Reading(runtime), list[Step](), 0, caller.turn.subagent
    start, end = reading.span(since).first if since else 0, transcript.place_of(before)[0] if before else None
    async for entry in runtime.log.backwards(chat_stream(caller.chat).name, end):
        record, searched = entry.record, searched + 1
        subagent = getattr(record.event, "subagent", None)
        is_own = own is None or (subagent is not None and subagent.id == own.id)
        is_beginning = isinstance(record.event, e.ChatCreated | e.ChatDeleted) or (
            own and is_own and isinstance(record.event, e.SubagentSpawned)
        )
        if is_beginning or record.time < start or end == 0:
            break
        its_kind, doer = _kind_and_doer(record)
        is_wanted = is_own and doer == caller.agent.id and kind in (None, "", its_kind)
        if (is_wanted and len(steps) == limit) or searched > limits.EXPLAINED_EVENTS:
            return Trail(steps, has_more=True, before=str(record.seq + 1))
        if is_wanted:
            steps.append(await _step(reading, caller, entry, its_kind))
    return Trail(steps)
