"""What a chat knows of its subagents, and how each event changes that."""

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e
from clawmini.core.bounded import without

_DAY = 86_400_000


class Subagent(Struct, frozen=True):
    """`spawned`, `prompted`, `ended`, `said` and `using` number events: the last two are a reply and an open tool call.

    A run lasts from a prompt, or whatever else wakes it, until it has no turn left.
    """

    origin: e.SubagentSpawned
    spawned: int
    created_at: int
    began_at: int
    prompt: e.SubagentPrompted | None = None
    prompted: int = 0
    outcome: e.SubagentOutcome | None = None
    ended: int | None = None
    ended_at: int | None = None
    said: int | None = None
    using: int | None = None
    crashes: int = 0
    turns: int = 0
    tool_calls: int = 0
    usage: e.Usage = e.Usage()

    @property
    def id(self) -> str:
        return self.origin.subagent.id


class Subagents(Struct, frozen=True):
    """`prompts` counts what they were asked since the user last stepped in, or a job began new work.

    No job starts `today` again. It counts the same until `day_ends`, or until the user steps in.
    """

    by_id: dict[str, Subagent] = {}
    prompts: int = 0
    today: int = 0
    day_ends: int = 0


def _sum(one: e.Usage, other: e.Usage) -> e.Usage:
    cost = None if one.cost is None and other.cost is None else (one.cost or 0) + (other.cost or 0)
    return e.Usage(
        one.input_tokens + other.input_tokens,
        one.output_tokens + other.output_tokens,
        one.cached_tokens + other.cached_tokens,
        cost,
    )


def _moved_on(subagent: Subagent, record: e.Record) -> Subagent:
    match event := record.event:
        case e.SubagentPrompted():
            return replace(subagent, prompt=event, prompted=record.seq, crashes=0)
        case e.TurnQueued() if event.subagent and subagent.outcome:
            return replace(subagent, outcome=None, began_at=record.time, ended_at=None, said=None)
        case e.AgentReplied():
            return replace(subagent, said=record.seq)
        case e.ToolUsed():
            return replace(subagent, using=record.seq, tool_calls=subagent.tool_calls + 1)
        case e.ToolReturned():
            return replace(subagent, using=None)
        case e.UsageRecorded():
            return replace(subagent, usage=_sum(subagent.usage, event.usage))
        case e.TurnEnded():
            crashes = subagent.crashes + (event.outcome == "crashed")
            return replace(subagent, using=None, turns=subagent.turns + 1, crashes=crashes)
        case e.SubagentEnded():
            return replace(subagent, outcome=event.outcome, ended=record.seq, ended_at=record.time)
    return subagent


def evolve_subagents(state: Subagents, record: e.Record, *, has_follow_ups: bool) -> Subagents:
    """`has_follow_ups` says that the chat has turns which its own work called for."""
    match event := record.event:
        case e.ChatCreated() | e.ChatDeleted():
            return Subagents()
        case e.SubagentSpawned():
            new = Subagent(event, record.seq, record.time, record.time)
            return replace(state, by_id={**state.by_id, new.id: new})
        case e.SubagentDeleted():
            return replace(state, by_id=without(state.by_id, event.id))
        case e.SubagentPrompted():
            if record.time >= state.day_ends:
                state = replace(state, today=0, day_ends=record.time + _DAY)
            state = replace(state, prompts=state.prompts + 1, today=state.today + 1)
        case e.TurnQueued() if record.actor.kind == "user":
            state = Subagents(state.by_id)
        # A job starts the count again only between chains, or an agent could keep one alive with a job.
        case e.TurnQueued() if event.source in ("job", "observer") and not has_follow_ups:
            state = replace(state, prompts=0)
    session = getattr(event, "session", None)
    for subagent in state.by_id.values():
        if subagent.origin.session == session:
            return replace(state, by_id={**state.by_id, subagent.id: _moved_on(subagent, record)})
    return state
