"""The user API's routes for the log."""

import asyncio
from typing import Any

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, chosen_chat
from clawmini.api.streaming import json_lines, with_progress
from clawmini.service.auditing import audit

routes = web.RouteTableDef()


@routes.get("/api/blobs/{digest}")
async def get_blob(request: web.Request) -> web.Response:
    data = await asyncio.to_thread(request.app[RUNTIME].blobs.get, request.match_info["digest"])
    return web.Response(body=data, content_type="application/octet-stream")


@routes.post("/api/audit/{work:verify|rebuild|accept-loss}")
async def run_audit(request: web.Request) -> web.StreamResponse:
    runtime, chat_id = request.app[RUNTIME], chosen_chat(request)

    async def work(progress: audit.Progress) -> Any:
        if request.match_info["work"] == "verify":
            return await audit.verify(runtime, progress)
        if request.match_info["work"] == "rebuild":
            return {"events": await audit.rebuild(runtime, progress)}
        return {"accepted": await audit.accept_loss(runtime, actor_of(request), chat_id, progress)}

    return await json_lines(request, with_progress(work, await runtime.log.feed_head()))
