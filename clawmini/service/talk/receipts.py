"""What the sender of a message is told: that it is stored and, if they wait, how its turn went."""

import asyncio
import contextlib

import msgspec

from clawmini.core import commands, limits
from clawmini.core import events as e
from clawmini.core.content import Message, TurnResult
from clawmini.core.errors import Unavailable
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import requests
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.service.talk.messages import Accepted
from clawmini.service.talk.transcript import Line
from clawmini.store.entries import Entry

_DROPPED = {
    "stopped": "The message was dropped from the queue by /stop.",
    "interrupted": "The message was combined with others by /interrupt.",
    "delivered": "",
}
_HELD = "The message is stored, and runs as soon as the budget allows."
_ANSWERS = (e.NoticePosted, e.RequestApproved, e.RequestRejected, e.RequestExpired)


class Receipt(msgspec.Struct, rename="camel"):
    """`status` is "answered" if no turn follows, "queued" if one does, and its outcome once that was waited for.
    The wait ends early with "held" if the agent's budget is used up. An answer to a request is "refused" if it did not
    count, and one that runs something has that action's outcome once it was waited for.

    `messages` holds what the chat was shown before the turn's own `reply`.
    """

    chat_id: str
    duplicate: bool
    warnings: list[str]
    id: str = ""
    turn_id: str | None = None
    status: str = "answered"
    reply: str = ""
    error: str = ""
    exit_code: int | None = None
    messages: list[Line] = []


async def receipt(runtime: Runtime, chat_id: str, accepted: Accepted, *, wait: bool) -> Receipt:
    stream = chat_stream(chat_id)
    result = Receipt(chat_id, accepted.is_duplicate, accepted.warnings)
    stopping: set[int] = set()
    acceptance: list[Entry] = []
    entries = runtime.journal.follow(stream.name, accepted.first - 1, ends_at_damage=True)
    async with contextlib.aclosing(entries):
        async for entry in entries:
            event, seq = entry.record.event, entry.record.seq
            if seq <= accepted.last:
                acceptance.append(entry)
                await _note_acceptance(runtime, result, entry)
                stopping |= {event.turn} if isinstance(event, e.StopRequested) else set()
            elif _turn_of(event) == result.turn_id and await _note_turn(runtime, result, entry):
                break
            if seq >= accepted.last and not (wait and result.turn_id):
                break
    if result.turn_id is None:
        await _note_answer(runtime, result, acceptance, wait=wait)
        result.reply = "\n".join(line["content"] for line in result.messages)
        result.messages = []
    if wait and stopping:
        try:
            async with asyncio.timeout(limits.SILENCE_SECONDS + limits.REDIS_CALL_SECONDS):
                await runtime.journal.until(stream, lambda chat: not stopping & chat.turns.keys())
        except TimeoutError:
            raise Unavailable("The stop is stored, but no worker has acted on it. See `clawmini status`.") from None
    return result


def _turn_of(event: e.Event) -> str:
    if isinstance(event, e.RequestOpened) and event.subagent:  # The turn may be waiting for that subagent.
        return str(event.subagent.turn)
    return str(event.message if isinstance(event, e.NoticePosted) else getattr(event, "turn", ""))


async def _note_acceptance(runtime: Runtime, result: Receipt, entry: Entry) -> None:
    event = entry.record.event
    if isinstance(event, e.MessageReceived):
        result.id = str(entry.record.seq)
    elif isinstance(event, e.TurnQueued) and str(event.turn) == result.id:
        result.turn_id, result.status = result.id, "queued"
    elif isinstance(event, _ANSWERS):
        result.messages += await runs.persistently(lambda: transcript.lines_of(runtime, entry))


def _is_meant_as_an_answer(runtime: Runtime, entry: Entry) -> bool:
    if not isinstance(entry.record.event, e.MessageReceived):
        return False
    command = commands.parse(runtime.log.content(entry, Message).text, lambda _: None).command
    return command is not None and command.name in ("approve", "reject", "edit")


async def _note_answer(runtime: Runtime, result: Receipt, acceptance: list[Entry], *, wait: bool) -> None:
    events = (entry.record.event for entry in acceptance)
    answer = next((event for event in events if isinstance(event, e.RequestApproved | e.RequestRejected)), None)
    if answer is None and any(_is_meant_as_an_answer(runtime, entry) for entry in acceptance):
        result.status = "refused"
    elif wait and isinstance(answer, e.RequestApproved) and not answer.scope:
        request = await requests.closed(runtime, result.chat_id, answer.request)
        result.messages = await transcript.lines_of(runtime, await runtime.log.entry(request.stream, request.last))
        result.status, result.exit_code = "succeeded", result.messages[0].get("exitCode")
        if request.status != "succeeded":
            result.status, result.error = "failed", f"Request {request.id} did not succeed."


async def _note_turn(runtime: Runtime, result: Receipt, entry: Entry) -> bool:
    """Return whether the wait is over."""
    event = entry.record.event
    if isinstance(event, e.TurnEnded):
        ended = runtime.log.content(entry, TurnResult)
        result.status, result.error, result.exit_code = event.outcome, ended.error, event.exit_code
        result.reply = "" if transcript.NO_REPLY in ended.reply else ended.reply
    elif isinstance(event, e.TurnDropped):
        result.status, result.error = event.reason, _DROPPED[event.reason]
    elif isinstance(event, e.TurnHeld):
        result.status, result.error = "held", _HELD
    elif (
        isinstance(event, e.AgentReplied | e.RequestOpened | e.NoticePosted)
        and sum(map(_weight, result.messages)) < limits.MESSAGE_BYTES
    ):
        result.messages += await runs.persistently(lambda: transcript.lines_of(runtime, entry))
    return isinstance(event, e.TurnEnded | e.TurnDropped | e.TurnHeld)


def _weight(line: Line) -> int:
    return len(line["content"])
