"""The user API's routes for observers and their observations."""

import asyncio
from typing import Literal

import msgspec
from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer, body, number
from clawmini.core import limits
from clawmini.service.observing import observers

routes = web.RouteTableDef()


class NewObserver(msgspec.Struct, rename="camel"):
    kind: Literal["git"]
    path: str
    name: str | None = None
    ignore_emails: list[str] = []


class Choice(msgspec.Struct):
    name: str | None = None


@routes.get("/api/observers")
async def list_observers(request: web.Request) -> web.Response:
    return answer(await observers.listing(request.app[RUNTIME]))


@routes.post("/api/observers")
async def add_observer(request: web.Request) -> web.Response:
    new = await body(request, NewObserver, limits.MIB)
    adding = observers.add_git(request.app[RUNTIME], actor_of(request), new.path, new.name, new.ignore_emails)
    return answer(await asyncio.shield(adding), 201)


@routes.post("/api/observers/poll")
async def poll_observers(request: web.Request) -> web.Response:
    return answer(await observers.poll_now(request.app[RUNTIME], (await body(request, Choice, limits.MIB)).name))


@routes.delete("/api/observers/{name}")
async def remove_observer(request: web.Request) -> web.Response:
    await asyncio.shield(observers.remove(request.app[RUNTIME], actor_of(request), request.match_info["name"]))
    return answer({"name": request.match_info["name"]})


@routes.post("/api/observers/{name}/{switch:pause|resume}")
async def switch_observer(request: web.Request) -> web.Response:
    name, paused = request.match_info["name"], request.match_info["switch"] == "pause"
    return answer(await observers.set_paused(request.app[RUNTIME], name, paused))


@routes.get("/api/observations")
async def list_observations(request: web.Request) -> web.Response:
    return await observations_for(request, None)


async def observations_for(request: web.Request, grants: set[str] | None) -> web.Response:
    limit, only_new = number(request, "limit", 20), request.query.get("new") == "true"
    return answer(await observers.observations(request.app[RUNTIME], limit, only_new=only_new, grants=grants))
