"""What the clock has in store for a chat: its jobs, and the sessions that will time out.

It is a part of the chat's state, which is cached whole, so a job keeps here only what scheduling it needs.
"""

from collections.abc import Mapping
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.bounded import with_newest, without

Result = Literal[
    "started", "succeeded", "failed", "timed_out", "stopped", "interrupted", "crashed", "delivered", "missed", "idle"
]
_FAILURES = ("failed", "timed_out", "crashed")


class Job(Struct, frozen=True, array_like=True, omit_defaults=True):
    """`added` and `fired` number its last such events. `owner` is the agent that added it, or None for the user.

    While its turn is under way, its `result` is "started". `missed` counts all of the slots that passed without a run.
    """

    added: int
    schedule: e.Schedule
    due: int | None
    catch_up: e.CatchUp = "latest"
    agent: str | None = None
    owner: str | None = None
    routine: str | None = None
    paused: Literal["user", "agent", "failing"] | None = None
    fired: int = 0
    result: Result | None = None
    result_at: int | None = None
    failures: int = 0
    missed: int = 0
    restrictions: e.Restrictions | None = None


class Spoken(Struct, frozen=True):
    """When the user last wrote to a session."""

    agent: str
    session: str
    at: int


class Handover(Struct, frozen=True):
    """The session `heir` is yet to hear of `session`. `timed_out` and `summary` number its end and its last reply."""

    session: str
    heir: str
    timed_out: int
    summary: int | None = None


class Timetable(Struct, frozen=True):
    """`agent_changes` has the times at which agents have added or run jobs since the user last wrote.

    `closings` numbers the latest timeouts. Each is also the id of its session's last turn, which posts nothing.
    """

    jobs: dict[str, Job] = {}
    agent_changes: tuple[int, ...] = ()
    spoken: dict[str, Spoken] = {}
    handovers: dict[str, Handover] = {}
    closings: tuple[int, ...] = ()


class _Turn(Protocol):
    @property
    def agent(self) -> str: ...
    @property
    def source(self) -> e.Source: ...
    @property
    def prompts(self) -> tuple[int, ...]: ...
    @property
    def converses(self) -> bool: ...


def evolve_timetable(table: Timetable, turns: Mapping[int, _Turn], record: e.Record) -> Timetable:
    """`turns` are the chat's before this event."""
    match event := record.event:
        case e.MessageReceived() if table.agent_changes:
            return replace(table, agent_changes=())
        case e.TurnQueued() if event.source == "user":
            key, spoken = f"{event.agent}/{event.session}", Spoken(event.agent, event.session, record.time)
            return replace(table, spoken=with_newest(table.spoken, key, spoken, limits.REMEMBERED_SESSIONS))
        case e.TurnQueued() if event.source == "job":
            return _after_turn(table, event.prompts, "started", record.time)
        case e.TurnEnded() | e.TurnDropped() if turn := turns.get(event.turn):
            if isinstance(event, e.TurnEnded) and event.outcome == "succeeded" and turn.agent in table.handovers:
                table = _after_success(table, turn, event.session, record.seq)
            result = event.outcome if isinstance(event, e.TurnEnded) else event.reason
            return _after_turn(table, turn.prompts, result, record.time) if turn.source == "job" else table
        case e.JobEvent():
            if record.actor.kind == "agent" and isinstance(event, e.JobAdded | e.JobFired):
                table = replace(table, agent_changes=(*table.agent_changes, record.time)[-limits.AGENT_JOB_CHANGES :])
            return _with_job(table, event.job, _evolve_job(table.jobs.get(event.job), record))
        case e.SessionTimedOut():
            return _after_timeout(table, event, record.seq)
        case e.ChatCreated() | e.ChatDeleted():
            return Timetable()
    return table


def _with_job(table: Timetable, name: str, job: Job | None) -> Timetable:
    jobs = dict(table.jobs)
    if job:
        jobs[name] = job
    else:
        jobs.pop(name, None)
    return replace(table, jobs=jobs)


def _evolve_job(job: Job | None, record: e.Record) -> Job | None:
    event, by_agent = record.event, record.actor.kind == "agent"
    if isinstance(event, e.JobAdded):
        owner = event.agent if by_agent else None
        new = Job(record.seq, event.schedule, event.due, event.catch_up, event.agent, owner, event.routine)
        new = replace(new, restrictions=event.restrictions)
        if job is None:
            return new
        new = replace(new, fired=job.fired, result=job.result, result_at=job.result_at)
        # An agent cannot lift a pause, or wipe out failures, by adding its job again.
        return replace(new, paused=job.paused, failures=job.failures) if by_agent else new
    if job is None:
        return None
    match event:
        case e.JobPaused():
            return replace(job, paused="failing" if event.reason == "failing" else "agent" if by_agent else "user")
        case e.JobResumed():
            return replace(job, paused=None, due=event.due, failures=job.failures if by_agent else 0)
        case e.JobFired():  # With only a reply it has succeeded. Otherwise its turn is queued next.
            return replace(job, due=event.due, fired=record.seq, result="succeeded", result_at=record.time)
        case e.JobMissed() if event.due is not None:
            job = replace(job, due=event.due, missed=job.missed + (0 if event.reason == "idle" else event.count))
            if job.result == "started":
                return job
            return replace(job, result="idle" if event.reason == "idle" else "missed", result_at=event.last)
    return None


def _after_turn(table: Timetable, prompts: tuple[int, ...], result: Result, time: int) -> Timetable:
    for name, job in table.jobs.items():
        if job.fired in prompts:
            failures = 0 if result == "succeeded" else job.failures + (result in _FAILURES)
            is_over = job.due is None and result != "started"
            after = None if is_over else replace(job, result=result, result_at=time, failures=failures)
            return _with_job(table, name, after)
    return table


def _after_timeout(table: Timetable, event: e.SessionTimedOut, seq: int) -> Timetable:
    handovers = table.handovers
    if event.heir:
        handover = Handover(event.session, event.heir, seq)
        handovers = with_newest(handovers, event.agent, handover, limits.REMEMBERED_SESSIONS)
    spoken = without(table.spoken, f"{event.agent}/{event.session}")
    closings = (*table.closings, seq)[-limits.REMEMBERED_SESSIONS :]
    return replace(table, spoken=spoken, handovers=handovers, closings=closings)


def _after_success(table: Timetable, turn: _Turn, session: str, seq: int) -> Timetable:
    handover = table.handovers[turn.agent]
    if handover.timed_out in turn.prompts:
        return replace(table, handovers={**table.handovers, turn.agent: replace(handover, summary=seq)})
    if session == handover.heir and turn.converses:
        return replace(table, handovers=without(table.handovers, turn.agent))
    return table
