"""Making sure of a claim before its work starts, if the worker was held up on the way."""

import time
from collections.abc import Awaitable, Callable

from clawmini.core import limits
from clawmini.core.errors import Conflict
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime

Confirm = Callable[[], Awaitable[None]]


def confirming(runtime: Runtime, chat_id: str, is_mine: Callable[[Chat], object]) -> Confirm:
    """Call this before the claim, and what it gives before each start. That reads nothing unless time has passed.

    A worker that was frozen or cut off may have had its run closed, and the next begun. The watch on its claim would
    tell it so only after the process had started.
    """
    asked = time.monotonic()

    async def confirm() -> None:
        nonlocal asked
        while time.monotonic() - asked > limits.HEARTBEAT_SECONDS:
            asked = time.monotonic()
            if not is_mine(await runs.persistently(lambda: runtime.journal.state(chat_stream(chat_id)))):
                raise Conflict("It was closed while its worker was silent.")

    return confirm
