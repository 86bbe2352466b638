"""The user API's route for an agent's skills, and the agent API's for the manual."""

import asyncio

from aiohttp import web

from clawmini.api import tiers
from clawmini.api.http import RUNTIME, answer

routes = web.RouteTableDef()


@routes.get("/api/agents/{agent}/skills")
async def show_skills(request: web.Request) -> web.Response:
    from clawmini.service.admin import skills

    settings = request.app[RUNTIME].settings.current()
    agent = settings.agent(request.match_info["agent"])
    return answer(await asyncio.to_thread(skills.overview, settings.manifest, agent))


@tiers.autonomous
async def read_manual(request: web.Request) -> web.Response:
    from clawmini.service.agent_side import manual

    if "page" in request.query:
        return answer({"text": await asyncio.to_thread(manual.page, request.query["page"])})
    return answer({"text": await asyncio.to_thread(manual.search, request.query.get("search", ""))})
