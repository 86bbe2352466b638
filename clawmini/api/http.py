"""What the HTTP doors share: JSON in and out, and refusals as status codes."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
import structlog
from aiohttp import web

from clawmini.config.workspace import check_chat_id
from clawmini.core import errors, text
from clawmini.core.events import Actor
from clawmini.service.runtime import Runtime

Body = TypeVar("Body")
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

RUNTIME = web.AppKey("runtime", Runtime)
ACTOR = web.RequestKey("actor", Actor)

_ON_THE_SOCKET = Actor("user", "cli")

_KINDS: dict[type[errors.Refused], tuple[int, str]] = {
    errors.Unauthorized: (401, "unauthorized"),
    errors.Forbidden: (403, "forbidden"),
    errors.NotFound: (404, "not_found"),
    errors.NeedsConfirmation: (409, "needs_confirmation"),
    errors.Conflict: (409, "conflict"),
    errors.Damaged: (409, "log_damaged"),
    errors.TooLarge: (413, "too_large"),
    errors.SettingsError: (422, "bad_settings"),
    errors.Full: (429, "full"),
    errors.Unavailable: (503, "unavailable"),
    errors.Refused: (400, "refused"),
}

logger = structlog.get_logger()


def actor_of(request: web.Request) -> Actor:
    """Who is calling. The web listener sets that for each request, and only the user can open the socket."""
    actor: Actor = request.get(ACTOR, _ON_THE_SOCKET)
    return actor


def answer(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def describe(error: Exception) -> tuple[int, dict[str, str]]:
    for kind, (status, code) in _KINDS.items():
        if isinstance(error, kind):
            return status, {"error": str(error).encode(errors="backslashreplace").decode(), "code": code}
    if isinstance(error, OSError):
        return 503, {"error": f"The server could not use a file: {error}.", "code": "unavailable"}
    logger.error("request_broke", exc_info=error)
    return 500, {"error": f"clawmini broke ({type(error).__name__}). See `clawmini logs`.", "code": "internal"}


def _unrouted(request: web.Request, error: web.HTTPException) -> str:
    """An id that is empty, or has braces, makes a path that matches no route."""
    asked, parts = f"{request.method} {request.raw_path[:200]}", request.rel_url.parts[1:]
    if error.status == 404 and "" in parts:
        return f"An id or a name is empty, in {asked}. Give one."
    if isinstance(error, web.HTTPMethodNotAllowed):
        return f"{error.reason}: {asked}. Use {' or '.join(sorted(error.allowed_methods))}."
    return f"{error.reason}: {asked}." + " Check the path, and each id in it." * (error.status == 404)


@web.middleware
async def refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException as error:
        code = "not_found" if error.status == 404 else "refused"
        return answer({"error": _unrouted(request, error), "code": code}, error.status)
    except ConnectionError:
        raise
    except Exception as error:
        status, body = describe(error)
        return answer(body, status)


async def bytes_of(request: web.Request, most: int, advice: str) -> bytearray:
    """No more than `most` bytes are read, and none of a body that is announced as longer."""
    data = bytearray()
    try:
        while max(len(data), request.content_length or 0) <= most and (piece := await request.content.readany()):
            data += piece
    except web.RequestPayloadError:
        raise errors.Refused("The request's body is not encoded as its headers say. Send plain JSON.") from None
    if max(len(data), request.content_length or 0) > most:
        raise errors.TooLarge(f"The request is over the limit of {text.size(most)}. {advice}")
    return data


async def body(request: web.Request, kind: type[Body], most: int) -> Body:
    """The JSON body. An empty one counts as {}."""
    data = await bytes_of(request, most, "Send long text as a file.")
    try:
        return msgspec.json.decode(data or b"{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise errors.Refused(f"The request must be a JSON object of the documented shape, in UTF-8: {error}.") from None


def number(request: web.Request, name: str, default: int) -> int:
    given = request.query.get(name, str(default))
    if not (given.isascii() and given.isdigit() and len(given) < 10):
        raise errors.Refused(f"`{name}` must be a whole number, 0 or more.")
    return int(given)


def chat_in_path(request: web.Request) -> str:
    return check_chat_id(request.match_info["chat"])


def chosen_chat(request: web.Request) -> str | None:
    return check_chat_id(request.query["chat"]) if "chat" in request.query else None
