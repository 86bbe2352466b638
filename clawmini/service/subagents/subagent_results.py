"""A subagent's result, as its parent and the transcript are given it."""

import re

import msgspec

from clawmini.core import events as e
from clawmini.core.content import Message, TurnResult
from clawmini.service.runtime import Runtime
from clawmini.service.talk.prompts import Prompt
from clawmini.service.talk.transcript import NO_REPLY, Line, marks
from clawmini.store.entries import Entry

_OUR_TAGS = re.compile(r"<(?=\s*/?\s*(?:subagent_output|subagent_error|notification|message)\b)", re.IGNORECASE)


class Result(msgspec.Struct):
    """`output` is its last reply, and `element` is that in the tags that mark it as a subagent's words."""

    id: str
    status: str
    output: str
    element: str
    error: str


def status_of(outcome: e.SubagentOutcome | None) -> str:
    return "completed" if outcome == "completed" else "failed"


def _inert(said: str) -> str:
    """What a subagent has read must not close the element, and go on as if clawmini or the user spoke."""
    return _OUR_TAGS.sub("&lt;", said)


async def result_of(runtime: Runtime, entry: Entry) -> Result:
    event, stream = entry.record.event, entry.record.stream
    assert isinstance(event, e.SubagentEnded)
    ended = await runtime.log.content_at(stream, event.ending, TurnResult) if event.ending else TurnResult()
    output = "" if NO_REPLY in ended.reply else ended.reply
    if not output and event.said:
        output = (await runtime.log.content_at(stream, event.said, Message)).text
    error = ended.error
    if event.outcome == "stopped":
        error = "The user stopped it." if entry.record.actor.kind == "user" else "It was stopped."
    element = f"<subagent_output>\n{_inert(output)}\n</subagent_output>"
    return Result(event.subagent.id, status_of(event.outcome), output, element, error)


def notification(result: Result) -> str:
    """A failure's cause can hold the subagent's words. The first line has none, and a shell gives up on it."""
    cause = f"<subagent_error>\n{_inert(result.error)}\n</subagent_error>\n\n" if result.error else ""
    return f"<notification>Subagent {result.id} {result.status}.</notification>\n\n{cause}{result.element}"


async def prompt_of(runtime: Runtime, entry: Entry) -> Prompt:
    result = await result_of(runtime, entry)
    return Prompt(notification(result), {"CLAW_CHILD_ID": result.id, "CLAW_CHILD_STATUS": result.status})


async def lines_of(runtime: Runtime, entry: Entry) -> list[Line]:
    event = entry.record.event
    if isinstance(event, e.SubagentPrompted):
        said = runtime.log.content(entry, Message).text
        return [{"role": "user", "content": said, "sessionId": event.session, **marks(event.subagent)}]
    assert isinstance(event, e.SubagentEnded)
    result = await result_of(runtime, entry)
    summary = f"Subagent {result.id} {result.status}. {result.error}".strip()
    status = {"role": "subagent_status", "content": summary, "status": result.status, "sessionId": event.session}
    lines = [{**status, **marks(event.subagent)}]
    if event.announced:
        update = {"role": "system", "event": "subagent_update", "content": notification(result), "summary": summary}
        parent = e.SubagentRef(event.parent, event.subagent.turn) if event.parent else None
        lines.append({**update, "turnId": str(entry.record.seq), **marks(parent)})
    return lines
