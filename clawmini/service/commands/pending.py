"""/pending."""

from clawmini.core import text
from clawmini.service.approvals import requests as request_service
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.runtime import Runtime

_ARGUMENTS_IN_A_LIST = 200


async def handling(runtime: Runtime, call: Call) -> Handling:
    lines = [
        f"- {request.id}: {text.shorten(text.command_line([request.policy, *request.args]), _ARGUMENTS_IN_A_LIST)}"
        for request in await request_service.listing(runtime, "pending", call.chat_id, limit=1000)
    ]
    heading = f"{text.count(len(lines), 'open request')}. `clawmini requests show ID` has the whole of each."
    lines.insert(0, heading if lines else "No request is pending in this chat.")
    if elsewhere := sum(chat != call.chat_id for chat in (await runtime.views.pending()).values()):
        lines.append(f"{elsewhere} more in other chats: see `clawmini requests list`.")
    return saying("\n".join(lines))
