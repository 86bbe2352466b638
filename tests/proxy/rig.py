"""A real proxy before servers on loopback. Its resolver and connector are the test's, so nothing can go elsewhere."""

import asyncio
import contextlib
import http.client
import http.server
import ipaddress
import json
import socket
import ssl
import threading
from typing import NamedTuple

import msgspec
import uvloop

from clawmini.config.credentials import Credential
from clawmini.core.network import RequestPolicy, Rules, address_of
from clawmini.sandbox.egress import admission, proxy
from clawmini.sandbox.egress.support import SOCKET_NAME

HOST = "api.example.com"
PUBLIC = "93.184.215.14"
SECRET = "sk-real/0123456789abcdef"
WAIT = 60


class Seen(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    port: int


class _Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        while line := self.rfile.readline().strip():
            pieces.append(line)
        return b"".join(pieces)

    def answer(self, body, *headers):
        self.send_response(200)
        for header in (*headers, ("Content-Length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def serve(self):
        if script := self.server.scripts.get(self.path):
            return script(self)
        self.server.seen.append(Seen(self.command, self.path, self.headers, self.body(), self.client_address[1]))
        if self.path.startswith("/files/"):
            self.directory = str(self.server.folder)
            return super().do_GET()
        echoed = self.headers.get("Authorization", "")
        return self.answer(json.dumps(dict(self.headers)).encode(), ("X-Echo", echoed))

    do_GET = do_HEAD = do_POST = do_DELETE = serve  # noqa: N815


class Site(http.server.ThreadingHTTPServer):
    """It echoes each request's headers, but for `scripts` and what lies under /files/."""

    request_queue_size = 256

    def __init__(self, folder, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.seen, self.scripts, self.tls = folder, [], {}, None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError), self.tls.wrap_socket(request, True) if self.tls else request as connection:
            super().finish_request(connection, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Gate:
    def __init__(self):
        self.credentials, self.own_listeners, self.verdicts = [], [], []
        self.domains, self.policies, self.refusal = [], [], None

    async def rules(self):
        return Rules(tuple(self.domains), tuple(self.policies))

    async def record(self, verdict):
        if self.refusal:
            raise self.refusal
        self.verdicts.append(verdict)
        return "The user is being asked."

    def restrict(self, destination, *allow):
        self.policies.append(msgspec.convert({"destination": destination, "allow": allow}, RequestPolicy))

    def keep_secret(self, *hosts, value=SECRET, **options):
        self.credentials.append(Credential(f"KEY{len(self.credentials)}", "main", hosts, value, **options))
        return self.credentials[-1].placeholder


class Proxy:
    """`routes` says which port on loopback stands for a port of any address."""

    def __init__(self, workspace, folder, routes):
        self.workspace, self.folder, self.routes, self.gate = workspace, folder, routes, Gate()
        self.names, self.lookups, self.dialled, self.egress = {}, [], [], None
        self._clients = []

    async def _resolve(self, host):
        self.lookups.append(host)
        if self.names.get(host) == []:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return list(map(ipaddress.ip_address, self.names.get(host, [PUBLIC])))

    async def _connect(self, address, port):
        self.dialled.append((str(address), port))
        if port not in self.routes or address.version == 6:
            raise ConnectionRefusedError("Connection refused")
        return await admission.connect(address_of("127.0.0.1"), self.routes[port])

    def start(self, **options):
        ready = threading.Event()

        async def run():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            network = {"resolver": self._resolve, "connector": self._connect}
            async with proxy.serving(self.workspace, self.folder, self.gate, **network, **options) as self.egress:
                ready.set()
                await self._stop.wait()

        self._thread = threading.Thread(target=lambda: uvloop.run(run()), daemon=True)
        self._thread.start()
        assert ready.wait(WAIT)
        return self

    def stop(self):
        if self.egress:
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(WAIT)
            assert not self._thread.is_alive()
            self.egress = None

    def close(self):
        self.stop()
        for client in self._clients:
            client.socket.close()

    def client(self):
        port = (self.egress or self.start().egress).port
        connection = socket.socket(socket.AF_INET if port else socket.AF_UNIX)
        connection.settimeout(WAIT)
        connection.connect(("127.0.0.1", port) if port else str(self.folder / SOCKET_NAME))
        self._clients.append(Client(connection))
        return self._clients[-1]

    def connect(self, destination):
        return self.client().ask("CONNECT", destination, host=destination)

    def tunnel(self, destination=f"{HOST}:443", tls=True, trusting=None):
        client = self.client()
        assert client.ask("CONNECT", destination, host=destination).status == 200
        if tls:
            context = ssl.create_default_context(cafile=trusting or self.egress.support / "certificates.pem")
            context.verify_flags |= ssl.VERIFY_X509_STRICT  # As from Python 3.13 on.
            client.socket = context.wrap_socket(client.socket, server_hostname=destination.rpartition(":")[0])
        return client

    @property
    def decided(self):
        return [(str(each.destination), each.allowed, each.rule, each.method, each.path) for each in self.gate.verdicts]


class Client:
    def __init__(self, connection):
        self.socket = connection

    def send(self, method, target, *headers, host=HOST, body=b""):
        length = [f"Content-Length: {len(body)}"] if body else []
        lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", *headers, *length, "", ""]
        self.socket.sendall("\r\n".join(lines).encode() + body)

    def begin(self, method="GET"):
        answer = http.client.HTTPResponse(self.socket, method=method)
        answer.begin()
        return answer

    def answer(self, method="GET"):
        with self.begin(method) as answer:
            answer.text = "" if (method, answer.status) == ("CONNECT", 200) else answer.read().decode()
        return answer

    def ask(self, method, target, *headers, **options):
        self.send(method, target, *headers, **options)
        return self.answer(method)

    def until(self, end):
        heard = b""
        while not heard.endswith(end):
            piece = self.socket.recv(1)
            assert piece, heard
            heard += piece
        return heard

    def rest(self):
        heard = bytearray()
        with contextlib.suppress(BrokenPipeError):  # A newer OpenSSL answers an abrupt end, and nobody is there.
            while more := self.socket.recv(1 << 20):
                heard += more
        return bytes(heard)
