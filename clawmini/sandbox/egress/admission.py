"""Deciding whether a destination may be reached and at which addresses, and connecting to just those."""

import asyncio
import contextlib
import errno
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Sequence

from clawmini.core import limits, network
from clawmini.core.network import Address, Destination, Rules, without_lookup
from clawmini.sandbox.egress import gate as reasons
from clawmini.sandbox.egress.failures import Failure, cause_of
from clawmini.sandbox.egress.gate import Front, Gate, Verdict

Resolver = Callable[[str], Awaitable[Sequence[Address]]]
Connector = Callable[[Address, int], Awaitable[socket.socket]]

_TRIED_OF_EACH_FAMILY = 2
_NOT_OURS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EINVAL)
_EXPLANATIONS = {
    reasons.NOT_LISTED: "{destination} is blocked: it is not among the sandbox's allowed domains.",
    reasons.LOCAL_ADDRESS: (
        "{destination} is blocked: it leads to a local or private address, "
        "which is reached only where the user has allowed that very address and port."
    ),
    reasons.OWN_LISTENER: "{destination} is blocked: clawmini itself listens there, and no setting allows that.",
    reasons.WRONG_HOST: "The request is blocked: it names another host than {destination}, where it was sent.",
    reasons.NO_MATCHING_RULE: "{method} {path} is blocked: no rule of the request policy for {destination} allows it.",
}


async def resolve(host: str) -> Sequence[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ipaddress.ip_address(entry[4][0]) for entry in found]


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


async def connect(address: Address, port: int) -> socket.socket:
    connection = socket.socket(_family(address))
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (str(address), port))
    except BaseException:
        connection.close()
        raise
    return connection


def _is_this_machine(address: Address) -> bool:
    if address.is_loopback or address.is_unspecified:
        return True
    try:
        with socket.socket(_family(address), socket.SOCK_DGRAM) as probe:
            probe.bind((str(address), 0))  # Only an address of this machine can be bound. Nothing is sent.
    except OSError as error:
        return error.errno not in _NOT_OURS
    return True


def _overlap(these: Sequence[Address], those: Sequence[Address]) -> bool:
    return bool(set(these) & set(those)) or (any(map(_is_this_machine, these)) and any(map(_is_this_machine, those)))


class Admission:
    """`port` is the proxy's own, if it has one."""

    def __init__(self, gate: Gate, resolver: Resolver, connector: Connector, port: int | None) -> None:
        self.gate = gate
        self._resolver = resolver
        self._connector = connector
        self._itself = [Destination("", port)] if port else []

    async def refuse(
        self, destination: Destination, why: str, rules: Rules, method: str = "", path: str = ""
    ) -> Failure:
        addition = await self.gate.record(Verdict(destination, False, why, rules, method, path))
        explanation = _EXPLANATIONS[why].format(destination=destination, method=method, path=path[:200])
        return Failure(403, f"{explanation} {addition}")

    def _own(self, port: int) -> list[Destination]:
        return [listener for listener in (*self.gate.own_listeners, *self._itself) if listener.port == port]

    async def listed(self, destination: Destination) -> Verdict:
        """All that can be judged without a lookup, which would itself carry a name out of the sandbox."""
        rules = await self.gate.rules()
        for host, _ in self._own(destination.port):
            if host == destination.host or _overlap(without_lookup(destination.host), without_lookup(host)):
                raise await self.refuse(destination, reasons.OWN_LISTENER, rules)
        pattern = network.allowing(rules.domains, destination)
        if pattern is None:
            raise await self.refuse(destination, reasons.NOT_LISTED, rules)
        return Verdict(destination, True, pattern, rules)

    async def _addresses(self, host: str) -> Sequence[Address]:
        async with asyncio.timeout(2 * limits.PROXY_CONNECT_SECONDS):
            return without_lookup(host) or list(dict.fromkeys(map(network.unmapped, await self._resolver(host))))

    async def _own_addresses(self, destination: Destination, leads_to: Sequence[Address]) -> list[Address]:
        found: list[Address] = []
        for listener in self._own(destination.port):
            if not isinstance(listener, Front):
                found += await self._addresses(listener.host)
            elif network.address_of(destination.host) or any(map(network.is_local, leads_to)):
                with contextlib.suppress(OSError):  # Its name may be known only outside this machine.
                    found += await self._addresses(listener.host)
        return found

    async def locate(self, verdict: Verdict) -> Sequence[Address]:
        """The addresses at which a listed destination may be reached."""
        destination, rules = verdict.destination, verdict.rules
        try:
            found = await self._addresses(destination.host)
            ours = await self._own_addresses(destination, found)
            if not found:
                raise OSError("it has no address")
        except OSError as error:
            await self.gate.record(verdict)
            raise Failure(502, f"{destination.host} cannot be looked up: {cause_of(error)}.") from None
        if ours and _overlap(found, ours):
            raise await self.refuse(destination, reasons.OWN_LISTENER, rules)
        return await self.usable(verdict, found)

    async def usable(self, verdict: Verdict, addresses: Sequence[Address]) -> Sequence[Address]:
        destination, rules = verdict.destination, verdict.rules
        usable = network.usable(rules, destination, addresses)
        if not usable:
            raise await self.refuse(destination, reasons.LOCAL_ADDRESS, rules)
        return usable

    async def connect(self, destination: Destination, addresses: Sequence[Address]) -> tuple[socket.socket, Address]:
        causes: dict[int, list[str]] = {}
        for address in addresses:
            if len(failed := causes.setdefault(address.version, [])) < _TRIED_OF_EACH_FAMILY:
                try:
                    async with asyncio.timeout(limits.PROXY_CONNECT_SECONDS):
                        return await self._connector(address, destination.port), address
                except OSError as error:
                    failed.append(cause_of(error))
        raise Failure(502, f"{destination} cannot be reached: {causes[addresses[0].version][0]}.")
