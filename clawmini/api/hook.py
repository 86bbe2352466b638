"""The route behind `clawmini-lite hook`, which an agent's CLI runs before each tool call."""

from aiohttp import web

from clawmini.agents.tool_calls import ToolCall
from clawmini.api import tiers
from clawmini.api.callers import call_of
from clawmini.api.http import answer, body
from clawmini.core import limits
from clawmini.service.guard import hook

agent_routes = web.RouteTableDef()


@agent_routes.post("/api/agent/hook/{cli}")
@tiers.autonomous
async def before_tool(request: web.Request) -> web.Response:
    tool_call = await body(request, ToolCall, limits.AGENT_LINE_BYTES)
    reason = await hook.objection(*call_of(request), request.match_info["cli"], tool_call)
    return answer({"allowed": reason is None, "reason": reason or ""})
