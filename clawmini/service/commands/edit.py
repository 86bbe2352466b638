"""/edit."""

from clawmini.service.approvals import requests as request_service
from clawmini.service.commands import Call, Handling, or_why_not, saying, saying_refusals
from clawmini.service.runtime import Runtime

_USAGE = "Usage: /edit ID COMMAND\nThe command runs at once, where the card says, in place of the one on it."


@saying_refusals
async def handling(runtime: Runtime, call: Call) -> Handling:
    words = call.argument.split(maxsplit=1)
    if len(words) < 2:
        return saying(_USAGE)
    approval = await request_service.approval_of_another_command(runtime, words[0], call.chat_id, words[1])
    return Handling(or_why_not(approval.decide))
