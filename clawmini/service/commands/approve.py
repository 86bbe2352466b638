"""/approve."""

from clawmini.core.commands import COMMANDS
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import requests as request_service
from clawmini.service.commands import Call, Handling, or_why_not, saying
from clawmini.service.runtime import Runtime


def id_and_more(call: Call) -> tuple[str, str]:
    """Only the first line counts."""
    typed_id, *rest = call.argument.partition("\n")[0].split(maxsplit=1) or [""]
    return request_service.normal_id(typed_id), "".join(rest).strip()


async def usage(runtime: Runtime, call: Call) -> Handling:
    ids = ", ".join(request.id for request in (await runtime.journal.state(chat_stream(call.chat_id))).pending)
    return saying(f"Usage: /{call.name} {COMMANDS[call.name][0]}\nOpen requests: {ids or 'none'}")


async def handling(runtime: Runtime, call: Call) -> Handling:
    request_id, more = id_and_more(call)
    if not request_id:
        return await usage(runtime, call)
    approval = request_service.Approval(runtime, request_id, more if request_service.is_scope(more) else None)
    return Handling(or_why_not(approval.decide), approval.afterwards)
