"""The user API's routes for tokens, login links and browser sessions. Their code is loaded when it is first needed."""

import asyncio

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer, body
from clawmini.core import limits

routes = web.RouteTableDef()


@routes.get("/api/tokens")
async def list_tokens(request: web.Request) -> web.Response:
    from clawmini.service import access

    return answer(await access.tokens(request.app[RUNTIME], actor_of(request)))


@routes.post("/api/tokens")
async def create_token(request: web.Request) -> web.Response:
    from clawmini.service import access

    new = await body(request, access.NewToken, limits.KIB)
    return answer(await asyncio.shield(access.create_token(request.app[RUNTIME], actor_of(request), new)), 201)


@routes.delete("/api/tokens/{name}")
async def revoke_token(request: web.Request) -> web.Response:
    from clawmini.service import access

    revoking = access.revoke(request.app[RUNTIME], actor_of(request), "token", request.match_info["name"])
    return answer(await asyncio.shield(revoking))


@routes.post("/api/web/links")
async def create_link(request: web.Request) -> web.Response:
    from clawmini.service import access

    wish = await body(request, access.LinkWish, limits.KIB)
    return answer(await asyncio.shield(access.create_link(request.app[RUNTIME], actor_of(request), wish)), 201)


@routes.get("/api/web/sessions")
async def list_sessions(request: web.Request) -> web.Response:
    from clawmini.service import access

    return answer(await access.sessions(request.app[RUNTIME], actor_of(request)))


@routes.delete("/api/web/sessions")
@routes.delete("/api/web/sessions/{id}")
async def revoke_sessions(request: web.Request) -> web.Response:
    from clawmini.service import access

    revoking = access.revoke(request.app[RUNTIME], actor_of(request), "session", request.match_info.get("id"))
    return answer(await asyncio.shield(revoking))
