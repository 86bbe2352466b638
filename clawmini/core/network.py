"""The rules of the network: which destinations an agent may reach, and which requests it may make there."""

import ipaddress
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from clawmini.core.errors import Refused

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_AUTHORITY = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^:\[\]]+)(?::([0-9]{1,5}))?")
_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+")
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_UNCLEAR_PATH = re.compile(r"[^\x21-\x7e]|[\\#]|%(?![0-9A-Fa-f]{2})|%(2[Ff]|5[Cc]|00)|%25(2[EeFf]|5[Cc])")
_CARRY_AN_IPV4 = [ipaddress.IPv6Network(prefix) for prefix in ("::ffff:0:0/96", "64:ff9b::/96", "::/96")]
_LOOPBACK = (ipaddress.ip_address("127.0.0.1"), ipaddress.ip_address("::1"))
_PUBLIC_IPV6 = ipaddress.IPv6Network("2000::/3")


class Destination(NamedTuple):
    """`host` is a name in lower-case ASCII, or an address in its one plain spelling."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class RequestRule(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Every predicate that is given must hold."""

    methods: list[str] | None = None
    """Matches one of these methods."""
    paths: list[str] | None = None
    """Matches one of these paths, exactly."""
    path_prefixes: list[str] | None = None
    """Matches whole segments: `/v1/items` matches `/v1/items/7`, and not `/v1/itemsets`."""
    headers: dict[str, list[str] | str] | None = None
    """For each header's name, the exact values that match."""


class RequestPolicy(Struct, frozen=True):
    destination: str
    """The host and port, which must also be allowed."""
    allow: list[RequestRule]
    """The rules. A request that none matches is refused."""


class Rules(Struct, frozen=True, rename="camel"):
    """All that decides a connection. `domains` are patterns that `check_pattern` has passed."""

    domains: tuple[str, ...] = ()
    request_policies: tuple[RequestPolicy, ...] = ()


def address_of(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def unmapped(address: Address) -> Address:
    """::ffff:127.0.0.1 is 127.0.0.1 to a socket."""
    return address.ipv4_mapped or address if isinstance(address, ipaddress.IPv6Address) else address


def _host(written: str) -> str | None:
    if written.startswith("["):
        address = address_of(written[1:-1])
        return str(unmapped(address)) if isinstance(address, ipaddress.IPv6Address) else None
    try:
        name = written.removesuffix(".").encode("idna").decode().lower()
    except UnicodeError:
        return None
    labels = name.split(".")
    if _NUMBER.fullmatch(labels[-1]):  # Resolvers read 0x7f.1 as an address, so only the plain form may pass.
        return name if address_of(name) else None
    return name if len(name) <= 253 and all(map(_LABEL.fullmatch, labels)) else None


def _split(authority: str) -> tuple[str, int | None] | None:
    found = _AUTHORITY.fullmatch(authority)
    host = found and _host(found[1])
    if not found or not host or (found[2] and not 0 < int(found[2]) < 65536):
        return None
    return host, int(found[2]) if found[2] else None


def parse_destination(authority: str, default_port: int | None = None) -> Destination:
    host, port = _split(authority) or ("", None)
    if not host or (port := port or default_port) is None:
        raise Refused(f"{authority[:100]!r} is not a destination. Write it like example.com:443.")
    return Destination(host, port)


def check_pattern(written: str) -> str:
    """The plain form of `host`, `host:port`, `*.host` or `*.host:port`."""
    rest = written.strip().removeprefix("*.")
    is_wild, split = rest != written.strip(), _split(rest)
    if split is None or (is_wild and address_of(split[0])):
        raise Refused(
            f"{written[:100]!r} is not a domain. Write it like example.com, example.com:8443 or *.example.com, "
            "with no scheme or path."
        )
    host, port = split
    if port is None and (host == "localhost" or ((address := address_of(host)) and is_local(address))):
        raise Refused(
            f"{written!r} is a local address, which is allowed only with its port. Write it like {rest}:8080."
        )
    plain = str(Destination(host, port or 0)).removesuffix(":0")
    return f"*.{plain}" if is_wild else plain


def matches(pattern: str, destination: Destination) -> bool:
    """A pattern without a port matches every port, and `*.host` matches what lies under a host but not itself."""
    whole = str(destination)
    written = (whole, whole.rpartition(":")[0])
    if pattern.startswith("*."):
        return address_of(destination.host) is None and any(form.endswith(pattern[1:]) for form in written)
    return pattern in written


def allowing(patterns: Iterable[str], destination: Destination) -> str | None:
    return next((pattern for pattern in patterns if matches(pattern, destination)), None)


def is_local(address: Address) -> bool:
    """Whether it is anything but an address of the public internet."""
    if isinstance(address, ipaddress.IPv6Address):
        if address.sixtofour or any(address in network for network in _CARRY_AN_IPV4):
            return is_local(address.sixtofour or ipaddress.IPv4Address(int(address) & 0xFFFFFFFF))
        if address not in _PUBLIC_IPV6:  # Python calls much that lies outside it global.
            return True
    return not address.is_global or address.is_multicast


def may_connect(patterns: Iterable[str], destination: Destination, address: Address) -> bool:
    """Whether an allowed destination may be reached at an address that it resolved to."""
    if not is_local(address):
        return True
    listed = set(patterns)
    as_localhost = destination.host == "localhost" and address.is_loopback and str(destination) in listed
    return as_localhost or str(Destination(str(address), destination.port)) in listed


def sidesteps_a_policy(rules: Rules, destination: Destination, address: Address) -> bool:
    """Whether it is just another name for a local server that has a request policy."""
    if not is_local(address) or policies_for(rules, destination):
        return False
    hosts = (str(address), *(["localhost"] if address.is_loopback else []))
    return any(policies_for(rules, Destination(host, destination.port)) for host in hosts)


def without_lookup(host: str) -> Sequence[Address]:
    address = address_of(host)
    return _LOOPBACK if host in ("", "localhost") else [unmapped(address)] if address else []


def usable(rules: Rules, destination: Destination, addresses: Iterable[Address]) -> list[Address]:
    return [
        address
        for address in addresses
        if may_connect(rules.domains, destination, address) and not sidesteps_a_policy(rules, destination, address)
    ]


def listed_loopback(patterns: Iterable[str]) -> list[Destination]:
    """Addresses come before `localhost`."""
    found = set()
    for pattern in patterns:
        if pattern.startswith(("localhost:", "127.", "[::1]:")):
            host, port = _split(pattern) or ("", None)
            if port and (host == "localhost" or address_of(host)):
                found.add(Destination(host, port))
    return sorted(found)


def normalise_path(path: str) -> str | None:
    """The path, without a query, as it is matched and sent on. None if servers could read it in more than one way."""
    if not path.startswith("/") or "?" in path or _UNCLEAR_PATH.search(path):
        return None

    def plain(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if _UNRESERVED.fullmatch(character) else escape[0].upper()

    decoded = _ESCAPE.sub(plain, path)
    if _UNCLEAR_PATH.search(decoded):
        return None
    segments: list[str] = []
    parts = decoded.split("/")[1:]
    for part in parts:
        if part == "..":
            segments = segments[:-1]
        elif re.match(r"\.{1,2}(;|%3B)", part):  # Some servers take ..;x for ..
            return None
        elif part not in ("", "."):
            segments.append(part)
    return "/" + "/".join(segments) + ("/" if segments and parts[-1] in ("", ".", "..") else "")


def policies_for(rules: Rules, destination: Destination) -> list[RequestPolicy]:
    return [policy for policy in rules.request_policies if policy.destination == str(destination)]


def _holds(rule: RequestRule, method: str, path: str, headers: Mapping[str, list[str]]) -> bool:
    def has_only(name: str, allowed: list[str] | str) -> bool:
        given = headers.get(name.lower(), [])
        return bool(given) and set(given) <= ({allowed} if isinstance(allowed, str) else set(allowed))

    prefixes = rule.path_prefixes
    return (
        (rule.methods is None or method in map(str.upper, rule.methods))
        and (rule.paths is None or path in rule.paths)
        and (prefixes is None or any(f"{path}/".startswith(f"{prefix.rstrip('/')}/") for prefix in prefixes))
        and all(has_only(name, allowed) for name, allowed in (rule.headers or {}).items())
    )


def permitting(
    policies: Iterable[RequestPolicy], method: str, path: str, headers: Mapping[str, list[str]]
) -> int | None:
    """The number of the first rule that lets a request pass. `path` is normalised, and header names in lower case."""
    rules = (rule for policy in policies for rule in policy.allow)
    return next((number for number, rule in enumerate(rules) if _holds(rule, method, path, headers)), None)
