"""The user API's route for usage, budgets and subscription windows."""

from aiohttp import web

from clawmini.api.http import RUNTIME, answer, number

routes = web.RouteTableDef()


@routes.get("/api/usage")
async def show_usage(request: web.Request) -> web.Response:
    from clawmini.service.spending import usage

    only = usage.Only(request.query.get("agent"), request.query.get("model"), request.query.get("kind"))
    return answer(await usage.overview(request.app[RUNTIME], number(request, "days", usage.DEFAULT_DAYS), only))
