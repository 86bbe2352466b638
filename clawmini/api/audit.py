"""The user API's routes for the log."""

import asyncio
from typing import Any

from aiohttp import web

from clawmini.api.http import RUNTIME, USER, chosen_chat, number
from clawmini.api.streaming import json_lines, with_progress
from clawmini.core.streams import chat_stream
from clawmini.service import audit, chats

routes = web.RouteTableDef()


@routes.get("/api/blobs/{digest}")
async def get_blob(request: web.Request) -> web.Response:
    data = await asyncio.to_thread(request.app[RUNTIME].blobs.get, request.match_info["digest"])
    return web.Response(body=data, content_type="application/octet-stream")


@routes.get("/api/audit/log")
async def get_log(request: web.Request) -> web.StreamResponse:
    runtime, chat_id = request.app[RUNTIME], chosen_chat(request)
    if chat_id and await runtime.log.last_id(chat_stream(chat_id).name) == "0-0":
        await chats.require(runtime, chat_id)
    return await json_lines(request, audit.events(runtime, chat_id, number(request, "limit", 0)))


@routes.post("/api/audit/{work:verify|rebuild|accept-loss}")
async def run_audit(request: web.Request) -> web.StreamResponse:
    runtime, chat_id = request.app[RUNTIME], chosen_chat(request)

    async def work(progress: audit.Progress) -> Any:
        if request.match_info["work"] == "verify":
            return await audit.verify(runtime, progress)
        if request.match_info["work"] == "rebuild":
            return {"events": await audit.rebuild(runtime, progress)}
        return {"accepted": await audit.accept_loss(runtime, USER, chat_id, progress)}

    return await json_lines(request, with_progress(work, await runtime.log.feed_head()))
