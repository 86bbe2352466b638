"""A chat, its messages and sessions, and what the user switches in it."""

from clawmini.core.events.base import Event, SubagentRef


class ChatCreated(Event, frozen=True):
    """The chat was made, or made again."""


class ChatDeleted(Event, frozen=True):
    """The chat was deleted. Its stream stays."""


class MessageReceived(Event, frozen=True):
    """The user sent a message.

    Content: the text, the prompt after routing, variables and attachments.
    """

    agent: str
    session: str


class NoticePosted(Event, frozen=True):
    """The answer to a chat command, or a router's reply.

    Content: the answer to a command, a router's reply, or word of a lost session, a fallback or a budget.
    """

    message: int
    subagent: SubagentRef | None = None


class SettingsWarned(Event, frozen=True):
    """The chat was told of a problem in the settings. An empty digest says that all is well again.

    Content: the problems.
    """

    digest: str


class SessionStarted(Event, frozen=True):
    """A fresh session became the agent's current one in this chat."""

    agent: str
    session: str


class SessionLinked(Event, frozen=True):
    """The agent's program named its own id for one of our sessions. An empty id forgets it."""

    agent: str
    session: str
    external_id: str
    driver: str = ""


class AskModeSwitched(Event, frozen=True):
    """The user turned ask mode on or off."""

    on: bool


class CaptureSwitched(Event, frozen=True):
    """The user wants the chat's next request to the model provider saved, or no longer does."""

    on: bool


class CaptureEnded(Event, frozen=True):
    """The turn that was to be captured is over, and its request was `saved` or not."""

    turn: int
    saved: bool


class BrowserSwitched(Event, frozen=True):
    """The user let the agent drive a browser in this session, or took that back."""

    agent: str
    session: str
    on: bool


class SandboxSwitched(Event, frozen=True):
    """The user lifted the sandbox for what they type in this session, or put it back."""

    agent: str
    session: str
    on: bool


class GrantsRevoked(Event, frozen=True):
    """The user took back what had been granted."""

    agent: str
    session: str
    destinations: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()


class SessionTimedOut(Event, frozen=True):
    """The session timed out. The session `heir`, if there is one, is to be given a summary of this one.

    Content: the prompt of the session's last turn.
    """

    agent: str
    session: str
    heir: str | None = None
