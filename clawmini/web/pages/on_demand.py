"""The pages whose code is loaded at their first visit. Each module has `routes`, with no variable in a path."""

import asyncio
import importlib

from aiohttp import web

routes = web.RouteTableDef()

_PAGE = "/{page:audit|automation|connections|agents|usage}"


@routes.get(_PAGE, allow_head=False)
@routes.get(_PAGE + "/{part}", allow_head=False)
@routes.post(_PAGE + "/{part}")
async def load(request: web.Request) -> web.StreamResponse:
    for route in importlib.import_module(f"clawmini.web.pages.{request.match_info['page']}").routes:
        if (route.method, route.path) == (request.method, request.path):
            # A tab that is closed cancels its handler, and must not leave a change half made.
            handling = route.handler(request)
            response: web.StreamResponse = await (asyncio.shield(handling) if request.method == "POST" else handling)
            return response
    raise web.HTTPNotFound


@routes.get("/work/{id}")
async def progress(request: web.Request) -> web.Response:
    from clawmini.web import rendering, work

    return rendering.fragment("work.html", work=work.find(request.match_info["id"]))
