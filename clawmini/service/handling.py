"""How a chat command is carried out."""

from collections.abc import Callable
from dataclasses import dataclass

from clawmini.core.decision import Decision
from clawmini.core.state import Chat


@dataclass(frozen=True)
class Handling:
    """`decide` gets the chat and the message's number, and gives the answer. `afterwards` runs once that is stored."""

    decide: Callable[[Decision[Chat], int], str]
    afterwards: Callable[[], None] | None = None


def saying(answer: str, afterwards: Callable[[], None] | None = None) -> Handling:
    return Handling(lambda *_: answer, afterwards)
