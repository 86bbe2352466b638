"""How a chat command is carried out."""

from collections.abc import Callable
from dataclasses import dataclass

from clawmini.core.decision import Decision
from clawmini.core.state import Chat


@dataclass(frozen=True)
class Handling:
    """`decide` gets the chat and the message's number, and gives the answer. `afterwards` runs once that is stored.

    `prompt` is stored with the message, for a turn that `decide` queues.
    """

    decide: Callable[[Decision[Chat], int], str]
    afterwards: Callable[[], None] | None = None
    prompt: str | None = None


def saying(answer: str, afterwards: Callable[[], None] | None = None) -> Handling:
    return Handling(lambda *_: answer, afterwards)
