"""Subagents."""

from typing import Literal

from clawmini.core.events.base import Event, Restrictions, SubagentRef

SubagentOutcome = Literal["completed", "failed", "stopped"]


class SubagentSpawned(Event, frozen=True):
    """A subagent was made. `owner` is the agent that spawned it, and `parent` the subagent, if it was one.

    Content: a profile's instructions and model.
    """

    subagent: SubagentRef
    agent: str
    session: str
    owner: str
    parent: str | None = None
    profile: str | None = None
    restrictions: Restrictions | None = None


class SubagentPrompted(Event, frozen=True):
    """A subagent was given a prompt.

    `turn` gave the prompt. The result goes to its session, `reply_to`, as a turn with its `restrictions`.

    Content: the prompt.
    """

    subagent: SubagentRef
    session: str
    turn: int
    reply_to: str
    waits: bool = False
    restrictions: Restrictions | None = None


class SubagentEnded(Event, frozen=True):
    """A subagent ended its work.

    `ending` numbers its turn's end, and `said` its last reply. It is `announced` to a parent that does not wait.
    """

    subagent: SubagentRef
    session: str
    outcome: SubagentOutcome
    ending: int | None = None
    said: int | None = None
    parent: str | None = None
    announced: bool = False


class SubagentDeleted(Event, frozen=True):
    """Its owner deleted the subagent."""

    id: str
