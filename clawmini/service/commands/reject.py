"""/reject."""

from clawmini.core import requests
from clawmini.service.commands import Call, Handling, or_why_not
from clawmini.service.commands.approve import id_and_more, usage
from clawmini.service.runtime import Runtime


async def handling(runtime: Runtime, call: Call) -> Handling:
    request_id, reason = id_and_more(call)
    if not request_id:
        return await usage(runtime, call)
    return Handling(or_why_not(lambda chat, message: requests.reject(chat, request_id, reason, message)))
