"""The routes for subagents: an agent's for its own, and the user's for all."""

from aiohttp import web

from clawmini.api import tiers
from clawmini.api.callers import call_of
from clawmini.api.http import RUNTIME, actor_of, answer, body, chosen_chat, number
from clawmini.core import limits
from clawmini.service.subagents import subagent_calls, subagent_views

_BODY = 7 * limits.MESSAGE_BYTES  # JSON spells a control character in six bytes.

agent_routes = web.RouteTableDef()
user_routes = web.RouteTableDef()


@agent_routes.post("/api/agent/subagents")
@tiers.autonomous
async def spawn(request: web.Request) -> web.Response:
    spawning = await body(request, subagent_calls.Spawning, _BODY)
    return answer(await subagent_calls.spawn(*call_of(request), spawning), 201)


@agent_routes.get("/api/agent/subagents")
@tiers.autonomous
async def list_own(request: web.Request) -> web.Response:
    return answer(await subagent_calls.listing(*call_of(request), blocking=bool(number(request, "blocking", 0))))


@agent_routes.get("/api/agent/profiles")
@tiers.autonomous
async def list_own_profiles(request: web.Request) -> web.Response:
    return answer(subagent_views.profiles(request.app[RUNTIME])["profiles"])


@agent_routes.post("/api/agent/subagents/{id}/send")
@tiers.autonomous
async def send(request: web.Request) -> web.Response:
    sending = await body(request, subagent_calls.Sending, _BODY)
    await subagent_calls.send(*call_of(request), request.match_info["id"], sending)
    return answer({})


@agent_routes.post("/api/agent/subagents/{id}/wait")
@tiers.autonomous
async def wait(request: web.Request) -> web.Response:
    return answer(await subagent_calls.wait(*call_of(request), request.match_info["id"]))


@agent_routes.post("/api/agent/subagents/{id}/stop")
@tiers.autonomous
async def stop_own(request: web.Request) -> web.Response:
    return answer({"stopped": await subagent_calls.stop(*call_of(request), request.match_info["id"])})


@agent_routes.post("/api/agent/subagents/{id}/delete")
@tiers.autonomous
async def delete(request: web.Request) -> web.Response:
    await subagent_calls.delete(*call_of(request), request.match_info["id"])
    return answer({})


@agent_routes.get("/api/agent/subagents/{id}/tail")
@tiers.autonomous
async def tail_own(request: web.Request) -> web.Response:
    limit = number(request, "limit", 100)
    return answer(await subagent_calls.tail(*call_of(request), request.match_info["id"], limit))


@user_routes.get("/api/subagents")
async def list_all(request: web.Request) -> web.Response:
    return answer(await subagent_views.listing(request.app[RUNTIME], chosen_chat(request)))


@user_routes.get("/api/subagents/{id}")
async def show(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    found = await subagent_views.find(runtime, chosen_chat(request), request.match_info["id"])
    return answer(await subagent_views.details(runtime, *found))


@user_routes.get("/api/subagents/{id}/tail")
async def tail(request: web.Request) -> web.Response:
    runtime, limit = request.app[RUNTIME], number(request, "limit", 100)
    chat_id, _, subagent = await subagent_views.find(runtime, chosen_chat(request), request.match_info["id"])
    return answer(await subagent_views.tail(runtime, chat_id, subagent, limit, request.query.get("since")))


@user_routes.post("/api/subagents/{id}/stop")
async def stop(request: web.Request) -> web.Response:
    chat_id, typed = chosen_chat(request), request.match_info["id"]
    return answer(await subagent_views.stop(request.app[RUNTIME], actor_of(request), chat_id, typed))


@user_routes.get("/api/profiles")
async def list_profiles(request: web.Request) -> web.Response:
    return answer(subagent_views.profiles(request.app[RUNTIME]))
