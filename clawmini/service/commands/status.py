"""/status."""

from clawmini.service.commands import Call, Handling, saying
from clawmini.service.monitoring import status
from clawmini.service.runtime import Runtime


async def handling(runtime: Runtime, call: Call) -> Handling:
    return saying(status.in_words(await status.status(runtime)))
