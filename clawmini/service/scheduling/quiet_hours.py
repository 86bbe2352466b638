"""Quiet hours, for what follows from a job that has fired. Its turns do not start, and its words are not sent."""

import contextlib

from clawmini.core import events as e
from clawmini.core import turns
from clawmini.core.decision import Decision
from clawmini.core.state import Chat
from clawmini.service.runtime import Runtime
from clawmini.service.times import is_quiet
from clawmini.store.entries import Entry
from clawmini.store.log import PAGE, Lost


async def _causes(runtime: Runtime, record: e.Record) -> list[e.Record]:
    """The record and what led to it in its chat, back to a job's firing. It is empty if the user called for it."""
    chain = [record]
    # Only a message of the user's that a job has interrupted starts again from a stop or a drop.
    while record.actor.kind != "user" and not isinstance(record.event, e.StopRequested | e.TurnDropped):
        if isinstance(record.event, e.JobFired):
            return chain
        stream, _, seq = (record.cause or "").rpartition("/")
        if stream != record.stream or int(seq) >= record.seq:
            break
        chain.append(record := (await runtime.log.entry(stream, int(seq))).record)
    return []


async def _is_meant_for_now(runtime: Runtime, firing: e.Record) -> bool:
    """Whether the job was run by hand, or set for an hour of this night."""
    from clawmini.config.timing import quiet_until
    from clawmini.service.scheduling import schedules

    fired, settings = firing.event, runtime.settings.last().file
    assert isinstance(fired, e.JobFired)
    if fired.slot is None:
        return True
    if quiet_until(settings, fired.slot) != quiet_until(settings, runtime.clock()):
        return False
    added = (await runtime.log.entry(firing.stream, fired.added)).record.event
    return isinstance(added, e.JobAdded) and schedules.slots_of(added.schedule, fired.slot).names_hours


async def _answers_the_user(runtime: Runtime, chain: list[e.Record]) -> bool:
    """A running turn can take over a message that waits behind it."""
    log, stream, ids = runtime.log, chain[0].stream, {record.id for record in chain}
    for first in range(chain[-1].seq, chain[0].seq, PAGE):
        for item in await log.page(stream, first, min(first + PAGE - 1, chain[0].seq)):
            if (
                isinstance(item, Entry)
                and isinstance(taken := item.record.event, e.TurnDropped)
                and taken.reason == "delivered"
                and item.record.cause in ids
                and not await _causes(runtime, (await log.entry(stream, taken.turn)).record)
            ):
                return True
    return False


async def hold_back(runtime: Runtime, stream: str, seq: int) -> bool:
    """Whether these are quiet hours, and the event comes of a job that has no leave to speak in them."""
    if runtime.settings.last().file.quiet_hours and is_quiet(runtime):
        with contextlib.suppress(Lost):  # It may then be a reply, which must not wait.
            if chain := await _causes(runtime, (await runtime.log.entry(stream, seq)).record):
                return not (await _is_meant_for_now(runtime, chain[-1]) or await _answers_the_user(runtime, chain))
    return False


async def put_off(runtime: Runtime, chat: Decision[Chat], turn_id: int) -> bool:
    """Whether a turn that is about to start must wait. A subagent's never does, since its parent may be running."""
    turn = chat.state.turns.get(turn_id)
    if turn is None or turn.source == "user" or turn.subagent or turn not in turns.startable(chat.state):
        return False
    if not await hold_back(runtime, chat.stream.name, turn_id):
        return False
    if not turn.is_put_off:
        chat.emit(e.TurnHeld(turn_id, "quiet"), cause=turn_id)
    return True
