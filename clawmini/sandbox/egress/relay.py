"""The relay: it runs inside the sandbox, and leads connections on its loopback to the proxy's socket.

Arguments: SOCKET PORT [LISTED_LOOPBACK_DESTINATION ...] -- COMMAND [ARGUMENT ...]

It decides nothing, since the agent can reach that socket as well. Every sandboxed turn waits for its start, so it
imports only what is built into Python. It runs on Python 3.8 and later.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import posix
import sys

Socket = _socket.socket

_PIECE = 64 * 1024
_PIPE_BYTES = 1024 * 1024
_STACK_BYTES = 256 * 1024
_LOOPBACK = ("127.0.0.1", "::1")


def _addresses(authority: str) -> "list[tuple[str, int]]":
    """The loopback addresses that `host:port` stands for."""
    host, _, port = authority.rpartition(":")
    host = host.strip("[]").lower()
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 65536):
        return []
    if host in ("localhost", "0.0.0.0"):
        return [(address, int(port)) for address in _LOOPBACK]
    is_loopback = host == "::1" or (host.startswith("127.") and host.isascii() and host.replace(".", "").isdigit())
    return [(host, int(port))] if is_loopback else []


def _open(address: "tuple[str, int]", *, listening: bool) -> "Socket | None":
    try:
        opened = Socket(_socket.AF_INET6 if ":" in address[0] else _socket.AF_INET)
    except OSError:
        return None
    place = (address[0].encode(), address[1])  # As text, it would load the codec for international names.
    try:
        opened.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        if listening:
            opened.bind(place)
            opened.listen(1024)
            return opened
        opened.connect(place)
        if opened.getsockname() != opened.getpeername():  # With nobody listening, Linux may connect it to itself.
            return opened
    except OSError:
        pass
    opened.close()
    return None


def _shut(connection: Socket, how: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        connection.shutdown(how)
    except OSError:
        pass


def _splice(source: Socket, sink: Socket) -> None:
    import fcntl

    reading, writing = posix.pipe()
    try:
        try:  # noqa: SIM105
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        except OSError:
            pass
        while waiting := posix.splice(source.fileno(), writing, _PIPE_BYTES):
            while waiting:
                waiting -= posix.splice(reading, sink.fileno(), waiting)
    finally:
        posix.close(reading)
        posix.close(writing)


def _copy(source: Socket, sink: Socket) -> None:
    while piece := source.recv(_PIECE):
        sink.sendall(piece)
        if len(piece) == _PIECE and hasattr(posix, "splice"):
            _splice(source, sink)
            return


def _read_head(source: Socket, held: bytes) -> "tuple[bytes, bytes]":
    """An HTTP head and what came after it. The head is empty if there is none, which the proxy will then tell."""
    while b"\r\n\r\n" not in held:
        line, is_whole, _ = held.partition(b"\n")
        is_hopeless = len(held) > _PIECE or held[:1].strip(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ")
        if is_hopeless or (is_whole and not line.endswith((b" HTTP/1.1\r", b" HTTP/1.0\r")) and line[:5] != b"HTTP/"):
            return b"", held
        piece = source.recv(_PIECE)
        if not piece:
            return b"", held
        held += piece
    head, _, rest = held.partition(b"\r\n\r\n")
    return head, rest


def _body_length(head: bytes) -> "int | None":
    """None if the next request cannot be found without really speaking HTTP."""
    headers = dict(line.partition(b":")[::2] for line in head.lower().split(b"\r\n")[1:])
    length = headers.get(b"content-length", b"0").strip()
    if head.startswith(b"CONNECT ") or b"transfer-encoding" in headers or b"upgrade" in headers:
        return None
    return int(length) if length.isdigit() and len(length) < 20 else None


class _Link:
    """A client's connection onward. A thread of its own carries what comes back."""

    def __init__(self, client: Socket, onward: Socket) -> None:
        self.onward = onward
        self._client = client
        self._is_last = True
        self._running = _thread.allocate_lock()
        self._running.acquire()
        _thread.start_new_thread(self._carry_back, ())

    def _carry_back(self) -> None:
        try:
            _copy(self.onward, self._client)
        except OSError:
            _shut(self.onward, _socket.SHUT_RDWR)
        finally:
            if self._is_last:
                _shut(self._client, _socket.SHUT_WR)
            self._running.release()

    def end(self, *, is_last: bool = True) -> None:
        self._is_last = is_last
        _shut(self.onward, _socket.SHUT_WR)
        self._running.acquire()
        self.onward.close()

    def carry_the_rest(self, held: bytes) -> None:
        try:
            self.onward.sendall(held)
            _copy(self._client, self.onward)
        except OSError:
            _shut(self.onward, _socket.SHUT_WR)
        self.end()


class _Relay:
    def __init__(self, path: str, port: int, listed: "list[str]") -> None:
        self._path = path
        self._listeners: dict[tuple[str, int], tuple[Socket, str]] = {}
        for destination in ("", *listed):
            for address in _addresses(destination or f"127.0.0.1:{port}"):
                listener = _open(address, listening=True)
                if listener:
                    self._listeners[address] = (listener, destination)
                elif not destination:
                    sys.exit(f"The sandbox's relay cannot listen on 127.0.0.1:{port}.")

    def serve(self) -> None:
        _thread.stack_size(_STACK_BYTES)
        first, *others = self._listeners.values()
        for other in others:
            _thread.start_new_thread(self._accept, other)
        self._accept(*first)

    def _accept(self, listener: Socket, destination: str) -> None:
        while True:
            try:
                descriptor = listener._accept()[0]  # type: ignore[attr-defined]
                _thread.start_new_thread(self._serve, (Socket(fileno=descriptor), destination))
            except (OSError, RuntimeError):  # Out of descriptors or threads, until a connection ends.
                import time

                time.sleep(0.1)

    def _serve(self, client: Socket, destination: str) -> None:
        try:
            if destination:
                self._lead_to(destination, client)
            else:
                self._route(client)
            client.settimeout(2)
            while client.recv(_PIECE):  # Closing with something unread would discard an answer that is on its way.
                pass
        except (OSError, RuntimeError):
            pass
        finally:
            client.close()

    def _proxy(self) -> Socket:
        proxy = Socket(_socket.AF_UNIX)
        proxy.connect(self._path)
        return proxy

    def _lead_to(self, destination: str, client: Socket) -> None:
        proxy = self._proxy()
        proxy.sendall(f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n\r\n".encode())
        head, rest = _read_head(proxy, b"")
        if head.startswith(b"HTTP/1.1 200"):
            client.sendall(rest)
            _Link(client, proxy).carry_the_rest(b"")
        else:
            client.sendall(head + b"\r\n\r\n" + rest)
            _Link(client, proxy).end()

    def _route(self, client: Socket) -> None:
        """Follow the requests of a connection, since a client may use one for both sides of the sandbox's wall."""
        link, held = None, b""
        while True:
            try:
                head, held = _read_head(client, held)
            except OSError:
                head, held = b"", b""
            inside = self._inside(head)
            if inside:
                if link:
                    link.end(is_last=False)
                if head.startswith(b"CONNECT "):
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                _Link(client, inside[0]).carry_the_rest(inside[1] + held)
                return
            link = link or _Link(client, self._proxy())
            left = _body_length(head) if head else None
            if left is None:
                link.carry_the_rest(head + b"\r\n\r\n" + held if head else held)
                return
            try:
                link.onward.sendall(head + b"\r\n\r\n" + held[:left])
                held, left = held[left:], left - len(held)
                while left > 0 and (piece := client.recv(min(left, _PIECE))):
                    link.onward.sendall(piece)
                    left -= len(piece)
            except OSError:
                link.end()
                return

    def _inside(self, head: bytes) -> "tuple[Socket, bytes] | None":
        """If the request is for a server within the sandbox, a connection to that, and the head to send it."""
        line, *headers = head.decode("latin-1").split("\r\n")
        method, target, version = [*line.split(" "), "", ""][:3]
        authority, direct = target, ""
        if method != "CONNECT":
            if not target.startswith("http://"):
                return None
            authority = target[7:].partition("/")[0].partition("?")[0]
            path = target[7 + len(authority) :]
            if not any(header.lower().startswith("upgrade:") for header in headers):
                headers = [header for header in headers if not header.lower().startswith(("connection:", "proxy-"))]
                headers.append("Connection: close")  # The next request may be for somewhere else.
            direct = "\r\n".join([f"{method} {'' if path[:1] == '/' else '/'}{path} {version}", *headers, "", ""])
        for address in _addresses(authority):
            connection = None if address in self._listeners else _open(address, listening=False)
            if connection:
                return connection, direct.encode("latin-1")
        return None


def _variables() -> "dict[bytes, bytes]":
    """As they were given, without the LC_CTYPE that Python may have added."""
    with open("/proc/self/environ", "rb", buffering=0) as file:
        return dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)


def main(arguments: "list[str]") -> None:
    end = arguments.index("--")
    (path, port, *listed), command = arguments[:end], arguments[end + 1 :]
    relay = _Relay(path, int(port), listed)
    child = posix.fork()
    if not child:
        try:
            posix.setsid()  # Out of reach of the command's `kill 0`.
            nowhere = posix.open("/dev/null", posix.O_RDWR)
            for descriptor in (0, 1, 2):
                posix.dup2(nowhere, descriptor)
            if not posix.fork():  # Not the command's child, or one that waits for all its children would never end.
                relay.serve()
        finally:
            posix._exit(0)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, which the command would inherit.
        _signal.signal(number, _signal.SIG_DFL)
    variables = _variables()
    posix.waitpid(child, 0)
    folders = [""] if "/" in command[0] else variables.get(b"PATH", b"").decode(errors="surrogateescape").split(":")
    for folder in folders:
        try:  # noqa: SIM105
            posix.execve(f"{folder}/{command[0]}" if folder else command[0], command, variables)
        except OSError:
            pass
    sys.exit(f"{command[0]} cannot be started in the sandbox.")
