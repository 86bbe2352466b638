"""One bounded HTTP request, whose failures are put into words that hold no address but the server's name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge
from clawmini.core.integration import Interrupted

_REDIRECTS = 5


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
        if self.status >= 500:
            raise Interrupted(f"{self.url.host} answered with HTTP {self.status}.")
        if self.status == 412:
            raise Refused("Somebody has changed that event meanwhile. List it again.")
        if self.status >= 300:
            raise Refused(
                f"{self.url.host} refused the change, with HTTP {self.status}. The calendar may be read-only."
            )


def too_large() -> TooLarge:
    return TooLarge(f"The calendar is over the limit of {text.size(limits.CALENDAR_BYTES)}. Use a smaller one.")


def check_same_site(known: URL, other: URL) -> URL:
    """Whether a login for one may go to the other. A provider may keep a calendar on another of its servers."""
    ours, theirs = ((url.host or "").split(".") for url in (known, other))
    is_near = other.scheme == "https" and not ours[-1].isdigit() and ours[-2:] == theirs[-2:]
    if not (is_near or (ours == theirs and other.scheme in ("https", known.scheme))):
        raise Refused(
            f"{known.host} leads on to {other.scheme}://{other.host}, where its login does not go. "
            "If that is no login page, add that address."
        )
    return other


async def _once(session: aiohttp.ClientSession, method: str, url: URL, **options: Any) -> Reply:
    async with session.request(method, url, allow_redirects=False, **options) as response:
        body = bytearray()
        async for piece in response.content.iter_any():
            body += piece
            if len(body) > limits.CALENDAR_BYTES:
                raise too_large()
        return Reply(response.status, url, response.headers, bytes(body))


async def request(method: str, address: URL | str, *, changes: bool = False, **options: Any) -> Reply:
    """A redirection keeps the method and the body, as WebDAV needs."""
    host, timeout = "The server", aiohttp.ClientTimeout(limits.CALENDAR_REQUEST_SECONDS)
    try:
        url = URL(address)
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
            for _ in range(_REDIRECTS):
                host = url.host or host
                reply = await _once(session, method, url, **options)
                if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                    return reply
                following = url.join(URL(reply.headers["Location"]))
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
