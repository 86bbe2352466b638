"""The route behind `clawmini-lite integrations exec`, and the little that a delegated run may call in its turn."""

import msgspec
from aiohttp import web

from clawmini.agents.tool_calls import ToolCall
from clawmini.api.callers import DOOR, call_of
from clawmini.api.http import answer, body
from clawmini.api.tiers import read_sensitive
from clawmini.core import limits
from clawmini.core.errors import Forbidden
from clawmini.service.agent_side.agent_calls import Delegation

agent_routes = web.RouteTableDef()


class Task(msgspec.Struct):
    task: str


async def only_the_hook(request: web.Request, run: Delegation) -> web.Response:
    if not request.path.startswith("/api/agent/hook/"):
        raise Forbidden("A delegated run may use only its connector.")
    call = await body(request, ToolCall, limits.AGENT_LINE_BYTES)
    reason = await run.objection(call.tool_name, call.tool_input)
    return answer({"allowed": reason is None, "reason": reason or ""})


@agent_routes.post("/api/integrations/{key}/exec")
@read_sensitive
async def execute(request: web.Request) -> web.Response:
    from clawmini.service.tools import delegation

    (runtime, caller), given = call_of(request), await body(request, Task, limits.MESSAGE_BYTES)
    return answer(await delegation.execute(runtime, request.app[DOOR], caller, request.match_info["key"], given.task))
