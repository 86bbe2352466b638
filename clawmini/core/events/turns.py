"""Turns. A turn's id is the sequence number of the event that called for it."""

from typing import Literal

from clawmini.core.events.base import ActionOutcome, Event, Restrictions, SubagentRef

CLOSING = "closing"  # The `routine` of the turn that ends a session which has timed out.
COMMIT = "commit"  # And that of the turn which /commit calls for.

Source = Literal["user", "request", "job", "subagent", "observer"]
StopReason = Literal["stopped", "interrupted"]
TurnOutcome = Literal["succeeded", "failed", "timed_out", "stopped", "interrupted", "crashed"]
DropReason = Literal["stopped", "interrupted", "delivered"]
Failure = Literal["login", "rate_limit", "unknown_session", "unreachable", "missing_program", "silent", "other"]
GuardSubject = Literal["tool", "command", "route"]
GuardAction = Literal["allow", "ask", "stage", "deny"]


class TurnQueued(Event, frozen=True):
    """A turn waits to run, with the content of the events `prompts` as its message."""

    turn: int
    agent: str
    session: str
    source: Source
    prompts: tuple[int, ...]
    callback: int | None = None
    restrictions: Restrictions | None = None
    subagent: SubagentRef | None = None
    routine: str | None = None


class TurnDropped(Event, frozen=True):
    """A waiting turn left the queue without running."""

    turn: int
    reason: DropReason


class TurnHeld(Event, frozen=True):
    """The turn stays in the queue, because its agent's budget is used up, or until quiet hours end."""

    turn: int
    reason: Literal["budget", "quiet"] = "budget"


class TurnStarted(Event, frozen=True):
    """A worker claimed the turn.

    `restrictions` are what ask mode and the turn's skills add to those that it was queued with.
    """

    turn: int
    worker: str
    directory: str
    environment: str
    restrictions: Restrictions | None = None


class TurnDelayed(Event, frozen=True):
    """An attempt failed, and a fallback follows after a wait."""

    turn: int
    session: str
    attempt: int
    delay_ms: int
    subagent: SubagentRef | None = None


class VoiceTranscribed(Event, frozen=True):
    """The turn's voice notes were turned into text.

    Content: the words, or why there are none.
    """

    turn: int
    session: str
    failed: bool = False


class StopRequested(Event, frozen=True):
    """A running turn is to be ended."""

    turn: int
    reason: StopReason


class AgentReplied(Event, frozen=True):
    """The agent posted a message during its turn.

    Content: the text and files.
    """

    turn: int
    session: str
    subagent: SubagentRef | None = None


class ToolUsed(Event, frozen=True):
    """The agent called a tool.

    Content: the name and payload.
    """

    turn: int
    session: str
    subagent: SubagentRef | None = None


class ToolReturned(Event, frozen=True):
    """A tool that the agent called gave its result.

    Content: the name and output.
    """

    turn: int
    session: str


class ToolCallEnded(Event, frozen=True):
    """How a call through the gateway went. What the tool gave back is not kept."""

    turn: int
    integration: str
    tool: str
    outcome: ActionOutcome
    subagent: SubagentRef | None = None


class ConnectionDecided(Event, frozen=True):
    """The proxy allowed or refused a destination, by `rule` among the `rules` in that blob.

    The first of its kind in a turn is stored before it takes effect.

    Content: the method and path, where a request policy applied.
    """

    turn: int
    destination: str
    allowed: bool
    rule: str
    rules: str


class ConnectionsRepeated(Event, frozen=True):
    """How many more times the turn met each decision, as pairs of that event's number and a count."""

    turn: int
    repeats: tuple[tuple[int, int], ...]


class GuardDecided(Event, frozen=True):
    """The guard's verdict on a call, by `rule` among the `rules` in that blob. It is stored before it takes effect.

    The other fields are the facts that it went by.

    Content: the call or the command.
    """

    turn: int
    agent: str
    subject: GuardSubject
    action: GuardAction
    rule: str
    rules: str
    changes: bool = False
    reads: str = ""
    granted: tuple[str, ...] = ()
    restrictions: Restrictions | None = None
    subagent: SubagentRef | None = None


class TurnEnded(Event, frozen=True):
    """The turn ended. It was `metered` if any usage of its own was recorded.

    Content: the reply, command, output and cause of a failure.
    """

    turn: int
    session: str
    outcome: TurnOutcome
    exit_code: int | None = None
    failure: Failure | None = None
    subagent: SubagentRef | None = None
    metered: bool = False


class DirectoryTaken(Event, frozen=True):
    """This chat now has its turn in the directory."""

    chat: str
