"""The inbox of open requests."""

from aiohttp import web

from clawmini.api.http import RUNTIME, answer
from clawmini.web import rendering

routes = web.RouteTableDef()


@routes.get("/waiting")
async def waiting(request: web.Request) -> web.Response:
    return answer(await rendering.waiting(request.app[RUNTIME]))
