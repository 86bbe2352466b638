"""The rules of jobs: who may change one, when it may fire, and what its firing does."""

from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core import limits, subagents, text, turns
from clawmini.core.content import JobOrders, Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Forbidden, Full, NotFound
from clawmini.core.restrictions import combined
from clawmini.core.state import Chat
from clawmini.core.timetable import Job

_DAY = 86_400_000


def named(chat: Chat, name: str) -> Job:
    if name not in chat.timetable.jobs:
        raise NotFound(f"This chat has no job {text.shorten(name, 100)!r}. `jobs list` shows those that it has.")
    return chat.timetable.jobs[name]


def check_caller(chat: Chat, turn_id: int) -> None:
    """A job's turn is no subagent's. Through one, an agent that `maySpawn` only lends would get the chat itself."""
    turn = turns.check_may_file(chat, turn_id)
    if turn.stop:
        raise Forbidden("This turn is being stopped, and can start nothing more.")
    subagent = subagents.of_turn(chat, turn)
    while subagent:
        if subagent.origin.owner != turn.agent:
            raise Forbidden("A subagent of another agent has no right to jobs. Say in your reply what is needed.")
        subagent = chat.subagents.by_id.get(subagent.origin.parent or "")


def _own(chat: Decision[Chat], name: str) -> Job:
    """The user may change any job, and an agent only those that it added."""
    job = named(chat.state, name)
    if chat.actor.kind == "agent" and job.owner != chat.actor.id:
        whose = f"the agent {job.owner}" if job.owner else "the user"
        raise Forbidden(f"The job {name!r} belongs to {whose}. Choose another id, or ask the user to change it.")
    return job


def _check_agents_pace(chat: Decision[Chat]) -> None:
    """This ends a chain of jobs that arm each other, whichever turns, subagents or callbacks it passes through."""
    changes = chat.state.timetable.agent_changes
    if chat.actor.kind == "agent" and len(changes) >= limits.AGENT_JOB_CHANGES and chat.now - changes[0] < _DAY:
        raise Full(
            f"Agents may add or run {limits.AGENT_JOB_CHANGES} jobs a day before the user writes again. "
            "For work that repeats, ask the user, and then add one job with --every."
        )


def add(chat: Decision[Chat], added: e.JobAdded, orders: JobOrders, cause: int | None = None) -> None:
    jobs = chat.state.timetable.jobs
    if added.job in jobs:
        _own(chat, added.job)
    elif len(jobs) >= limits.JOBS:
        raise Full(f"A chat may have {limits.JOBS:,} jobs. Delete one first.")
    elif chat.actor.kind == "agent" and sum(bool(job.owner) for job in jobs.values()) >= limits.AGENT_JOBS:
        raise Full(f"Agents may have {limits.AGENT_JOBS} jobs in a chat. Delete one first.")
    _check_agents_pace(chat)
    asking = chat.state.turns.get(cause or 0)
    chat.emit(replace(added, restrictions=asking.restrictions if asking else None), orders, cause=cause)


def remove(chat: Decision[Chat], name: str, cause: int | None = None) -> bool:
    if name not in chat.state.timetable.jobs:
        return False
    _own(chat, name)
    chat.emit(e.JobRemoved(name), cause=cause)
    return True


def pause(chat: Decision[Chat], name: str) -> bool:
    paused = _own(chat, name).paused
    if paused and (paused != "agent" or chat.actor.kind == "agent"):
        return False
    chat.emit(e.JobPaused(name, "asked"))
    return True


def resume(chat: Decision[Chat], name: str, due: int | None) -> bool:
    job = _own(chat, name)
    if job.paused is None:
        return False
    if chat.actor.kind == "agent" and job.paused != "agent":
        raise Forbidden(f"Only the user can resume {name!r}, because you did not pause it. Ask them.")
    chat.emit(e.JobResumed(name, due))
    return True


def is_running(chat: Chat, job: Job) -> bool:
    return any(job.fired in turn.prompts for turn in chat.turns.values())


def keeps_failing(job: Job) -> bool:
    return job.failures >= limits.JOB_FAILURES and not job.paused


def wake_time(chat: Chat, job: Job) -> int | None:
    """When the scheduler must look at the job. Its only slot is not given up because an earlier run goes on."""
    if keeps_failing(job):
        return 0
    return None if job.paused or (job.schedule.kind == "at" and is_running(chat, job)) else job.due


def has_room(chat: Chat) -> bool:
    """Jobs leave half of the queue to the user's messages. Running turns count, or jobs could fill a worker."""
    return len(chat.turns) < limits.QUEUED_TURNS // 2


def check_may_run(chat: Decision[Chat], name: str) -> Job:
    """For a run by hand."""
    job = _own(chat, name)
    if is_running(chat.state, job):
        raise Conflict(f"The job {name!r} is still running. Wait for it, or end it with /stop.")
    if chat.actor.kind == "agent" and job.paused not in (None, "agent"):
        raise Forbidden(f"The job {name!r} is paused. Ask the user to resume it.")
    _check_agents_pace(chat)
    turns.check_room(chat.state)
    return job


def fire(
    chat: Decision[Chat], firing: e.JobFired, agent: str, orders: JobOrders, gathered: str = "", by: int | None = None
) -> int:
    """Return the number of the firing, which is also the id of its turn. No command is looked for in the prompt.

    `by` is the turn that runs the job by hand.
    """
    job, asking = chat.state.timetable.jobs[firing.job], chat.state.turns.get(by or 0)
    restrictions = combined(job.restrictions, asking.restrictions if asking else None)
    fired = chat.emit(firing, Text(gathered) if gathered else None, cause=job.added)
    if orders.action == "stop":
        turns.stop(chat, fired)
    again = _interrupt(chat, firing.session, fired) if orders.action == "interrupt" else []
    if orders.action != "stop" and (orders.message or gathered):
        turn = e.TurnQueued(fired, agent, firing.session, "job", (fired,), None, restrictions, routine=job.routine)
        chat.emit(turn, cause=fired)
    elif firing.due is None:
        chat.emit(e.JobRemoved(firing.job), cause=fired)
    for queued in again:
        chat.emit(queued, cause=fired)
    if orders.next_session:
        chat.emit(e.SessionStarted(agent, orders.next_session), cause=fired)
    for name in orders.remove:
        remove(chat, name, fired)
    return fired


def _interrupt(chat: Decision[Chat], session: str, fired: int) -> list[e.TurnQueued]:
    """Make way in the session. The user's messages are to run after the job's, and never as one with it."""
    again = []
    for turn in list(chat.state.turns.values()):
        if turn.session == session and not (turn.stop or turn.subagent) and (turn.worker or turn.source == "user"):
            halt = e.StopRequested(turn.id, "interrupted") if turn.worker else e.TurnDropped(turn.id, "interrupted")
            halted = chat.emit(halt, cause=fired)
            again += [turn.again(halted)] if turn.source == "user" else []
    return again
