"""Each route of the agent API declares its tier, with one of these decorators beneath the route's own.

- `@autonomous` runs, and is logged, with no notice.
- `@read_sensitive` may give personal data. Its use case calls `guarding.require_read` first.
- `@approve` only files a request. Nothing happens unless the user, or a rule of theirs, approves it.
"""

from collections.abc import Callable
from typing import Literal, TypeVar

Tier = Literal["Autonomous", "ReadSensitive", "Approve"]
Route = TypeVar("Route")


def _declaring(tier: Tier) -> Callable[[Route], Route]:
    def declare(handler: Route) -> Route:
        vars(handler)["tier"] = tier
        return handler

    return declare


autonomous = _declaring("Autonomous")
read_sensitive = _declaring("ReadSensitive")
approve = _declaring("Approve")


def tier_of(handler: object) -> Tier | None:
    tier: Tier | None = getattr(handler, "tier", None)
    return tier
