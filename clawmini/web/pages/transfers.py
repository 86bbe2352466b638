"""Downloads and uploads."""

import asyncio
from urllib.parse import quote

from aiohttp import web

from clawmini.api.http import RUNTIME, answer
from clawmini.core import limits, text
from clawmini.core.errors import NotFound
from clawmini.web import files

routes = web.RouteTableDef()


@routes.get("/files/{digest}/{name}")
async def download(request: web.Request) -> web.StreamResponse:
    blobs, digest = request.app[RUNTIME].blobs, request.match_info["digest"]
    if not await asyncio.to_thread(blobs.is_sound, digest):
        raise NotFound("That file was erased, or is missing or changed. `clawmini audit verify` says which.")
    image, name = files.image_type(blobs.path(digest)), quote(text.safe_file_name(request.match_info["name"]))
    headers = {
        "Content-Type": image or "application/octet-stream",
        "Content-Disposition": f"{'inline' if image else 'attachment'}; filename*=UTF-8''{name}",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-cache",
    }
    return web.FileResponse(blobs.path(digest), headers=headers)


@routes.post("/uploads")
async def upload(request: web.Request) -> web.Response:
    return answer({"id": await files.receive(request, request.query.get("name", "file"), limits.ATTACHMENT_BYTES)})


@routes.delete("/uploads/{id}")
async def discard_upload(request: web.Request) -> web.Response:
    files.discard(request.app[RUNTIME], request.match_info["id"])
    return answer({})
