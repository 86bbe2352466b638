"""The user API's routes that only calendars have. Their code is loaded only once one of them is called."""

from aiohttp import web

from clawmini.api.http import RUNTIME, answer, body
from clawmini.core import limits

routes = web.RouteTableDef()


@routes.get("/api/calendar/events")
async def list_events(request: web.Request) -> web.Response:
    from clawmini.service.tools import calendars

    return answer(await calendars.events(request.app[RUNTIME], *map(request.query.get, ("name", "from", "to"))))


@routes.post("/api/calendar/google/begin")
async def begin_login(request: web.Request) -> web.Response:
    from clawmini.integrations.calendar import oauth

    return answer(oauth.begin(await body(request, oauth.Client, limits.MIB)))


@routes.post("/api/calendar/google/finish")
async def finish_login(request: web.Request) -> web.Response:
    from clawmini.service.tools import calendars

    finishing = await body(request, calendars.Finishing, limits.MIB)
    return answer(await calendars.finish_login(request.app[RUNTIME], finishing))
