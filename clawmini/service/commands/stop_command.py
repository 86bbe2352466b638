"""/stop."""

from clawmini.service.commands.chat_commands import stop
from clawmini.service.commands.handling import Call, Handling
from clawmini.service.runtime import Runtime


async def handling(runtime: Runtime, call: Call) -> Handling:
    return Handling(stop)
