"""Reading where a request is going, and which of a message's headers go on."""

import re
from typing import NamedTuple

import h11

from clawmini.core import network
from clawmini.core.errors import Refused
from clawmini.core.network import Destination
from clawmini.sandbox.egress.failures import Failure
from clawmini.sandbox.egress.keys import Headers

_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)", re.IGNORECASE)
_FOR_ONE_HOP = {
    b"connection",
    b"keep-alive",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"upgrade",
}
_FRAMING = {b"host", b"content-length", b"transfer-encoding"}
# Some servers obey these in place of the method, path or host that a rule was held against.
_OVERRIDES = {
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
}


class Target(NamedTuple):
    """`query` is empty or starts with its question mark."""

    destination: Destination
    is_tls: bool
    path: str = ""
    query: str = ""


def destination_of(authority: str, default_port: int | None = None) -> Destination:
    try:
        return network.parse_destination(authority, default_port)
    except Refused as error:
        raise Failure(400, str(error)) from None


def target_of(written: str, tunnel: Target | None) -> Target:
    if url := _URL.fullmatch(written):
        is_tls = url[1].lower() == "https"
        destination, rest = destination_of(url[2], 443 if is_tls else 80), url[3]
    elif tunnel and written.startswith("/") and "#" not in written:
        destination, is_tls, rest = tunnel.destination, tunnel.is_tls, written
    else:
        raise Failure(400, "This is a proxy. Send it CONNECT example.com:443, or a request for a whole http:// URL.")
    path, mark, query = rest.partition("?")
    return Target(destination, tunnel.is_tls if tunnel else is_tls, path or "/", mark + query)


def values(headers: Headers, name: bytes) -> list[bytes]:
    return [value for given, value in headers if given.lower() == name]


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def names_only(headers: Headers, destination: Destination) -> bool:
    """Whether the Host header, if there is one, is this destination's."""
    try:
        hosts = [network.parse_destination(host.decode("ascii"), destination.port) for host in values(headers, b"host")]
    except (Refused, UnicodeError):
        return False
    return all(host == destination for host in hosts)


def has_body(request: h11.Request) -> bool:
    headers = list(request.headers)
    lengths, encodings = values(headers, b"content-length"), values(headers, b"transfer-encoding")
    if encodings and (lengths or request.http_version < b"1.1"):
        raise Failure(400, "The request's length is unclear. Send Content-Length, or HTTP/1.1 chunks, but not both.")
    return bool(encodings) or any(map(int, lengths))


def end_to_end(headers: Headers) -> Headers:
    named = {token.strip().lower() for value in values(headers, b"connection") for token in value.split(b",")}
    return without(headers, *(_FOR_ONE_HOP | named) - _FRAMING)


def as_policies_see(headers: Headers) -> dict[str, list[str]] | None:
    """None if the request could mean something else than it says."""
    seen: dict[str, list[str]] = {}
    for name, value in headers:
        seen.setdefault(name.decode().lower(), []).append(value.decode(errors="replace"))
    for written in seen:
        dashed = written.replace("_", "-")  # CGI and its heirs cannot tell the two apart.
        if dashed in _OVERRIDES or (dashed != written and dashed in seen):
            return None
    return seen
