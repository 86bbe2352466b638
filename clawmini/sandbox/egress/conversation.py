"""One client's connection: each request on it is judged, and then refused, tunnelled or carried."""

import asyncio
import base64
import contextlib
import functools
import hmac
import re
import socket
import ssl
from collections.abc import Sequence

import h11
import structlog

from clawmini.core import limits, network
from clawmini.core.errors import Refused
from clawmini.core.network import Address, Destination
from clawmini.sandbox.egress import keys, messages, trust
from clawmini.sandbox.egress.admission import Admission
from clawmini.sandbox.egress.authority import Authority
from clawmini.sandbox.egress.exchange import Exchange, Peer, Server
from clawmini.sandbox.egress.failures import Failure, cause_of
from clawmini.sandbox.egress.gate import NO_MATCHING_RULE, WRONG_HOST, Verdict
from clawmini.sandbox.egress.keys import Headers
from clawmini.sandbox.egress.messages import Target
from clawmini.sandbox.egress.tap import Copy, Tap
from clawmini.sandbox.egress.wire import Wire, join

logger = structlog.get_logger()

_TLS_HANDSHAKE = b"\x16"
_LIKE_HTTP = re.compile(rb"[A-Z]+( |$)")
_LINGER_SECONDS = 2
_MALFORMED = f"The request is not valid HTTP/1.1, or its head is over {limits.PROXY_HEADER_BYTES // limits.KIB} KiB."


class Conversation:
    def __init__(
        self,
        connection: socket.socket,
        admission: Admission,
        authority: Authority,
        minting: asyncio.Lock,
        login: str,
        tap: Tap | None = None,
    ) -> None:
        self._client = Peer(Wire(connection), h11.SERVER)
        self._admission = admission
        self._gate = admission.gate
        self._authority = authority
        self._minting = minting
        self._tap = tap
        self._token = base64.b64encode(login.encode())
        self._tunnel: Target | None = None
        self._server: Server | None = None

    async def run(self) -> None:
        try:
            with contextlib.suppress(OSError):
                while await self._serve_one():
                    pass
                self._drop_server()
                await self._client.wire.finish()
                # Closing with something unread would discard an answer that is on its way.
                async with asyncio.timeout(_LINGER_SECONDS):
                    while await self._client.wire.read():
                        pass
        finally:
            self._drop_server()

    def _drop_server(self) -> None:
        if self._server:
            self._server.wire.close()
            self._server = None

    async def _serve_one(self) -> bool:
        """Whether another request may follow."""
        method, may_stay = b"", False
        try:
            request = await self._client.next()
            if not isinstance(request, h11.Request):
                return False
            method = request.method
            size = len(request.target) + sum(len(name) + len(value) for name, value in request.headers)
            is_too_long = size > limits.PROXY_HEADER_BYTES or len(method) > limits.NAME_CHARACTERS
            if is_too_long or not request.http_version.startswith(b"1."):
                raise Failure(400, _MALFORMED)
            has_body = messages.has_body(request)
            may_stay = not has_body and method != b"CONNECT"
            self._check_login(list(request.headers))
            if method == b"CONNECT":
                if has_body or self._tunnel:
                    raise Failure(400, "A CONNECT has no body, and cannot be sent within a tunnel.")
                return await self._open_tunnel(messages.destination_of(request.target.decode()))
            await self._carry(request, has_body=has_body)
            return self._client.go_on()
        except h11.RemoteProtocolError:
            failure, may_stay = Failure(400, _MALFORMED), False
        except Refused as error:
            failure = Failure(503, f"No connection can be made just now. {error}")
        except Failure as error:
            failure = error
        return await self._answer(failure, method, may_stay=may_stay and failure.status != 400)

    async def _answer(self, failure: Failure, method: bytes, *, may_stay: bool) -> bool:
        client = self._client
        if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            raise ConnectionAbortedError  # Part of the server's answer has gone out, and must not look whole.
        if may_stay and client.http.their_state is h11.SEND_BODY:
            await client.next()
        headers = [*failure.headers, *([] if may_stay else [("Connection", "close")])]
        body = [] if method == b"HEAD" else [h11.Data(failure.body)]
        answer = h11.Response(status_code=failure.status, headers=headers, reason=failure.reason)
        await client.send(answer, *body, h11.EndOfMessage())
        return client.go_on()

    def _check_login(self, headers: Headers) -> None:
        given = b"".join(messages.values(headers, b"proxy-authorization")).rpartition(b" ")[2]
        if self._token and not self._tunnel and not hmac.compare_digest(given, self._token):
            raise Failure(407, "This proxy serves one turn. Use the whole address in HTTPS_PROXY, with its password.")

    async def _connect(self, destination: Destination, addresses: Sequence[Address]) -> Server:
        self._drop_server()
        connection, address = await self._admission.connect(destination, addresses)
        self._server = Server(Wire(connection), destination, address)
        return self._server

    async def _posing_as(self, host: str) -> ssl.SSLContext:
        try:
            async with self._minting:
                return await asyncio.to_thread(self._authority.posing_as, host)
        except Refused as refusal:  # The client waits for TLS, and can be told nothing.
            logger.warning("proxy_certificate_failed", cause=str(refusal))
            raise

    def _tap_on(self, destination: Destination) -> Tap | None:
        return self._tap if self._tap and self._tap.watches(destination) else None

    async def _open_tunnel(self, destination: Destination) -> bool:
        """Whether the requests within it are to be read."""
        await self._client.next()
        verdict = await self._admission.listed(destination)
        addresses = await self._admission.locate(verdict)
        await self._gate.record(verdict)
        server = await self._connect(destination, addresses)
        has_policy = bool(network.policies_for(verdict.rules, destination))
        is_read = has_policy or bool(keys.meant_for(self._gate.credentials, destination) or self._tap_on(destination))
        if is_read:
            self._authority.check()
        await self._client.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
        wire = self._client.leave_http()
        if is_read:
            first = await wire.read()
            wire.unread(first)
            if first.startswith(_TLS_HANDSHAKE):
                await wire.start_tls(await self._posing_as(destination.host))
            # Another protocol, such as SSH, gets no secret, so only a policy is a reason to stop it.
            if has_policy or wire.is_tls or _LIKE_HTTP.match(first):
                self._tunnel, self._client = Target(destination, wire.is_tls), Peer(wire, h11.SERVER)
                return True
        await join(wire, server.wire)
        return False

    async def _judge(self, method: str, target: Target, headers: Headers) -> Verdict:
        destination = self._tunnel.destination if self._tunnel else target.destination
        verdict = await self._admission.listed(destination)
        if target.destination != destination or not messages.names_only(headers, destination):
            raise await self._admission.refuse(destination, WRONG_HOST, verdict.rules)
        policies = network.policies_for(verdict.rules, destination)
        if not policies:
            return verdict
        path, seen = network.normalise_path(target.path), messages.as_policies_see(headers)
        number = network.permitting(policies, method, path, seen) if path and seen else None
        if path is None or number is None:
            raise await self._admission.refuse(
                destination, NO_MATCHING_RULE, verdict.rules, method, path or target.path
            )
        return verdict._replace(rule=f"allow[{number}]", method=method, path=path)

    async def _reach(self, verdict: Verdict, target: Target) -> Server:
        destination, server = verdict.destination, self._server
        if server and server.destination == destination:
            addresses = await self._admission.usable(verdict, [server.address])
        else:
            server, addresses = None, await self._admission.locate(verdict)
        if verdict.method or not self._tunnel:  # Otherwise the tunnel's own verdict has said all.
            await self._gate.record(verdict)
        is_fit = server and server.http.our_state is h11.IDLE and server.is_idle
        if not server or not is_fit or (server.has_answered and server.wire.is_tls != target.is_tls):
            server = await self._connect(destination, addresses)
        if target.is_tls and not server.wire.is_tls:
            context = await asyncio.to_thread(trust.verifying)
            try:
                async with asyncio.timeout(limits.PROXY_CONNECT_SECONDS):
                    await server.wire.start_tls(context, destination.host)
            except OSError as error:
                self._drop_server()
                is_unverified = isinstance(error, ssl.SSLCertVerificationError)
                finding = "has a certificate that cannot be verified" if is_unverified else "cannot be reached over TLS"
                raise Failure(502, f"{destination} {finding}: {cause_of(error).rstrip('.')}.") from None
        return server

    async def _carry(self, request: h11.Request, *, has_body: bool) -> None:
        target = messages.target_of(request.target.decode(), self._tunnel)
        given = request.headers.raw_items()
        headers = messages.end_to_end(given)
        if not messages.values(headers, b"host"):
            headers.append((b"Host", str(target.destination).encode()))
        verdict = await self._judge(request.method.decode(), target, headers)
        upgrade, tap = b", ".join(messages.values(given, b"upgrade")), self._tap_on(target.destination)
        if tap and upgrade and target.path.endswith("/responses"):
            # Over a WebSocket, a request comes in instalments. Its clients take this status as a cue to post it whole.
            raise Failure(426, "The user is capturing this request, which needs plain HTTP and no WebSocket.")
        server = await self._reach(verdict, target)
        credentials = keys.meant_for(self._gate.credentials, target.destination)
        if verdict.method:
            if has_body:  # A server that leaves a body unread would take it for a request that nobody has checked.
                headers.append((b"Connection", b"close"))
        elif upgrade and (upgrade.lower() == b"websocket" or not credentials):
            headers += [(b"Connection", b"Upgrade"), (b"Upgrade", upgrade)]
        may_use_keys = server.wire.is_tls or network.is_local(server.address)
        exchange = Exchange(self._client, server, credentials, may_use_keys=may_use_keys)
        whither = (verdict.path or target.path) + target.query
        try:
            if tap and has_body:
                with tap.copying(copy := Copy(target.destination, target.path, target.query, given)):
                    await exchange.run(request.method, whither, headers, functools.partial(tap.add, copy))
            else:
                await exchange.run(request.method, whither, headers)
        finally:
            if not server.go_on():
                server.wire.close()
