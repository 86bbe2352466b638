"""One bounded HTTP request, whose failures are put into words that hold no address but the server's name."""

import asyncio
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge
from clawmini.core.integration import Interrupted, before_effect

_REDIRECTS = 5
_SPREAD_OUT = (".icloud.com", ".icloud.com.cn")  # Each account lies on another server of these.


class Reply(NamedTuple):
    status: int
    url: URL
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_page(self) -> bool:
        beginning = self.body[:2000].lower()
        return b"<html" in beginning or b"<!doctype html" in beginning

    def failure(self) -> Refused:
        fix = "Try again later." if self.status >= 500 or self.status == 429 else "Check the calendar's address."
        return Refused(f"{self.url.host} answered with HTTP {self.status}. {fix}")

    def check_written(self) -> None:
        if self.status >= 500 or self.status == 303:
            raise Interrupted(f"{self.url.host} answered with HTTP {self.status}.")
        if self.status == 412:
            raise Refused("Somebody has changed that event meanwhile. List it again.")
        if self.status == 200 and self.body.lstrip().startswith(b"<") and self.is_page:
            raise Refused(f"{self.url.host} gave a web page, most likely a login page. Check the calendar's address.")
        if self.status >= 300:
            raise Refused(
                f"{self.url.host} refused the change, with HTTP {self.status}. The calendar may be read-only."
            )


def too_large() -> TooLarge:
    return TooLarge(f"The calendar is over the limit of {text.size(limits.CALENDAR_BYTES)}. Use a smaller one.")


def check_same_site(known: URL, other: URL) -> URL:
    """Whether a login for one may go to the other. A neighbour, as under co.uk or a hoster's name, is a stranger."""
    ours, theirs = f".{known.host}", f".{other.host}"
    is_near = theirs.endswith(ours) or any(ours.endswith(it) and theirs.endswith(it) for it in _SPREAD_OUT)
    is_same = (known.scheme, ours, known.port) == (other.scheme, theirs, other.port)
    if not (is_same or (is_near and other.scheme == "https")):
        raise Refused(
            f"{known.host} leads on to {other.scheme}://{other.host}, where its login does not go. "
            "If that is no login page, add that address."
        )
    return other


def _proxy_for(url: URL) -> str | None:
    """The library's own look at the environment would also send the logins of ~/.netrc."""
    proxy = None if urllib.request.proxy_bypass(url.host or "") else urllib.request.getproxies().get(url.scheme)
    return proxy if proxy and "://" in proxy else None


async def _never_again(sent: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """The library repeats a PUT or DELETE whose connection broke, and the second answer would hide the first."""
    try:
        return await send(sent)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise aiohttp.ClientConnectionError from None


def _confirming() -> aiohttp.TraceConfig:
    """Despite its name, this signal comes just before the headers are sent, and after connecting."""
    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(lambda *_: before_effect())
    return trace


async def _once(session: aiohttp.ClientSession, method: str, url: URL, **options: Any) -> Reply:
    proxy = await asyncio.to_thread(_proxy_for, url)
    async with session.request(method, url, allow_redirects=False, proxy=proxy, **options) as response:
        body = bytearray()
        async for piece in response.content.iter_any():
            body += piece
            if len(body) > limits.CALENDAR_BYTES:
                raise too_large()
        return Reply(response.status, url, response.headers, bytes(body))


async def request(method: str, address: URL | str, *, changes: bool = False, **options: Any) -> Reply:
    """A redirection keeps the method and the body, as WebDAV needs. A change follows only one that asks for that."""
    followed = (301, 307, 308) if changes else (301, 302, 303, 307, 308)
    host, timeout = "The server", aiohttp.ClientTimeout(limits.CALENDAR_REQUEST_SECONDS)
    try:
        url = URL(address)
        careful: dict[str, Any] = {"middlewares": [_never_again], "trace_configs": [_confirming()]} if changes else {}
        async with aiohttp.ClientSession(timeout=timeout, **careful) as session:
            for _ in range(_REDIRECTS):
                host = url.host or host
                reply = await _once(session, method, url, **options)
                if reply.status not in followed or "Location" not in reply.headers:
                    return reply
                following = url.join(URL(reply.headers["Location"]))
                if url.scheme == "https" and following.scheme != "https":
                    raise Refused(f"{host} leads on to an address without TLS. Check the calendar's address.")
                is_private = "data" in options or "Authorization" in options.get("headers", ())
                url = check_same_site(url, following) if is_private else following
    except aiohttp.ClientSSLError:
        raise Refused(f"{host} has no certificate that can be trusted. Name its authority in SSL_CERT_FILE.") from None
    except aiohttp.ClientConnectorError:
        raise Refused(f"{host} cannot be reached. Check the address and the network.") from None
    except ValueError:
        raise Refused("That is no web address. Write it like https://example.com/calendar.") from None
    except (aiohttp.ClientError, OSError) as error:
        how = "took too long" if isinstance(error, TimeoutError) else "broke off its answer"
        raise (Interrupted(f"{host} {how}.") if changes else Refused(f"{host} {how}. Try again later.")) from None
    raise Refused(f"{host} redirects without end, as a login page may. Check the address.")
