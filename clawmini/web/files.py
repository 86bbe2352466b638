"""Files both ways: stored ones as the browser may have them, and uploads on their way into a message or an edit."""

import contextlib
import posixpath
import re
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from aiohttp import web

from clawmini.api.http import RUNTIME
from clawmini.core import limits, text
from clawmini.core.content import File
from clawmini.core.errors import NotFound, TooLarge
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import writing_to_disk

_RASTER = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_UPLOAD_ID = re.compile(r"[0-9a-f]{24}")


class Offered(NamedTuple):
    name: str
    size: int
    address: str
    is_image: bool


def image_type(path: Path) -> str | None:
    """By the bytes, since the name is the agent's choice."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(12)
        return next((name for name, signature in _RASTER.items() if signature.match(start)), None)
    return None


def offered(runtime: Runtime, file: File) -> Offered:
    address = f"/files/{file.digest}/{quote(text.safe_file_name(file.path))}"
    is_image = image_type(runtime.blobs.path(file.digest)) is not None
    return Offered(text.visible(posixpath.basename(file.path)), file.size, address, is_image)


def _uploads(runtime: Runtime) -> Path:
    return runtime.workspace.staging / "web"


def _drop_abandoned(runtime: Runtime) -> None:
    with contextlib.suppress(FileNotFoundError):
        times = {folder: folder.stat().st_mtime * 1000 for folder in _uploads(runtime).iterdir()}
        for place, folder in enumerate(sorted(times, key=times.__getitem__, reverse=True), start=1):
            if place >= limits.WEB_UPLOADS or runtime.clock() - times[folder] > 1000 * limits.WEB_UPLOAD_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


async def receive(request: web.Request, name: str, most: int) -> str:
    """Put the body into the staging folder, and return its id. One that is announced as too long is refused unread."""
    runtime, upload_id = request.app[RUNTIME], secrets.token_hex(12)
    refusal = TooLarge(f"{text.visible(name[:200])} is over the limit of {text.size(most)}. Send a smaller file.")
    if (request.content_length or 0) > most:
        raise refusal
    _drop_abandoned(runtime)
    folder = _uploads(runtime) / upload_id
    try:
        with writing_to_disk():
            folder.mkdir(mode=0o700, parents=True)
            with (folder / text.safe_file_name(name)).open("wb") as file:
                async for piece in request.content.iter_any():
                    if file.tell() + len(piece) > most:
                        raise refusal
                    file.write(piece)
    except BaseException:
        discard(runtime, upload_id)
        raise
    return upload_id


def uploaded(runtime: Runtime, upload_id: str) -> Path:
    found = next((_uploads(runtime) / upload_id).glob("*"), None) if _UPLOAD_ID.fullmatch(upload_id) else None
    if found is None:
        raise NotFound("An attached file is no longer on the server. Remove it, and attach it again.")
    return found


def discard(runtime: Runtime, upload_id: str) -> None:
    if _UPLOAD_ID.fullmatch(upload_id):
        shutil.rmtree(_uploads(runtime) / upload_id, ignore_errors=True)
