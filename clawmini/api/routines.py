"""The user API's routes for routines. A server that has no jobs never loads their code."""

import asyncio

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer, chosen_chat

routes = web.RouteTableDef()


@routes.get("/api/routines")
async def list_routines(request: web.Request) -> web.Response:
    from clawmini.service.scheduling import routine_admin

    return answer(await routine_admin.listing(request.app[RUNTIME], actor_of(request)))


@routes.post("/api/routines/{name}/{switch:enable|disable}")
async def switch_routine(request: web.Request) -> web.Response:
    from clawmini.service.scheduling import routine_admin

    runtime, name = request.app[RUNTIME], request.match_info["name"]
    if request.match_info["switch"] == "disable":
        return answer(
            {"id": name, "wasEnabled": await asyncio.shield(routine_admin.disable(runtime, actor_of(request), name))}
        )
    chat_id = chosen_chat(request) or runtime.settings.current().default_chat
    enabling = routine_admin.enable(runtime, actor_of(request), name, chat_id, request.query.get("at"))
    return answer(await asyncio.shield(enabling))
