"""What stands before every route of the web listener. A route is closed unless this file opens it."""

import re
from urllib.parse import urlencode

from aiohttp import web

from clawmini.api.http import ACTOR, RUNTIME, Handler, answer, describe
from clawmini.core.access import Credential
from clawmini.core.errors import Forbidden, Refused, Unauthorized
from clawmini.service import access
from clawmini.web import login, origins
from clawmini.web.connections import Connections

CONNECTIONS = web.AppKey("connections", Connections)

_OPEN = re.compile(r"/(login|logout|healthz|static/.*)")
_FOR_SCRIPTS = re.compile(r"/(api/.*|metrics)")
# What only reads the log and the settings. A key, or a look at an integration, which starts its program, is not here.
_FOR_READERS = re.compile(
    r"/metrics|/api/(status|default-chat|commands|usage|audit/(log|explain|state|replay)"
    r"|(agents|blobs|chats|observations|observers|profiles|requests|routines|subagents)(/.*)?)"
)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), microphone=(), geolocation=()",
    "Referrer-Policy": "same-origin",  # With no-referrer, a form's Origin would be "null".
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}


def is_for_readers(method: str, path: str) -> bool:
    return method in origins.SAFE_METHODS and _FOR_READERS.fullmatch(path) is not None


def _route(request: web.Request) -> str:
    """The matched route's own pattern, so that no spelling of a path can pass for another's."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else request.path


async def _by_token(request: web.Request) -> Credential:
    scheme, _, secret = request.headers["Authorization"].partition(" ")
    token = await access.identify(request.app[RUNTIME], "token", secret.strip()) if scheme.lower() == "bearer" else None
    if token is None:
        raise Unauthorized("This token is unknown or revoked. `clawmini tokens create NAME` makes one.")
    if token.issued.read_only and not is_for_readers(request.method, _route(request)):
        raise Forbidden("This token is read-only. Make one without --read-only.")
    if request.method not in origins.SAFE_METHODS and not _FOR_SCRIPTS.fullmatch(_route(request)):
        raise Forbidden("Forms are for browsers. With a token, use the routes under /api.")
    return token


async def _admit(request: web.Request) -> Credential | None:
    """None is for a route that is open."""
    origins.check_host(request)
    # A proxy in front may ask for a password of its own, which the browser then sends along.
    has_token = request.headers.get("Authorization", "").lower().startswith("bearer")
    if _OPEN.fullmatch(_route(request)):
        origins.check_origin(request, is_browser=True)
        return None
    credential = await (_by_token(request) if has_token else login.session_of(request))
    if credential is None:
        raise Unauthorized("Log in with a link from `clawmini web`, or send a token as `Authorization: Bearer`.")
    origins.check_origin(request, is_browser=not has_token)
    return credential


def _refusal(request: web.Request, error: Exception) -> web.Response:
    status, said = describe(error)
    wants_page = "text/html" in request.headers.get("Accept", "") and not _FOR_SCRIPTS.fullmatch(request.path)
    if wants_page and status == 401:
        back = f"?{urlencode({'next': request.raw_path})}" if request.method == "GET" and request.path != "/" else ""
        response = web.Response(status=303, headers={"Location": f"/login{back}"})
    else:
        response = web.Response(status=status, text=said["error"]) if wants_page else answer(said, status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if request.can_read_body:
        response.force_close()
    return response


@web.middleware
async def _admission(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        credential = await _admit(request)
    except (Refused, OSError) as error:
        return _refusal(request, error)
    if credential is None:
        return await handler(request)
    request[ACTOR] = credential.actor
    with request.app[CONNECTIONS].held_by(request, credential):
        return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    response.headers["Server"] = "clawmini"
    public = request.app[RUNTIME].settings.last().file.web.public_origin
    if public == f"https://{request.headers.get('Host')}":
        response.headers["Strict-Transport-Security"] = "max-age=15552000"


def protect(app: web.Application, bound_host: str) -> None:
    app[origins.BOUND_HOST] = bound_host
    app[CONNECTIONS] = Connections(app[RUNTIME])
    app.middlewares.insert(0, _admission)
    app.on_response_prepare.append(_add_headers)
