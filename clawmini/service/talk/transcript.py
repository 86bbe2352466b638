"""A chat as people read it: each event as the lines of a transcript, in the TypeScript clawmini's shapes."""

import asyncio
import contextlib
import functools
import json
import re
from collections.abc import AsyncGenerator
from typing import Any

from clawmini.core import events as e
from clawmini.core import limits, text
from clawmini.core.content import Action, JobOrders, Message, OldLine, Text, ToolCall, TurnResult
from clawmini.core.errors import Damaged, Refused
from clawmini.core.request_kinds import KINDS
from clawmini.core.streams import chat_of, chat_stream
from clawmini.service.approvals import cards
from clawmini.service.approvals.kinds import kind_of
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.talk import outcomes
from clawmini.service.times import timestamp
from clawmini.store.entries import Entry
from clawmini.store.log import Lost

Line = dict[str, Any]

NO_REPLY = "NO_REPLY_NECESSARY"
_LINE_ID = re.compile(r"(\d{1,18})(?:\.(\d))?")
_MOST_LINES_OF_AN_EVENT = 9


def place_of(line_id: str) -> tuple[int, int]:
    """A line's id is its event's number, with .1, .2 and so on for that event's later lines."""
    found = _LINE_ID.fullmatch(line_id)
    if found is None:
        raise Refused(f"{line_id[:40]!r} is not the id of a message. Use an id from the transcript, such as 12.")
    return int(found[1]), int(found[2] or 0)


def _system(event: str, content: str, display_role: str = "agent", **fields: Any) -> Line:
    return {"role": "system", "content": content, "event": event, "displayRole": display_role, **fields}


def _as_json(payload: Any) -> str:
    """Indenting what is nested deeply multiplies its size, so that stops at the size of a message."""
    pieces, size = [], 0
    for piece in json.JSONEncoder(indent=2).iterencode(payload):
        pieces.append(piece)
        if (size := size + len(piece)) > limits.MESSAGE_BYTES:
            return json.dumps(payload)
    return "".join(pieces)


def marks(subagent: e.SubagentRef | None) -> Line:
    """What sets a subagent's line apart from the chat's own. It has the turn of its parent."""
    return {"subagentId": subagent.id, "turnId": str(subagent.turn)} if subagent else {}


def _of_turn(event: e.TurnEnded | e.TurnDelayed | e.AgentReplied | e.ToolUsed | e.RequestOpened) -> Line:
    turn = str(event.turn)
    return {"sessionId": event.session, "turnId": turn, "messageId": turn, **marks(event.subagent)}


def _files(message: Message) -> Line:
    return {"files": [file.path for file in message.files]} if message.files else {}


def _turn_ended(runtime: Runtime, event: e.TurnEnded, result: TurnResult) -> list[Line]:
    lines: list[Line] = []
    if result.command:
        lines.append(
            {
                "role": "command",
                "content": result.reply,
                "command": result.command,
                "cwd": str(runtime.workspace.root / result.directory),
                "stdout": outcomes.in_full(result.stdout),
                "stderr": outcomes.in_full(result.stderr),
                "exitCode": 1 if event.exit_code is None else event.exit_code,
            }
        )
    if NO_REPLY not in result.reply and (result.reply or event.outcome == "succeeded"):
        lines.append({"role": "agent", "content": result.reply})
    if event.outcome != "succeeded":
        advice = (
            "\nSend /retry to run it again." if event.outcome in ("crashed", "timed_out") and not event.subagent else ""
        )
        lines.append(_system("other", result.error + advice))
    return [{**line, **_of_turn(event), "outcome": event.outcome} for line in lines]


async def _request_lines(runtime: Runtime, entry: Entry, event: e.RequestEvent) -> list[Line]:
    log = runtime.log
    if isinstance(event, e.RequestOpened) and event.rule == "ask":
        kind, facts = kind_of(event.kind), KINDS[event.kind]
        pinned = log.content(entry, kind.content) if kind.content else None
        card = await asyncio.to_thread(cards.card, runtime, event, pinned)
        line: Line = {"role": "policy", "content": f"{card}\n{cards.how_to_answer(event)}", "displayRole": "agent"}
        line |= _of_turn(event)
        line.pop("subagentId", None)  # A card is for the user, whoever filed it.
        line |= {"scopes": list(facts.scopes), "editable": facts.editable, "verb": facts.verb}
        args = kind.words(event, pinned)
        return [{**line, "kind": event.kind, "commandName": event.name, "args": args, "status": "pending"}]
    if isinstance(event, e.RequestApproved) and event.rule == "ask":
        said = (await outcomes.outcome_of(runtime, entry)).message if event.scope else None
        return [_system("policy_approved", said or f"Request {event.request} approved.", status="approved")]
    if not isinstance(event, e.ActionEnded | e.RequestRejected | e.RequestExpired | e.RequestCancelled):
        return []
    outcome = await outcomes.outcome_of(runtime, entry)
    if isinstance(event, e.ActionEnded) and event.rule != "ask":
        opening = await log.entry(entry.record.stream, event.pinned)
        filed = opening.record.event
        assert isinstance(filed, e.RequestOpened)
        line = {"role": "policy", "content": outcome.message, "commandName": filed.name, "status": "approved"}
        line |= _of_turn(filed)
        return [{**line, "args": list(log.content(opening, Action).args)}]
    if isinstance(event, e.ActionEnded):
        return [_system("policy_approved", outcome.message, "user", status=outcome.status, exitCode=event.exit_code)]
    name = "policy_rejected" if isinstance(event, e.RequestRejected) else "other"
    return [_system(name, outcome.message, status=outcome.status)]


async def _job_lines(runtime: Runtime, entry: Entry, event: e.JobFired | e.JobPaused) -> list[Line]:
    if isinstance(event, e.JobPaused):
        cause = f" {runtime.log.content(entry, Text).text}" if entry.envelope.content else ""
        resume = f"clawmini jobs resume {text.quote(event.job)} --chat {chat_of(entry.record.stream)}"
        notice = f"The job {event.job} keeps failing, so it is paused.{cause} Once that is mended, run `{resume}`."
        return [_system("router", notice, jobId=event.job)] if event.reason == "failing" else []
    orders = await runtime.log.content_at(entry.record.stream, event.added, JobOrders)
    turn = str(entry.record.seq)
    fields = {"jobId": event.job, "sessionId": event.session, "turnId": turn}
    lines = [{"role": "system", "content": orders.message, "event": "cron", **fields}] if orders.message else []
    return lines + ([_system("router", orders.reply, messageId=turn, **fields)] if orders.reply else [])


async def is_silent(runtime: Runtime, stream: str, turn: int) -> bool:
    """Whether this is the last turn of a session that timed out. The state knows, but for very old ones."""
    with contextlib.suppress(Damaged):
        closings = (await runtime.journal.states.load(chat_stream(chat_of(stream)), turn)).state.timetable.closings
        if len(closings) < limits.REMEMBERED_SESSIONS or turn >= closings[0]:
            return turn in closings
    with contextlib.suppress(Lost):
        return isinstance((await runtime.log.entry(stream, turn)).record.event, e.SessionTimedOut)
    return False


async def _lines(runtime: Runtime, entry: Entry) -> list[Line]:
    content = runtime.log.content
    match event := entry.record.event:
        case e.MessageReceived():
            sent = content(entry, Message)
            line: Line = {"role": "user", "content": sent.text, "sessionId": event.session}
            line |= {"isShellOutput": True} if sent.is_shell_output else {}
            return [{**line, "turnId": str(entry.record.seq)}]
        case e.NoticePosted():
            message = str(event.message)
            return [
                _system("router", content(entry, Text).text, messageId=message, turnId=message) | marks(event.subagent)
            ]
        case e.SettingsWarned() | e.HealthChanged() | e.ReminderPosted() | e.WorkspaceRestored() if (
            entry.envelope.content and event != e.SettingsWarned("")
        ):
            return [_system("router" if isinstance(event, e.ReminderPosted) else "other", content(entry, Text).text)]
        case e.VoiceTranscribed():
            said = content(entry, Text).text
            return [_system("other", said if event.failed else f"Heard: {said}", turnId=str(event.turn))]
        case e.AgentReplied():
            reply = content(entry, Message)
            return [{"role": "agent", "content": reply.text, **_of_turn(event), **_files(reply)}]
        case e.ToolUsed():
            call = content(entry, ToolCall)
            shown = call.payload if isinstance(call.payload, str) else _as_json(call.payload)
            return [{"role": "tool", "content": shown, "name": call.name, "payload": call.payload, **_of_turn(event)}]
        case e.TurnDelayed():
            waiting = f"The attempt failed. Trying again in {text.duration(event.delay_ms / 1000)}."
            line = {"role": "command", "content": waiting, "command": "retry-delay", "cwd": "", "stdout": ""}
            return [{**line, "stderr": "", "exitCode": 0, "retryAttemptIndex": event.attempt, **_of_turn(event)}]
        case e.TurnEnded():
            return _turn_ended(runtime, event, content(entry, TurnResult))
        case e.SubagentPrompted() | e.SubagentEnded():
            from clawmini.service.subagents import subagent_results

            return await subagent_results.lines_of(runtime, entry)
        case e.RequestEvent():
            return [{**line, "requestId": event.request} for line in await _request_lines(runtime, entry, event)]
        case e.LineImported():
            from clawmini.service.importing.lines import as_line

            return [{**as_line(content(entry, OldLine).fields), "timestamp": timestamp(event.at)}]
        case e.JobFired() | e.JobPaused():
            return await _job_lines(runtime, entry, event)
        case e.LossAccepted():
            return [_system("other", "Part of this chat's log was lost or changed, and that loss has been accepted.")]
    return []


async def lines_of(runtime: Runtime, entry: Entry) -> list[Line]:
    event = entry.record.event
    if isinstance(event, e.TurnEnded | e.TurnDelayed | e.ToolUsed | e.NoticePosted):
        turn = event.message if isinstance(event, e.NoticePosted) else event.turn
        if await is_silent(runtime, entry.record.stream, turn):
            return []
    try:
        lines = await _lines(runtime, entry)
    except Lost as lost:
        speaker = "user" if isinstance(entry.record.event, e.MessageReceived) else "agent"
        lines = [_system("other", str(lost), speaker)]
    seq, time = entry.record.seq, timestamp(entry.record.time)
    return [
        {"id": f"{seq}.{at}" if at else str(seq), **line, "timestamp": line.get("timestamp", time)}
        for at, line in enumerate(lines)
    ]


async def newest_first(
    runtime: Runtime, chat_id: str, before: str | None = None, *, with_subagents: bool = False
) -> AsyncGenerator[Line, None]:
    end = place_of(before) if before else None
    async for entry in runtime.log.backwards(chat_stream(chat_id).name, end and end[0] + 1):
        if isinstance(entry.record.event, e.ChatCreated | e.ChatDeleted):
            return
        for line in reversed(await lines_of(runtime, entry)):
            if (end is None or place_of(line["id"]) < end) and (with_subagents or "subagentId" not in line):
                yield line


async def tail(runtime: Runtime, chat_id: str, limit: int, before: str | None, since: str | None) -> list[Line]:
    """The last `limit` lines between two ids, oldest first."""
    start = place_of(since) if since else (0, 0)
    found: list[Line] = []
    async with contextlib.aclosing(newest_first(runtime, chat_id, before)) as lines:
        async for line in lines:
            if place_of(line["id"]) <= start:
                break
            found.append(line)
            if len(found) == limit:
                break
    return found[::-1]


async def _beginning(runtime: Runtime, chat_id: str) -> tuple[int, int]:
    """A chat made again continues the stream of the deleted one, whose lines are not its own."""
    async for entry in runtime.log.backwards(chat_stream(chat_id).name, None):
        if isinstance(entry.record.event, e.ChatCreated | e.ChatDeleted):
            return entry.record.seq, 0
    return 0, 0


async def follow(runtime: Runtime, chat_id: str, after: tuple[int, int]) -> AsyncGenerator[Line, None]:
    if after == (0, 0):
        after = await runs.persistently(lambda: _beginning(runtime, chat_id))
    async for entry in runtime.journal.follow(chat_stream(chat_id).name, max(0, after[0] - 1)):
        for line in await runs.persistently(functools.partial(lines_of, runtime, entry)):
            if place_of(line["id"]) > after:
                yield line


async def end_of(runtime: Runtime, chat_id: str) -> tuple[int, int]:
    """A place after every line that there is so far."""
    return await runtime.log.last_seq(chat_stream(chat_id).name), _MOST_LINES_OF_AN_EVENT
