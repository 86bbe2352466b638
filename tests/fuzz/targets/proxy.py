"""A conversation with the proxy over socket pairs. The input is what the agent sends, and then what the server does."""

import asyncio
import contextlib
import ipaddress
import socket
import types

import h11

from clawmini.core.errors import Refused
from clawmini.sandbox.egress.admission import Admission
from clawmini.sandbox.egress.conversation import Conversation
from tests.proxy.rig import HOST, PUBLIC, SECRET, Gate

_THEN = b"\n=====\n"
OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
_HEAD = f"HTTP/1.1\r\nHost: {HOST}"
SEEDS = [
    sent.encode() + _THEN + answer.encode()
    for sent, answer in [
        (f"GET http://{HOST}/open/a%2e?b=1 {_HEAD}\r\nConnection: keep-alive, te\r\n\r\n" * 2, OK),
        (f"CONNECT {HOST}:80 {_HEAD}\r\n\r\nGET /open/../closed {_HEAD}\r\n\r\nGET /open {_HEAD}\r\n\r\n", OK),
        (f"GET http://{HOST}/open {_HEAD}\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n", OK),
        (f"CONNECT [::1]:443 {_HEAD}\r\n\r\n\x16\x03\x01", ""),
        (
            f"POST http://{HOST}:81/ {_HEAD}:81\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
        ),
        (
            f"GET http://{HOST}:81/ {_HEAD}:81\r\nAuthorization: Basic YTpi\r\nUpgrade: websocket\r\n\r\nframe",
            "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nContent-Encoding: gzip\r\n\r\nframe",
        ),
    ]
]


def _no_certificate(host):
    raise Refused("No certificate is made here.")


def _prefilled(data):
    """The far end, which has said all that it will, and the proxy's end."""
    far, near = socket.socketpair()
    far.setblocking(False)
    far.send(data)  # As much as the socket holds.
    far.shutdown(socket.SHUT_WR)
    return far, near


def _heard(far):
    pieces = []
    with far, contextlib.suppress(OSError):
        while piece := far.recv(1 << 20):
            pieces.append(piece)
    return b"".join(pieces)


def _check_allowed(arrived):
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)
    parser.receive_data(arrived)
    while (event := parser.next_event()) is not h11.NEED_DATA:
        if isinstance(event, h11.Request):
            assert (event.method, event.target.partition(b"?")[0].split(b"/")[1]) == (b"GET", b"open")
        if isinstance(event, h11.EndOfMessage):
            return _check_allowed(parser.trailing_data[0]) if parser.trailing_data[0] else None
    return None


async def converse(sent, answer):
    gate, servers = Gate(), []
    gate.domains += [f"{HOST}:80", f"{HOST}:81"]
    gate.restrict(f"{HOST}:80", {"methods": ["GET"], "pathPrefixes": ["/open"]})
    sent = sent.replace(b"YTpi", gate.keep_secret(HOST).encode())

    async def resolve(host):
        assert host == HOST, "a lookup would carry a name out"
        return [ipaddress.ip_address(PUBLIC)]

    async def connect(address, port):
        assert (str(address), port) in ((PUBLIC, 80), (PUBLIC, 81))
        servers.append((port, *_prefilled(answer)))
        return servers[-1][2]

    client, near = _prefilled(sent)
    authority = types.SimpleNamespace(check=lambda: None, posing_as=_no_certificate)
    with near:
        talk = asyncio.create_task(
            Conversation(near, Admission(gate, resolve, connect, None), authority, asyncio.Lock(), "").run()
        )
        told = b""
        while not talk.done():
            await asyncio.sleep(0)
            with contextlib.suppress(OSError):
                told += client.recv(1 << 20)
    told += _heard(client)
    arrived = [(port, _heard(far)) for port, far, _ in servers]
    talk.result()
    assert told.startswith(b"HTTP/1.1 ") or not told
    assert not [data for _, data in arrived if SECRET.encode() in data], "a secret went out with no TLS"
    for port, data in arrived:
        if port == 80 and data:
            _check_allowed(data)
    return told


def prepare(folder):
    return lambda data: asyncio.run(converse(*data.partition(_THEN)[::2]))
