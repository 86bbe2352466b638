"""Where the web role listens. Each listener keeps that in a file which it has locked, so any process can look."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from clawmini.config.schema import Web
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.core.network import Destination
from clawmini.store.locks import is_locked

HOST_VARIABLE = "CLAWMINI_WEB_HOST"
PORT_VARIABLE = "CLAWMINI_WEB_PORT"

EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LOOPBACK = re.compile(r"https?://(127\.[0-9.]+|\[::1\]|([^/:]+\.)?localhost)([:/]|$)")


class Listener(msgspec.Struct, frozen=True):
    """With a `problem`, it only wants to listen there. `outside` is its address as other containers see it."""

    host: str
    port: int
    problem: str = ""
    outside: str = ""

    @property
    def url(self) -> str:
        host = EVERYWHERE.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


def is_loopback(address: str) -> bool:
    return _LOOPBACK.match(address) is not None


def wanted(web: Web) -> Listener:
    port = os.environ.get(PORT_VARIABLE) or str(web.port)
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise Refused(f"{PORT_VARIABLE} is {port!r}, which is no port. Give a number from 0 to 65535.")
    return Listener((os.environ.get(HOST_VARIABLE) or web.host).strip("[]"), int(port))


def file_for(workspace: Workspace, wish: Listener) -> Path:
    return workspace.run / "web" / f"{wish.port}-{os.fsencode(wish.host).hex()[:200]}"


def listeners(workspace: Workspace) -> list[Listener]:
    found = []
    for path in sorted((workspace.run / "web").glob("*")):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if is_locked(path):
                found.append(msgspec.json.decode(path.read_bytes(), type=Listener))
    return found


def url(workspace: Workspace, web: Web) -> str | None:
    """The address to give a browser, if anything listens."""
    working = [listener for listener in listeners(workspace) if not listener.problem]
    if not working:
        return None
    return web.public_origin or min(working, key=lambda listener: listener.port != web.port).url


def destinations(workspace: Workspace) -> list[Destination]:
    """What the proxy must refuse agents. An empty host stands for this machine."""
    working = [listener for listener in listeners(workspace) if not listener.problem]
    return [Destination(host, listener.port) for listener in working for host in {"", listener.outside}]
