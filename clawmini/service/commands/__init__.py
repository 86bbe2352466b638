"""The built-in chat commands. Each is a module here, named as in core/commands.py, with a `Handler` as `handling`.

Each is decided in the same append as its message, so none waits behind a turn. /new, /interrupt and /implement have no
module: they shape a message, in service/talk/messages.py.
"""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from clawmini.core.commands import UNSUPPORTED
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Refused, Unavailable
from clawmini.core.state import Chat
from clawmini.service.runtime import Runtime


@dataclass(frozen=True)
class Call:
    """A command as it was sent. Its session may be the chat's current one, which is known only inside the append."""

    name: str
    argument: str
    chat_id: str
    agent_id: str
    session_of: Callable[[Chat], str]

    @property
    def words(self) -> list[str]:
        return self.argument.split()


@dataclass(frozen=True)
class Handling:
    """`decide` gets the chat and the message's number, and gives the answer. `afterwards` runs once that is stored.

    `prompt` is stored with the message, for a turn that `decide` queues.
    """

    decide: Callable[[Decision[Chat], int], str]
    afterwards: Callable[[], None] | None = None
    prompt: str | None = None


Handler = Callable[[Runtime, Call], Awaitable[Handling]]


def saying(answer: str, afterwards: Callable[[], None] | None = None) -> Handling:
    return Handling(lambda *_: answer, afterwards)


async def handling_of(runtime: Runtime, call: Call) -> Handling:
    if call.name in UNSUPPORTED:
        return saying(f"/{call.name} is not supported. On the server, use `clawmini down` and `clawmini up`.")
    handler: Handler = importlib.import_module(f"{__name__}.{call.name.replace('-', '_')}").handling
    return await handler(runtime, call)


def _as_answer(refusal: Refused) -> str:
    """Trouble with the store is no answer to the command: its sender must learn that the message was not taken."""
    if isinstance(refusal, Unavailable | Damaged):
        raise refusal
    return str(refusal)


def saying_refusals(handler: Handler) -> Handler:
    async def handling(runtime: Runtime, call: Call) -> Handling:
        try:
            return await handler(runtime, call)
        except Refused as refusal:
            return saying(_as_answer(refusal))

    return handling


def or_why_not(answer: Callable[[Decision[Chat], int], bool]) -> Callable[[Decision[Chat], int], str]:
    def decide(chat: Decision[Chat], message: int) -> str:
        try:
            answer(chat, message)
        except Refused as refusal:
            return _as_answer(refusal)
        return ""  # The answer's own event is the acknowledgement.

    return decide
