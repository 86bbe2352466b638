"""The user API's routes for calendars and mailboxes. Their code is loaded only once one of them is called."""

import asyncio

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer, body
from clawmini.core import limits

routes = web.RouteTableDef()


@routes.get("/api/accounts")
async def list_accounts(request: web.Request) -> web.Response:
    from clawmini.service.tools import account_admin

    return answer(await account_admin.listing(request.app[RUNTIME], request.query.get("kind")))


@routes.post("/api/accounts")
async def add_account(request: web.Request) -> web.Response:
    from clawmini.service.tools import account_admin

    adding = await body(request, account_admin.Adding, limits.MIB)
    return answer(await asyncio.shield(account_admin.add(request.app[RUNTIME], actor_of(request), adding)), 201)


@routes.get("/api/accounts/{key}")
async def show_account(request: web.Request) -> web.Response:
    from clawmini.service.tools import account_admin

    return answer(await account_admin.show(request.app[RUNTIME], request.match_info["key"]))


@routes.post("/api/accounts/{key}/check")
async def check_name(request: web.Request) -> web.Response:
    from clawmini.service.tools import account_admin

    account_admin.check_new(request.app[RUNTIME], request.match_info["key"], request.query.getall("reader", []))
    return answer({})


@routes.post("/api/accounts/{key}/login")
async def log_in_again(request: web.Request) -> web.Response:
    from clawmini.service.tools import account_admin

    key, renewing = request.match_info["key"], await body(request, account_admin.Renewing, limits.MIB)
    return answer(
        await asyncio.shield(account_admin.log_in_again(request.app[RUNTIME], actor_of(request), key, renewing))
    )


@routes.delete("/api/accounts/{key}")
async def remove_account(request: web.Request) -> web.Response:
    from clawmini.service.tools import account_admin

    await asyncio.shield(account_admin.remove(request.app[RUNTIME], actor_of(request), request.match_info["key"]))
    return answer({"name": request.match_info["key"]})
