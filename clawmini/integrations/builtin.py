"""What every built-in integration is: tools for the gateway, and an observer, for one of the user's accounts."""

from collections.abc import Callable
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from clawmini.config.accounts import Login
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace
from clawmini.core.integration import Integration
from clawmini.integrations.observer import Polled


class Host(NamedTuple):
    """What it is given beside its account. `clock` gives milliseconds, and `zone` is the user's."""

    key: str
    login: Login
    workspace: Workspace
    clock: Callable[[], int]
    zone: Callable[[], ZoneInfo]
    territory: Callable[[], Territory]


class Builtin(Integration):
    """Making one and listing its tools reach no server. A refused login is Refused with the command that mends it."""

    unasked: tuple[str, ...] = ()  # Tools that change something, yet do not start out in askTools.

    async def check(self) -> list[str]:
        """Try the connection, and say what was found."""
        raise NotImplementedError

    async def poll(self, cursor: Any) -> Polled:
        """As an Observer's."""
        raise NotImplementedError
