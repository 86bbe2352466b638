"""Closing what was waiting in a backup. It may have been done since, so none of it may run or be sent again."""

import functools

import msgspec

from clawmini.core import events as e
from clawmini.core import requests, text, turns
from clawmini.core.adapters import Adapter
from clawmini.core.content import Result, Text, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.roles import ADAPTERS
from clawmini.core.state import Chat
from clawmini.core.streams import ACCESS, OBSERVATIONS, SYSTEM, adapter_stream, chat_of, chat_stream, is_chat
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import schedules

_RESTORER = e.Actor("user", "restore")
_CUT_OFF = "This was running when the backup was made that the workspace has been restored from."


class Closed(msgspec.Struct, rename="camel"):
    """`pending` counts the requests that still wait for an answer."""

    turns: int = 0
    requests: int = 0
    jobs: int = 0
    pending: int = 0


def _notice(closed: Closed, made_at: str) -> Text:
    said = [f"This workspace was restored from a backup of {made_at[:16].replace('T', ' ')} UTC."]
    if closed.turns or closed.requests:
        what = f"{text.count(closed.turns, 'turn')} and {text.count(closed.requests, 'request')}"
        said.append(f"What was under way then may have been done since, so {what} were closed. Ask again if need be.")
    if closed.pending:
        said.append(f"Still open: {text.count(closed.pending, 'request')}. Check that it has not run since then.")
    if closed.jobs:
        said.append(f"Overdue, and skipped: {text.count(closed.jobs, 'job')}.")
    return Text(" ".join(said))


def _settle_chat(made_at: str, chat: Decision[Chat]) -> Closed:
    state = chat.state
    stale = [one for one in state.requests.values() if one.status != "pending" or one.filed.expires_at <= chat.now]
    overdue = {name: job for name, job in state.timetable.jobs.items() if job.due is not None and job.due <= chat.now}
    closed = Closed(len(state.turns), len(stale), len(overdue), len(state.requests) - len(stale))
    if closed == Closed() and not (state.grants or state.timetable.spoken):
        return closed
    restored = chat.emit(e.WorkspaceRestored(), _notice(closed, made_at) if closed != Closed() else None)
    for request in stale:
        if request.worker:
            requests.end(chat, request.id, request.worker, "unknown", Result(error=_CUT_OFF))
        else:
            chat.emit(e.RequestCancelled(request.id, "restored"), cause=restored)
    turns.stop(chat, restored)
    while turn := next(iter(chat.state.turns.values()), None):  # An end can queue another turn, to tell of it.
        if turn.worker:
            turns.end(chat, turn.id, turn.worker, "crashed", TurnResult(error=_CUT_OFF))
        else:
            chat.emit(e.TurnDropped(turn.id, "stopped"), cause=restored)
    for name, job in overdue.items():
        assert job.due is not None
        slots = schedules.slots_of(job.schedule, job.due)
        last = slots.latest(job.due, chat.now)
        missed = e.JobMissed(name, job.due, last, slots.count(job.due, last), "late", slots.after(chat.now))
        chat.emit(missed, cause=restored)
    return closed


def _skip_to(position: int, adapter: Decision[Adapter]) -> None:
    if adapter.state.began_at:
        adapter.emit(e.PositionReached(position), cause=adapter.emit(e.WorkspaceRestored()))


async def settle(runtime: Runtime, made_at: str) -> Closed:
    journal, total = runtime.journal, Closed()
    streams = sorted(journal.checkpoints.all())
    await journal.decide(SYSTEM, _RESTORER, lambda system: system.emit(e.WorkspaceRestored()))
    if ACCESS.name in streams:
        await journal.decide(ACCESS, _RESTORER, lambda access: access.emit(e.WorkspaceRestored()))
    if OBSERVATIONS.name in streams:
        await journal.decide(OBSERVATIONS, _RESTORER, lambda observations: observations.emit(e.WorkspaceRestored()))
    for name in filter(is_chat, streams):
        closed = await journal.decide(chat_stream(chat_of(name)), _RESTORER, functools.partial(_settle_chat, made_at))
        total = Closed(*map(sum, zip(*map(msgspec.structs.astuple, (total, closed)), strict=True)))
    for name in ADAPTERS:
        await journal.decide(
            adapter_stream(name), _RESTORER, functools.partial(_skip_to, await runtime.log.feed_head())
        )
    return total
