"""What sets the kinds of request apart in their one life. The rest of each is in service/approvals/kinds/."""

from typing import NamedTuple

from clawmini.core.events import RequestKind, Scope


class Facts(NamedTuple):
    """With no `scopes`, an approval has the policy worker run it once. Else nothing runs, and the first is the default.

    One that `ends_with_turn` is waited for by its turn, so no other turn is told of the answer. Nor is one told
    where the request `is_the_users`. One that `is_command` has a single argument, which is a shell command.
    """

    scopes: tuple[Scope, ...] = ()
    editable: bool = False
    ends_with_turn: bool = False
    is_the_users: bool = False
    is_command: bool = False
    verb: str = "Approve"

    @property
    def runs(self) -> bool:
        return not self.scopes


KINDS: dict[RequestKind, Facts] = {
    "policy": Facts(editable=True),
    "domain": Facts(("session", "always")),
    "tool": Facts(),
    "command": Facts(("once", "session"), ends_with_turn=True),
    "staged": Facts(editable=True, is_command=True, verb="Run"),
    "commit": Facts(editable=True, is_the_users=True, is_command=True, verb="Commit"),
    "read": Facts(("session", "timed")),
    "settings": Facts(editable=True),
    "erasure": Facts(),
    "budget": Facts(editable=True, is_the_users=True),
}

LASTING: dict[Scope, str] = {
    "once": "this once",
    "session": "for this session",
    "timed": "for a time",
    "always": "from now on",
}
