"""What every observer is: something that is polled, and says what has changed since its cursor."""

from typing import Any, NamedTuple, Protocol

from clawmini.core.content import Observation


class Polled(NamedTuple):
    """`cursor` is JSON, and is stored with the observations in one append."""

    cursor: Any
    observations: list[Observation]


class Observer(Protocol):
    async def poll(self, cursor: Any) -> Polled:
        """A first poll has None, and observes nothing. A failure is Refused, and never reads as a change."""
