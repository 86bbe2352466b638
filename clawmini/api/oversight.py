"""The routes by which an agent proposes a change of the settings, and reads its own trail. Both are rare."""

from aiohttp import web

from clawmini.api import tiers
from clawmini.api.callers import call_of
from clawmini.api.http import answer, body, number
from clawmini.core import limits

agent_routes = web.RouteTableDef()


@agent_routes.post("/api/agent/proposals")
@tiers.approve
async def propose(request: web.Request) -> web.Response:
    from clawmini.service.approvals import proposals

    proposing = await body(request, proposals.Proposing, limits.MESSAGE_BYTES)
    return answer(await proposals.propose(*call_of(request), proposing), 201)


@agent_routes.get("/api/agent/actions")
@tiers.autonomous
async def actions(request: web.Request) -> web.Response:
    from clawmini.service.agent_side.trail import trail

    asked, limit = request.query.get, number(request, "limit", 50) if request.query.get("limit") else 50
    return answer(await trail(*call_of(request), asked("since"), asked("kind"), limit, asked("before")))
