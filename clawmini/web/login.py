"""Logging in and out. A link's secret is its fragment, so only a press of the page's button can use it up."""

import re

from aiohttp import web

from clawmini.api.http import RUNTIME
from clawmini.core import limits
from clawmini.core.access import Credential
from clawmini.core.errors import Forbidden, Full
from clawmini.service import access
from clawmini.store.blobs import digest_of
from clawmini.web import forms, origins, rendering

_MINUTE_MS = 60_000
_ADDRESSES_KEPT = 1000
_OWN_PAGE = re.compile(r"/(?!/)[\w./?&=%:,+~@-]*", re.ASCII)
# A browser takes a cookie with this prefix only from this very host, and only over TLS.
_SECURE_PREFIX = "__Host-"


class _Failures:
    def __init__(self) -> None:
        self._of_address: dict[str, list[int]] = {}

    def note(self, address: str, now: int) -> None:
        recent = [time for time in self._of_address.pop(address, ()) if now - time < _MINUTE_MS]
        if len(self._of_address) >= _ADDRESSES_KEPT:
            del self._of_address[next(iter(self._of_address))]
        self._of_address[address] = recent
        if len(recent) >= limits.LOGIN_FAILURES_A_MINUTE:
            raise Full("Too many logins have failed. Run `clawmini web` for a link that works.")
        recent.append(now)


_FAILURES = web.AppKey("login_failures", _Failures)


def _cookie_name(request: web.Request, *, is_secure: bool) -> str:
    """Cookies ignore ports, so each workspace on a host needs a name of its own. A copy has its original's keys."""
    runtime = request.app[RUNTIME]
    mark = digest_of(bytes(runtime.workspace.root) + runtime.redis.key("").encode())[:12]
    return f"{_SECURE_PREFIX if is_secure else ''}clawmini-{mark}"


async def session_of(request: web.Request) -> Credential | None:
    for is_secure in (True, False):
        secret = request.cookies.get(_cookie_name(request, is_secure=is_secure))
        if secret and (session := await access.identify(request.app[RUNTIME], "session", secret)):
            return session
    return None


def _set_cookie(request: web.Request, response: web.Response, secret: str, seconds: int) -> web.Response:
    is_secure = origins.is_https(request)
    name = _cookie_name(request, is_secure=is_secure)
    response.set_cookie(name, secret, max_age=seconds, httponly=True, samesite="Lax", secure=is_secure)
    return response


async def _page(request: web.Request) -> web.Response:
    return rendering.fragment("login.html", request=request, next=request.query.get("next", "/"))


async def _log_in(request: web.Request) -> web.Response:
    """A good link is never made to wait: behind a proxy, a stranger has the same address as the user."""
    runtime, form = request.app[RUNTIME], await forms.read(request, 4 * limits.KIB)
    link = form.get("link", "").strip().rpartition("#")[2]
    if not await access.identify(runtime, "link", link):
        request.app[_FAILURES].note(request.remote or "", runtime.clock())
    try:
        secret = await access.log_in(runtime, link, request.headers.get("User-Agent", ""))
    except Forbidden as refusal:
        raise forms.Mistake("link", str(refusal)) from None
    if before := await session_of(request):
        await access.revoke(runtime, before.actor, "session", before.issued.id)
    to = form.get("next", "")
    response = forms.done(to=to if _OWN_PAGE.fullmatch(to) and not to.startswith("/login") else "/")
    return _set_cookie(request, response, secret, limits.WEB_SESSION_SECONDS)


async def _log_out(request: web.Request) -> web.Response:
    if session := await session_of(request):
        await access.revoke(request.app[RUNTIME], session.actor, "session", session.issued.id)
    response = web.Response(status=303, headers={"Location": "/login", "Clear-Site-Data": '"storage"'})
    return _set_cookie(request, response, "", 0)


def mount(app: web.Application) -> None:
    app[_FAILURES] = _Failures()
    app.add_routes([web.get("/login", _page), web.post("/login", _log_in), web.post("/logout", _log_out)])
