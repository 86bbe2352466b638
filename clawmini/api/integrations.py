"""The routes for integrations and their tools. The gateway is loaded only once one of them is called."""

import asyncio

from aiohttp import web

from clawmini.api import tiers
from clawmini.api.callers import call_of
from clawmini.api.http import RUNTIME, actor_of, answer, body
from clawmini.core import limits

agent_routes = web.RouteTableDef()
user_routes = web.RouteTableDef()


@user_routes.get("/api/integrations")
async def list_integrations(request: web.Request) -> web.Response:
    from clawmini.service.tools import integration_admin

    return answer(await integration_admin.listing(request.app[RUNTIME]))


@user_routes.post("/api/integrations")
async def add_integration(request: web.Request) -> web.Response:
    from clawmini.service.tools import integration_admin

    adding = await body(request, integration_admin.Adding, limits.MIB)
    return answer(await asyncio.shield(integration_admin.add(request.app[RUNTIME], actor_of(request), adding)), 201)


@user_routes.get("/api/integrations/{key}")
async def show_integration(request: web.Request) -> web.Response:
    from clawmini.service.tools import integration_admin

    return answer(await integration_admin.show(request.app[RUNTIME], request.match_info["key"]))


@user_routes.post("/api/integrations/{key}/lists")
async def move_tools(request: web.Request) -> web.Response:
    from clawmini.service.tools import integration_admin

    key, moves = request.match_info["key"], await body(request, integration_admin.Moves, limits.MIB)
    return answer(await asyncio.shield(integration_admin.move(request.app[RUNTIME], actor_of(request), key, moves)))


@user_routes.delete("/api/integrations/{key}")
async def remove_integration(request: web.Request) -> web.Response:
    from clawmini.service.tools import integration_admin

    await asyncio.shield(integration_admin.remove(request.app[RUNTIME], actor_of(request), request.match_info["key"]))
    return answer({"key": request.match_info["key"]})


@agent_routes.get("/api/agent/tools")
@tiers.autonomous
async def list_tools(request: web.Request) -> web.Response:
    from clawmini.service.tools import tool_calls

    return answer(await tool_calls.listing(*call_of(request)))


@agent_routes.post("/api/agent/tools/call")
@tiers.read_sensitive
async def call_tool(request: web.Request) -> web.Response:
    from clawmini.service.tools import tool_calls

    caller, calling = call_of(request), await body(request, tool_calls.Calling, limits.MESSAGE_BYTES)
    return answer(await tool_calls.call(*caller, calling))
