"""The web app's parts, put together. It is never served without the middlewares that guard it."""

from aiohttp import web
from aiohttp.typedefs import Middleware

from clawmini.api.http import RUNTIME
from clawmini.service.runtime import Runtime
from clawmini.web import assets, failures
from clawmini.web.pages import approvals, chat, on_demand, transfers

# The outermost comes first.
MIDDLEWARES: list[Middleware] = [
    failures.explained,
]

PAGES: list[web.RouteTableDef] = [
    assets.routes,
    chat.routes,
    approvals.routes,
    on_demand.routes,
    transfers.routes,
]


def application(runtime: Runtime) -> web.Application:
    app = web.Application(middlewares=MIDDLEWARES)
    app[RUNTIME] = runtime
    for routes in PAGES:
        app.add_routes(routes)
    return app
