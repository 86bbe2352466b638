"""/retry."""

from clawmini.core import turns
from clawmini.core.decision import Decision
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling
from clawmini.service.runtime import Runtime


def _retry(chat: Decision[Chat], message: int) -> str:
    return "Running it again." if turns.retry(chat, message) else "There is no failed turn to run again."


async def handling(runtime: Runtime, call: Call) -> Handling:
    return Handling(_retry)
