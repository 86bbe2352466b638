"""The user API, from the client's side. It speaks HTTP/1.0 itself, since importing a client would double its start."""

import json
import socket
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from clawmini.config.workspace import Workspace, check_chat_id, find_workspace
from clawmini.core.errors import Refused

_UNRESERVED = frozenset(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_")
_SLOW_SECONDS = 0.5


class NotRunning(Refused):
    pass


class CutOff(Refused):
    def __init__(self) -> None:
        super().__init__("The server went away before it answered. `clawmini messages tail` shows what it had stored.")


class ApiError(Refused):
    def __init__(self, answer: dict[str, str]) -> None:
        super().__init__(answer["error"])
        self.code = answer["code"]


def _escaped(value: object) -> str:
    data = str(value).encode(errors="replace")
    return "".join(chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in data)


def route(template: str, *parts: object, **query: object) -> str:
    """Fill each {} with a part, and add the query's members that are not None."""
    pairs = "&".join(f"{name}={_escaped(value)}" for name, value in query.items() if value is not None)
    return template.format(*map(_escaped, parts)) + (f"?{pairs}" if pairs else "")


def _is_slow(connection: socket.socket) -> bool:
    """Wait a moment for the answer to begin, and read none of it."""
    connection.settimeout(_SLOW_SECONDS)
    try:
        connection.recv(1, socket.MSG_PEEK)
    except TimeoutError:
        return True
    except OSError:
        pass  # The read that follows reports it.
    finally:
        connection.settimeout(None)
    return False


class Client:
    """With `starts_server`, a call that finds no server starts one."""

    def __init__(self, workspace: Workspace | None = None, *, starts_server: bool = True) -> None:
        self.workspace = workspace or find_workspace().require()
        self._starts_server = starts_server

    def _connect(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.workspace.api_socket))
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        return connection

    def _connect_without_server(self) -> socket.socket:
        if self._starts_server:
            from clawmini_cli.daemon import start_on_demand

            start_on_demand(self)
            if connection := self._connect():
                return connection
        raise NotRunning("clawmini is not running. Start it with `clawmini up`.")

    def is_running(self) -> bool:
        connection = self._connect()
        if connection:
            connection.close()
        return connection is not None

    def has_log(self) -> bool:
        """Whether a server has ever run here."""
        return (self.workspace.state / "identity.json").exists()

    def open(self, method: str, path: str, body: Any = None, meanwhile: Callable[[], None] | None = None) -> BinaryIO:
        """The answer's body, to be read and closed. A refusal is raised. `meanwhile` is called while it is slow."""
        connection = self._connect() or self._connect_without_server()
        data = b"" if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        with connection:
            try:
                connection.sendall(f"{method} {path} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data)
            except OSError:
                raise CutOff from None
            while meanwhile and _is_slow(connection):
                meanwhile()
            answer = connection.makefile("rb")
            try:
                status = answer.readline().split()
                while answer.readline().strip():
                    pass
                if len(status) > 1 and int(status[1]) < 400:
                    return answer
                refusal = json.load(answer)
            except (OSError, ValueError):
                answer.close()
                raise CutOff from None
        answer.close()
        raise ApiError(refusal)

    def call(self, method: str, path: str, body: Any = None, meanwhile: Callable[[], None] | None = None) -> Any:
        with self.open(method, path, body, meanwhile) as answer:
            try:
                return json.load(answer)
            except (OSError, ValueError):
                raise CutOff from None

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def post(self, path: str, body: Any = None) -> Any:
        return self.call("POST", path, body)

    def lines(self, method: str, path: str, body: Any = None) -> Iterator[Any]:
        """An answer that comes as lines of JSON."""
        with self.open(method, path, body) as answer:
            for line in answer:
                if not line.endswith(b"\n"):
                    raise CutOff
                item = json.loads(line)
                if "code" in item:
                    raise ApiError(item)
                yield item

    def chat(self, chosen: str | None) -> str:
        return check_chat_id(chosen) if chosen else str(self.get("/api/default-chat")["id"])
