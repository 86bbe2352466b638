"""Jobs. A `slot` is a time at which a job is due, and `due` its next one, or null if no more will come."""

from typing import Literal

from clawmini.core.events.base import Event, Restrictions, Stored

CatchUp = Literal["latest", "skip"]
MissReason = Literal["late", "running", "quiet", "idle"]
PauseReason = Literal["asked", "failing"]


class Schedule(Stored, frozen=True):
    """When a job is due, as it was written, and the time zone to read that in."""

    kind: Literal["cron", "every", "at"]
    value: str
    zone: str


class JobEvent(Event, frozen=True):
    job: str


class JobAdded(JobEvent, frozen=True):
    """A job was added.

    It replaces a job of that name. With no `agent`, the chat's own runs it. A `routine` prepares each firing.

    Content: the prompt, reply, variables and all else that it does.
    """

    schedule: Schedule
    due: int
    catch_up: CatchUp = "latest"
    agent: str | None = None
    routine: str | None = None
    restrictions: Restrictions | None = None


class JobRemoved(JobEvent, frozen=True):
    """The job is gone."""


class JobPaused(JobEvent, frozen=True):
    """The job does not fire until it is resumed.

    Content: why it could not fire.
    """

    reason: PauseReason


class JobResumed(JobEvent, frozen=True):
    """The job goes on with its next slot."""

    due: int | None


class JobFired(JobEvent, frozen=True):
    """The job fired. `added` numbers the event that holds the prompt. With no `slot`, the job was run by hand.

    Content: what a routine adds to the prompt.
    """

    added: int
    session: str
    slot: int | None
    due: int | None


class JobMissed(JobEvent, frozen=True):
    """`count` slots, from `first` to `last`, passed without a run."""

    first: int
    last: int
    count: int
    reason: MissReason
    due: int | None
