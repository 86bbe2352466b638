"""Which names this listener answers to, and which pages may speak to it."""

import ipaddress
import re

from aiohttp import web

from clawmini.api.http import RUNTIME
from clawmini.config.schema import Web
from clawmini.core import text
from clawmini.core.errors import Forbidden

SAFE_METHODS = ("GET", "HEAD")
BOUND_HOST = web.AppKey("bound_host", str)

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_PROXY_ADVICE = "Behind a proxy, set `web.publicUrl` to the address that the browser shows."


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return found and (found[1] or found[2])


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _settings(request: web.Request) -> Web:
    return request.app[RUNTIME].settings.current().file.web


def _public_name(settings: Web) -> str | None:
    return _name_in((settings.public_origin or "").partition("://")[2])


def check_host(request: web.Request) -> None:
    """A stranger can point a name of theirs at this machine, but not an address. A tunnel may change the port."""
    host = request.headers.get("Host", "")
    name = _name_in(host)
    if not name or not (
        _is_address(name) or name in ("localhost", request.app[BOUND_HOST].lower(), _public_name(_settings(request)))
    ):
        raise Forbidden(f"clawmini does not answer to the name {text.quote(host[:100])}. {_PROXY_ADVICE}")


def _own_origins(request: web.Request) -> set[str | None]:
    """The port counts: a page from another port of this machine is a stranger, though it shares our cookies."""
    settings, host = _settings(request), request.headers["Host"].lower()
    name = _name_in(host) or ""
    is_only_public = name == _public_name(settings) and name != "localhost" and not _is_address(name)
    return {settings.public_origin, None if is_only_public else f"http://{host}"}


def check_origin(request: web.Request, *, is_browser: bool) -> None:
    """Another site may link to a page, and no more. A browser must say where a change comes from."""
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
    is_safe = request.method in SAFE_METHODS
    if origin is None and is_browser and not is_safe:
        raise Forbidden("A change needs the header Origin, which a browser sends. From a script, use a token.")
    is_link = is_safe and request.headers.get("Sec-Fetch-Dest") == "document" and not request.path.startswith("/api/")
    if (origin is not None and origin not in _own_origins(request)) or not (site in ("same-origin", "none") or is_link):
        raise Forbidden(f"This request comes from another site, so it is refused. {_PROXY_ADVICE}")


def is_https(request: web.Request) -> bool:
    """For a request whose Origin has been checked."""
    return request.headers.get("Origin", "").startswith("https:")
