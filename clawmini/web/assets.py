"""Static files. Their address holds a digest of them all, so a browser may keep them for ever."""

import functools
import gzip
import hashlib
from pathlib import Path

from aiohttp import web

_FOLDER = Path(__file__).parent / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

routes = web.RouteTableDef()


@functools.cache
def _compressed() -> dict[str, bytes]:
    files = sorted(file for file in _FOLDER.iterdir() if file.suffix in _TYPES)
    return {file.name: gzip.compress(file.read_bytes(), mtime=0) for file in files}


@functools.cache
def _version() -> str:
    return hashlib.sha256(b"".join(_compressed().values())).hexdigest()[:10]


def address(name: str) -> str:
    return f"/static/{_version()}/{name}"


@routes.get("/static/{version}/{name}")
async def static_file(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if (data := _compressed().get(name)) is None:
        raise web.HTTPNotFound
    is_current = request.match_info["version"] == _version()
    headers = {"Cache-Control": "max-age=31536000, immutable" if is_current else "no-store", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
    else:
        data = gzip.decompress(data)
    return web.Response(body=data, headers=headers, content_type=_TYPES[Path(name).suffix], charset="utf-8")
