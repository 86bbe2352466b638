"""What the user, and an agent within its limits, can do with a chat's jobs."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from clawmini.config import timing
from clawmini.core import chats, jobs, limits, text
from clawmini.core import events as e
from clawmini.core.content import JobOrders
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Forbidden, Full, Refused, Unavailable
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.core.timetable import Job
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import job_firing, schedules
from clawmini.service.scheduling.job_definitions import Definition, as_written, prepare
from clawmini.service.talk import transcript
from clawmini.service.times import timestamp
from clawmini.store.journal import Transaction

Outcome = TypeVar("Outcome")
Info = dict[str, Any]

_MOST_SLOTS = 1000


def _shown(instant: int, job: Job) -> str:
    return timing.local(instant, timing.zone_named(job.schedule.zone)).isoformat()


def _check_for_agent(given: Definition, agent: str) -> None:
    existing = given.session and given.session.type == "existing"
    if given.agent_id not in (None, agent) or any(
        (given.env, existing, given.next_session_id, given.action, given.jobs, given.created_at)
    ):
        raise Forbidden("An agent's job has only a schedule, a message, a reply, a zone, catchUp and a new session.")


def _check_frequency(chat: Chat, added: e.JobAdded) -> None:
    others = [job.schedule for name, job in chat.timetable.jobs.items() if job.owner and name != added.job]
    slots = schedules.slots_of(added.schedule, 0)
    if slots.shortest_gap() < limits.AGENT_JOB_GAP_SECONDS:
        gap = text.duration(limits.AGENT_JOB_GAP_SECONDS)
        raise Refused(f"An agent's job may run at most every {gap}. Choose a slower schedule, such as --every 1h.")
    if slots.a_day() + sum(schedules.slots_of(other, 0).a_day() for other in others) > limits.AGENT_JOB_RUNS:
        raise Full(f"Together, agents' jobs may run {limits.AGENT_JOB_RUNS} times a day. Slow one down, or delete one.")


@dataclass(frozen=True)
class Jobs:
    """The jobs of one chat, as `actor` may use them. An agent's calls have a `caller`."""

    runtime: Runtime
    chat_id: str
    actor: e.Actor
    caller: Caller | None = None

    @classmethod
    def of_agent(cls, runtime: Runtime, caller: Caller) -> "Jobs":
        return cls(runtime, caller.chat, caller.actor, caller)

    async def _state(self) -> Chat:
        chat = await self.runtime.journal.state(chat_stream(self.chat_id))
        if self.caller and self.caller.turn.subagent:  # One that has no right to jobs cannot read them either.
            self._check_caller(chat)
        return chat

    def _check_caller(self, chat: Chat) -> None:
        if self.caller:
            jobs.check_caller(chat, self.caller.turn.id)

    async def _decide(self, rule: Callable[[Decision[Chat]], Outcome]) -> Outcome:
        def checked(chat: Decision[Chat]) -> Outcome:
            self._check_caller(chat.state)
            return rule(chat)

        if self.caller:
            self.caller.spend(0)
        return await self.runtime.journal.decide(chat_stream(self.chat_id), self.actor, checked)

    async def add(self, given: Definition, routine: str | None = None) -> Info:
        """Add the job, or replace the one with its id. A one-off job whose time is past is refused."""
        runtime, now = self.runtime, self.runtime.clock()
        if self.caller:
            _check_for_agent(given, self.caller.agent.id)
            given = msgspec.structs.replace(given, agent_id=self.caller.agent.id)
        settings = runtime.settings.current()
        added, orders = prepare(given, settings, known_secrets(runtime, settings), now, routine)
        if added.due < now - 1000 * limits.JOB_LATE_SECONDS:
            zone = timing.zone_named(added.schedule.zone)
            past, present = (timing.local(instant, zone).isoformat() for instant in (added.due, now))
            raise Refused(f"{past} is past: it is now {present}. Give a later time, or a length such as 20m.")

        def rule(chat: Decision[Chat]) -> tuple[Chat, Job]:
            if self.caller:
                _check_frequency(chat.state, added)
            chats.create(chat)
            jobs.add(chat, added, orders, self.caller.turn.id if self.caller else None)
            return chat.state, chat.state.timetable.jobs[added.job]

        chat, job = await self._decide(rule)
        return await self._info(chat, added.job, job)

    async def delete(self, name: str) -> bool:
        return await self._decide(lambda chat: jobs.remove(chat, name))

    def _chosen(self, chat: Chat, name: str | None) -> list[str]:
        if name is not None:
            return [name]
        if self.caller:
            return [own for own, job in chat.timetable.jobs.items() if self._is_agents_to_switch(job)]
        return list(chat.timetable.jobs)

    def _is_agents_to_switch(self, job: Job) -> bool:
        return job.owner == self.actor.id and job.paused in (None, "agent")

    async def pause(self, name: str | None) -> list[str]:
        """Pause one job, or all. Return those that this has changed."""
        return await self._decide(lambda chat: [one for one in self._chosen(chat.state, name) if jobs.pause(chat, one)])

    async def resume(self, name: str | None) -> list[str]:
        """A repeating job goes on with its next slot. A one-off keeps its own, which may be a missed one by now."""

        def resume_one(chat: Decision[Chat], one: str) -> bool:
            job = jobs.named(chat.state, one)
            due = job.due
            if job.paused and due is not None and due < chat.now and job.schedule.kind != "at":
                due = schedules.slots_of(job.schedule, due).after(chat.now)
            return jobs.resume(chat, one, due)

        return await self._decide(lambda chat: [one for one in self._chosen(chat.state, name) if resume_one(chat, one)])

    async def run(self, name: str, *, wait: bool = False) -> Info:
        """Fire the job now, and leave its schedule as it is. With `wait`, give the lines of its turn too."""

        async def plan(chat: Decision[Chat], transaction: Transaction) -> int | None:
            self._check_caller(chat.state)
            job = jobs.check_may_run(chat, name)
            by = self.caller.turn.id if self.caller else None
            return await job_firing.fire(self.runtime, chat, transaction, name, None, job.due, by)

        journal, stream = self.runtime.journal, chat_stream(self.chat_id)
        fired = await journal.transact(stream, self.actor, plan)
        if fired is None or not wait:
            return {"id": name, "turnId": fired and str(fired)}
        await journal.until(stream, lambda chat: fired not in chat.turns)
        lines = await transcript.tail(self.runtime, self.chat_id, 0, None, f"{fired - 1}.9")
        return {"id": name, "turnId": str(fired), "messages": [one for one in lines if one.get("turnId") == str(fired)]}

    async def coming(self, name: str, count: int, start: str | None) -> list[str]:
        """The slots after `start`, in the job's own zone."""
        if not 1 <= count <= _MOST_SLOTS:
            raise Refused(f"The count must be from 1 to {_MOST_SLOTS:,}.")
        job, now = jobs.named(await self._state(), name), self.runtime.clock()
        after = now if start is None else schedules.read_time(start, timing.zone_named(job.schedule.zone), now)
        slots = schedules.slots_of(job.schedule, job.due or 0).coming(after)
        return [_shown(slot, job) for slot in itertools.islice(slots, count)]

    async def show(self, name: str) -> Info:
        chat = await self._state()
        return await self._info(chat, name, jobs.named(chat, name))

    async def listing(self) -> list[Info]:
        chat = await self._state()
        found = [await self._info(chat, name, job) for name, job in chat.timetable.jobs.items()]
        return sorted(found, key=lambda info: info["createdAt"] or "")

    async def _info(self, chat: Chat, name: str, job: Job) -> Info:
        log = self.runtime.log
        try:
            entry = await log.entry(chat_stream(self.chat_id).name, job.added)
            orders = log.content(entry, JobOrders)
            created_at = timestamp(orders.created_at or entry.record.time)
        except (Unavailable, Damaged):
            raise
        except Refused:  # A job whose prompt is lost must still show, so that it can be deleted.
            orders, created_at = JobOrders(), None
        if self.caller:
            orders = msgspec.structs.replace(orders, env={}, add=())
            if self.caller.turn.subagent and job.owner != self.actor.id:  # As with `history`, these are not its words.
                orders = JobOrders()
        result = "running" if jobs.is_running(chat, job) else job.result
        return {
            "id": name,
            "schedule": {job.schedule.kind: job.schedule.value},
            **as_written(orders),
            **({"agentId": job.agent} if job.agent else {}),
            "createdAt": created_at,
            "tz": job.schedule.zone,
            "catchUp": job.catch_up,
            "addedBy": "agent" if job.owner else "user",
            "paused": job.paused is not None,
            "pausedBy": job.paused,
            "nextRun": None if job.paused or job.due is None else _shown(job.due, job),
            "lastResult": result,
            "lastResultAt": job.result_at and _shown(job.result_at, job),
            "missed": job.missed,
        }


async def switch_everywhere(runtime: Runtime, actor: e.Actor, *, on: bool) -> dict[str, list[str]]:
    """Pause or resume the jobs of every chat. Return those that this has changed, by chat."""
    changed = {}
    for chat_id in await runtime.views.automated_chats():
        own = Jobs(runtime, chat_id, actor)
        with contextlib.suppress(Damaged):  # Nothing runs there anyway.
            changed[chat_id] = await (own.resume if on else own.pause)(None)
    return {chat_id: names for chat_id, names in changed.items() if names}
