"""Everything that can happen, as it is stored. Names, fields and defaults here are for ever.

Events hold no free text: that is their content (see content.py), which can be erased. A number called `turn`,
`pinned`, `prompts` or `callback` is the sequence number of an earlier event in the same stream.
"""

from typing import Literal

from msgspec import Struct

FORMAT_VERSION = 1

Source = Literal["user", "request", "job", "subagent", "observer"]
StopReason = Literal["stopped", "interrupted"]
TurnOutcome = Literal["succeeded", "failed", "timed_out", "stopped", "interrupted", "crashed"]
DropReason = Literal["stopped", "interrupted", "delivered"]
ActionOutcome = Literal["succeeded", "failed", "unknown"]
Rule = Literal["ask", "autoApprove", "allowHelp"]
CancelReason = Literal["withdrawn", "chat_deleted", "log_damaged"]


class Stored(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Actor(Stored, frozen=True):
    """Who caused an event. The door fills this in; nothing in a message can."""

    kind: Literal["user", "agent", "system"]
    door: str
    id: str | None = None


class Event(Stored, frozen=True, tag=True):
    pass


# Chats


class ChatCreated(Event, frozen=True):
    pass


class ChatDeleted(Event, frozen=True):
    pass


class MessageReceived(Event, frozen=True):
    agent: str
    session: str


class NoticePosted(Event, frozen=True):
    """The answer to a chat command, or a router's reply."""

    message: int


class SettingsWarned(Event, frozen=True):
    """The chat was told of a problem in the settings. An empty digest says that all is well again."""

    digest: str


class SessionStarted(Event, frozen=True):
    agent: str
    session: str


class SessionLinked(Event, frozen=True):
    """The agent's program named its own id for one of our sessions."""

    agent: str
    session: str
    external_id: str


# Turns. A turn's id is the sequence number of the event that called for it.


class TurnQueued(Event, frozen=True):
    turn: int
    agent: str
    session: str
    source: Source
    prompts: tuple[int, ...]
    callback: int | None = None


class TurnDropped(Event, frozen=True):
    turn: int
    reason: DropReason


class TurnStarted(Event, frozen=True):
    turn: int
    worker: str
    directory: str
    environment: str


class TurnDelayed(Event, frozen=True):
    """An attempt failed, and a fallback follows after a wait."""

    turn: int
    session: str
    attempt: int
    delay_ms: int


class StopRequested(Event, frozen=True):
    turn: int
    reason: StopReason


class AgentReplied(Event, frozen=True):
    turn: int
    session: str


class ToolUsed(Event, frozen=True):
    turn: int
    session: str


class TurnEnded(Event, frozen=True):
    turn: int
    session: str
    outcome: TurnOutcome
    exit_code: int | None = None


# Requests


class RequestEvent(Event, frozen=True):
    request: str


class RequestOpened(RequestEvent, frozen=True):
    """`rule` is what decided whether to ask, and `rules` the digest of the blob of all rules then in force."""

    kind: Literal["policy"]
    name: str
    agent: str
    session: str
    turn: int
    expires_at: int
    rule: Rule
    rules: str
    waits: bool = False
    has_callback: bool = False


class RequestEdited(RequestEvent, frozen=True):
    pass


class RequestApproved(RequestEvent, frozen=True):
    pinned: int
    rule: Rule


class RequestRejected(RequestEvent, frozen=True):
    pass


class RequestExpired(RequestEvent, frozen=True):
    pass


class RequestCancelled(RequestEvent, frozen=True):
    reason: CancelReason


class ActionStarted(RequestEvent, frozen=True):
    worker: str


class ActionEnded(RequestEvent, frozen=True):
    pinned: int
    rule: Rule
    outcome: ActionOutcome
    exit_code: int | None = None


# What spans chats


class DirectoryTaken(Event, frozen=True):
    chat: str


class SettingsChanged(Event, frozen=True):
    """A safety setting changed. An empty digest stands for no file."""

    file: str
    before: str
    after: str


class LossAccepted(Event, frozen=True):
    """The user chose to go on without these ranges of this stream's events, each given as first and last."""

    ranges: tuple[tuple[int, int], ...]


AnyEvent = (
    ChatCreated
    | ChatDeleted
    | MessageReceived
    | NoticePosted
    | SettingsWarned
    | SessionStarted
    | SessionLinked
    | TurnQueued
    | TurnDropped
    | TurnStarted
    | TurnDelayed
    | StopRequested
    | AgentReplied
    | ToolUsed
    | TurnEnded
    | RequestOpened
    | RequestEdited
    | RequestApproved
    | RequestRejected
    | RequestExpired
    | RequestCancelled
    | ActionStarted
    | ActionEnded
    | DirectoryTaken
    | SettingsChanged
    | LossAccepted
)


class Record(Struct, frozen=True):
    """An event in its place in the log. `time` is in milliseconds since the epoch."""

    stream: str
    seq: int
    time: int
    actor: Actor
    event: AnyEvent
    cause: str | None = None

    @property
    def id(self) -> str:
        return event_id(self.stream, self.seq)


def event_id(stream: str, seq: int) -> str:
    return f"{stream}/{seq}"
