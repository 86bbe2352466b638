"""Requests, their answers and their actions."""

from typing import Literal

from clawmini.core.events.base import ActionOutcome, Event, Restrictions, SubagentRef

Rule = Literal["ask", "autoApprove", "allowHelp"]
Scope = Literal["once", "session", "timed", "always"]
RequestKind = Literal[
    "policy", "domain", "tool", "command", "staged", "read", "settings", "erasure", "commit", "budget"
]
CancelReason = Literal[
    "withdrawn",
    "chat_deleted",
    "log_damaged",
    "restored",
    "erased",
    "subagent_stopped",
    "turn_ended",
    "needless",
    "replaced",
]


class RequestEvent(Event, frozen=True):
    """The events that open and answer a request of the kind `domain` have its `destinations`."""

    request: str


class RequestOpened(RequestEvent, frozen=True):
    """A request was filed.

    `rule` is what decided whether to ask, and `rules` the digest of the blob of all rules then in force. `grants` has
    the keys of what an approval for the session, or for a time, grants.

    Content: all that is pinned.
    """

    kind: RequestKind
    name: str
    agent: str
    session: str
    turn: int
    expires_at: int
    rule: Rule
    rules: str
    waits: bool = False
    has_callback: bool = False
    destinations: tuple[str, ...] = ()
    restrictions: Restrictions | None = None
    subagent: SubagentRef | None = None
    grants: tuple[str, ...] = ()


class RequestEdited(RequestEvent, frozen=True):
    """The user changed the request before answering it.

    Content: all that is pinned now, and what changed.
    """


class RequestApproved(RequestEvent, frozen=True):
    """The user, or a rule, said yes.

    A `scope` says for how long a grant holds. Then nothing runs, and this is the request's last event.
    """

    pinned: int
    rule: Rule
    scope: Scope | None = None
    destinations: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    until: int | None = None


class RequestRejected(RequestEvent, frozen=True):
    """The user said no.

    Content: the reason.
    """

    destinations: tuple[str, ...] = ()


class RequestExpired(RequestEvent, frozen=True):
    """Nobody answered in time."""

    destinations: tuple[str, ...] = ()


class RequestCancelled(RequestEvent, frozen=True):
    """The request was closed with no answer, or before its action started."""

    reason: CancelReason


class ActionStarted(RequestEvent, frozen=True):
    """A worker claimed the approved action, which no other may now run."""

    worker: str


class ActionEnded(RequestEvent, frozen=True):
    """The action ended. Its `outcome` is "unknown" if nobody saw how.

    Content: the output and cause of a failure.
    """

    pinned: int
    rule: Rule
    outcome: ActionOutcome
    exit_code: int | None = None
    kind: RequestKind = "policy"
