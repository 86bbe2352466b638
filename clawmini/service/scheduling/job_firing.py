"""Firing jobs. A slot is claimed by the append that moves its job on, so any number of schedulers start it once."""

import uuid
from collections.abc import Awaitable, Callable

import msgspec
import structlog

from clawmini.config import timing
from clawmini.config.schema import WorkspaceFile
from clawmini.core import events as e
from clawmini.core import jobs, limits
from clawmini.core.content import JobOrders, Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Refused, Unavailable
from clawmini.core.state import Chat
from clawmini.core.streams import chat_of, chat_stream
from clawmini.core.timetable import Job
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import job_definitions, morning_routine, routines, schedules
from clawmini.store.journal import Transaction

# A job's routine runs within the transaction of each firing, so what it emits is stored with that or not at all.
# It gives the text to add to the prompt, or None if no agent is to start. It may be called again, on newer state.
Routine = Callable[[Runtime, Decision[Chat], Transaction], Awaitable[str | None]]
ROUTINES: dict[str, Routine] = {routines.HOURLY: routines.hourly, routines.MORNING: morning_routine.gather}

logger = structlog.get_logger()


async def fire(
    runtime: Runtime,
    chat: Decision[Chat],
    transaction: Transaction,
    name: str,
    slot: int | None,
    due: int | None,
    by: int | None = None,
) -> int | None:
    """Return the number of the firing, or None if the job's routine has found nothing to do."""
    job = chat.state.timetable.jobs[name]
    orders = await runtime.log.content_at(chat.stream.name, job.added, JobOrders)
    agent = job.agent or runtime.settings.chat(chat_of(chat.stream.name)).agent
    if job.routine and job.routine not in ROUTINES:
        raise Refused(f"The job {name!r} needs the routine {job.routine!r}, which this version lacks. Delete the job.")
    gathered = await ROUTINES[job.routine](runtime, chat, transaction) if job.routine else ""
    if gathered is None:
        return None
    session = chat.state.session_of(agent) if orders.session is None else orders.session or str(uuid.uuid4())
    fired = jobs.fire(chat, e.JobFired(name, job.added, session, slot, due), agent, orders, gathered, by)
    for written in orders.add:
        settings = runtime.settings.current()
        try:
            given = msgspec.convert(written, job_definitions.Definition)
            jobs.add(chat, *job_definitions.prepare(given, settings, known_secrets(runtime, settings), chat.now), fired)
        except Refused as refusal:
            notice = Text(f"The job {name} could not add the job {written['id']}. {refusal}")
            chat.emit(e.NoticePosted(fired), notice, cause=fired)
    return fired


class Round:
    """One look at a chat's due jobs, by a scheduler that has run `since` then. A slot before that came too early.

    `held` says until when quiet hours hold back each job, by the number of its JobAdded.
    """

    def __init__(self, runtime: Runtime, since: int) -> None:
        self.held: dict[int, int] = {}
        self._runtime = runtime
        self._since = since
        self._settings: WorkspaceFile = runtime.settings.current().file

    async def run(self, chat_id: str, names: list[str]) -> None:
        async def plan(chat: Decision[Chat], transaction: Transaction) -> None:
            self.held.clear()
            for name in names:
                job = chat.state.timetable.jobs.get(name)
                wake = jobs.wake_time(chat.state, job) if job else None
                if job is None or wake is None or wake > chat.now or not jobs.has_room(chat.state):
                    continue
                try:
                    await self._advance(chat, transaction, name, job)
                except (Unavailable, Damaged):
                    raise
                except Refused as refusal:  # It would be refused again at each slot, and the others must go on.
                    logger.warning("job_cannot_fire", chat=chat_id, job=name, cause=str(refusal))
                    chat.emit(e.JobPaused(name, "failing"), Text(str(refusal)), cause=job.added)

        await self._runtime.journal.transact(chat_stream(chat_id), self._runtime.actor, plan)

    def _is_late(self, instant: int, now: int) -> bool:
        return instant < self._since or now - instant > 1000 * limits.JOB_LATE_SECONDS

    async def _advance(self, chat: Decision[Chat], transaction: Transaction, name: str, job: Job) -> None:
        morning = timing.quiet_until(self._settings, chat.now)
        if jobs.keeps_failing(job) or job.due is None:
            if morning:  # The pause brings a notice. A run by hand may mend the job before its next slot.
                coming = schedules.slots_of(job.schedule, job.due or 0).after(chat.now)
                self.held[job.added] = min(morning, coming or morning)
            else:
                chat.emit(e.JobPaused(name, "failing"), cause=job.fired)
            return
        first, slots = job.due, schedules.slots_of(job.schedule, job.due)
        slot, due = slots.latest(first, chat.now), slots.after(chat.now)

        def morning_after(instant: int) -> int | None:
            return None if slots.names_hours else timing.quiet_until(self._settings, instant)

        def miss(start: int, end: int, reason: e.MissReason, then: int | None) -> None:
            chat.emit(e.JobMissed(name, start, end, slots.count(start, end), reason, then), cause=job.added)

        is_late = self._is_late(morning_after(slot) or slot, chat.now)
        if jobs.is_running(chat.state, job):
            miss(first, slot, "running", due)
        elif is_late and job.catch_up == "skip":
            miss(first, slot, "late", due)
        elif morning and (is_late or morning_after(slot)):
            self.held[job.added] = min(morning, due) if due and slots.names_hours else morning
        else:
            if first < slot:
                was_held = (morning_after(first) or 0) > self._since
                miss(first, slots.latest(first, slot - 1), "quiet" if was_held else "late", slot)
            if await fire(self._runtime, chat, transaction, name, slot, due) is None:
                miss(slot, slot, "idle", due)
