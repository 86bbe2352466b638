"""Carrying one request to its server and the answer back, each piece as it comes."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

import h11

from clawmini.config.credentials import Credential
from clawmini.core import limits
from clawmini.core.network import Address, Destination
from clawmini.sandbox.egress import keys, messages
from clawmini.sandbox.egress.failures import Failure
from clawmini.sandbox.egress.keys import Headers
from clawmini.sandbox.egress.wire import Wire, join

Copier = Callable[[bytes | None], None]  # It is given each piece of a request's body, and then None.


class Peer:
    """The other end of a connection that speaks HTTP."""

    def __init__(self, wire: Wire, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.wire = wire
        self.http = h11.Connection(role, max_incomplete_event_size=limits.PROXY_HEADER_BYTES)

    async def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.wire.read())
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.wire.write(b"".join(self.http.send(event) or b"" for event in events))

    def go_on(self) -> bool:
        """Get ready for another request, if the connection can carry one."""
        if self.http.our_state is not h11.DONE or self.http.their_state is not h11.DONE:
            return False
        self.http.start_next_cycle()
        return True

    def leave_http(self) -> Wire:
        self.wire.unread(self.http.trailing_data[0])
        return self.wire


class Server(Peer):
    def __init__(self, wire: Wire, destination: Destination, address: Address) -> None:
        super().__init__(wire, h11.CLIENT)
        self.destination = destination
        self.address = address
        self.has_answered = False

    @property
    def is_idle(self) -> bool:
        return self.wire.is_quiet and not self.http.trailing_data[0]


class Exchange:
    """`credentials` are those that this server may know, and `may_use_keys` whether the way there is safe for them."""

    def __init__(self, client: Peer, server: Server, credentials: Sequence[Credential], *, may_use_keys: bool) -> None:
        self._client = client
        self._server = server
        self._credentials = credentials
        self._may_use_keys = may_use_keys
        self._mask = keys.Mask(credentials)
        self._has_used_a_key = False
        self._client_error: Exception | None = None

    def _request(self, method: bytes, target: str, headers: Headers) -> h11.Request:
        if self._credentials:  # A secret cannot be found in a compressed answer.
            headers = messages.without(headers, b"accept-encoding", b"sec-websocket-extensions")
            headers.append((b"Accept-Encoding", b"identity"))
        filled = keys.put_in(headers, self._credentials) if self._may_use_keys else headers
        self._has_used_a_key = filled != headers
        try:
            return h11.Request(method=method, target=target, headers=filled)
        except h11.LocalProtocolError:
            raise Failure(502, "A secret cannot stand in a header as it is. The user must set it again.") from None

    async def run(self, method: bytes, target: str, headers: Headers, copier: Copier | None = None) -> None:
        sending = asyncio.create_task(self._send(self._request(method, target, headers), copier))
        try:
            has_switched = await self._answer()
        except (OSError, h11.ProtocolError):
            if self._client_error:
                raise self._client_error from None
            if self._server.has_answered:
                raise ConnectionResetError from None  # A client knows what to do when a kept connection breaks.
            # The error is not quoted, since it may hold what the server sent.
            raise Failure(502, f"{self._server.destination} hung up, or did not answer in HTTP.") from None
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        if has_switched:
            await join(self._client.leave_http(), self._server.leave_http(), self._mask if self._credentials else None)

    async def _send(self, request: h11.Request, copier: Copier | None) -> None:
        """Beside the answer, which may come first."""
        event: h11.Event = request
        while True:
            with contextlib.suppress(OSError, h11.LocalProtocolError):  # The answer will tell.
                await self._server.send(event)
            try:
                if isinstance(event, h11.EndOfMessage):
                    return await self._watch_client()
                piece = await self._client.next()
            except (OSError, h11.RemoteProtocolError) as error:
                self._client_error = error
                return self._server.wire.cut()
            event = piece if isinstance(piece, h11.Data) else h11.EndOfMessage()  # Trailers were never checked.
            if copier:
                copier(bytes(event.data) if isinstance(event, h11.Data) else None)

    async def _watch_client(self) -> None:
        """A server should learn that nobody waits for its answer any more."""
        if piece := await self._client.wire.read():
            self._client.wire.unread(piece)
        elif not self._client.http.trailing_data[0]:
            await self._server.wire.finish()

    def _headers(self, answer: h11.Response | h11.InformationalResponse) -> Headers:
        given = answer.headers.raw_items()
        headers = given if answer.status_code == 101 else messages.end_to_end(given)
        return [(self._mask.cover(name), self._mask.cover(value)) for name, value in headers]

    async def _answer(self) -> bool:
        """Whether the two have left HTTP."""
        while isinstance(answer := await self._server.next(), h11.InformationalResponse):
            if self._client.http.their_http_version != b"1.0":
                status, reason = answer.status_code, self._mask.cover(answer.reason)
                await self._client.send(
                    h11.InformationalResponse(status_code=status, headers=self._headers(answer), reason=reason)
                )
            if answer.status_code == 101:
                return True
        if not isinstance(answer, h11.Response):
            raise ConnectionResetError
        headers = self._headers(answer)
        encodings = {value.lower() for value in messages.values(headers, b"content-encoding")}
        if self._has_used_a_key and encodings - {b"identity", b""}:
            cause = "compressed its answer though asked not to, so it cannot be checked for the secret"
            raise Failure(502, f"{self._server.destination} {cause}.")
        reason = self._mask.cover(answer.reason)
        await self._client.send(h11.Response(status_code=answer.status_code, headers=headers, reason=reason))
        while isinstance(piece := await self._server.next(), h11.Data):
            if data := self._mask.feed(bytes(piece.data)):
                await self._client.send(h11.Data(data))
        held = self._mask.finish()
        await self._client.send(*([h11.Data(held)] if held else []), h11.EndOfMessage())
        self._server.has_answered = True
        return False
