"""What the proxy needs from whoever runs it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from clawmini.config.credentials import Credential
from clawmini.core.network import Destination, Rules

NOT_LISTED = "not_listed"
LOCAL_ADDRESS = "local_address"
OWN_LISTENER = "own_listener"
WRONG_HOST = "wrong_host"
NO_MATCHING_RULE = "no_matching_rule"


class Verdict(NamedTuple):
    """`rule` is one of the reasons above, the pattern that allowed it, or `allow[N]` of its request policies.

    `method` and `path`, which has no query, are given only where a request policy applied.
    """

    destination: Destination
    allowed: bool
    rule: str
    rules: Rules
    method: str = ""
    path: str = ""


class Front(Destination):
    """Where a reverse proxy leads to a listener of ours. Other sites may share its public addresses."""


class Gate(Protocol):
    @property
    def credentials(self) -> Sequence[Credential]: ...

    @property
    def own_listeners(self) -> Sequence[Destination]:
        """Never to be reached. An empty host stands for every address of this machine."""

    async def rules(self) -> Rules:
        """The rules now. They can change within a turn, as the user answers."""

    async def record(self, verdict: Verdict) -> str:
        """Called before each verdict takes effect. Gives what a refusal should add, for the agent to read.

        If this or `rules` raises Refused, the connection is not made.
        """
