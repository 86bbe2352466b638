"""A real workspace with a real server, and the ways of timing it."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from redis import Redis

from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace
from clawmini.sandbox.keeper import descendants
from clawmini.service.web_address import PORT_VARIABLE
from clawmini.store.connection import URL_VARIABLE
from clawmini.store.presence import Presence

CLAWMINI = str(Path(sys.executable).with_name("clawmini"))
ECHO = 'echo "$CLAW_CLI_MESSAGE"'
HOLD = 'echo "$CLAW_API_URL $CLAW_API_TOKEN" > draft; mv draft access; sleep 600'
SETTLE_SECONDS = 0.15


class Connection:
    """A kept-alive HTTP connection that costs the shared processors as little as it can."""

    def __init__(self, path: Path, token: str = "") -> None:
        self._headers = "Host: x\r\n" + (f"Authorization: Bearer {token}\r\n" if token else "")
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self._answers = self.socket.makefile("rb")

    def ask(self, method: str, path: str, body: Any = None) -> None:
        data = b"" if body is None else json.dumps(body).encode()
        self.socket.sendall(
            f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Length: {len(data)}\r\n\r\n".encode() + data
        )

    def answer(self) -> Any:
        status, length = self._answers.readline(), 0
        while header := self._answers.readline().strip():
            if header.lower().startswith(b"content-length:"):
                length = int(header.partition(b":")[2])
        answer = json.loads(self._answers.read(length))
        assert b" 200 " in status or b" 201 " in status, answer
        return answer

    def call(self, method: str, path: str, body: Any = None) -> Any:
        self.ask(method, path, body)
        return self.answer()

    def send(self, chat: str, message: str) -> str:
        receipt = self.call("POST", f"/api/chats/{chat}/messages", {"message": message, "wait": True})
        assert not receipt["error"], receipt
        return str(receipt["reply"])

    def echo(self, chat: str) -> None:
        assert self.send(chat, "hello") == "hello"


class Rig:
    def __init__(self, root: Path) -> None:
        self.workspace = Workspace(root)
        self.env = {name: value for name, value in os.environ.items() if name != URL_VARIABLE}
        self.env |= {WORKSPACE_VARIABLE: str(root), PORT_VARIABLE: "0"}

    def run(self, *args: str) -> None:
        done = subprocess.run([CLAWMINI, *args], cwd=self.workspace.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def add_agent(self, name: str, command: str) -> None:
        for path, settings in (
            (self.workspace.agent_file(name), {"commands": {"new": command}}),
            (self.workspace.chat_file(name), {"defaultAgent": name}),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))

    def connect(self) -> Connection:
        return Connection(self.workspace.api_socket)

    def connect_as_agent(self, name: str) -> Connection:
        """Start a turn of an agent whose command is HOLD, and use its access. `/stop` ends it."""
        self.connect().call("POST", f"/api/chats/{name}/messages", {"message": "hold", "wait": False})
        while not (access := self.workspace.root / name / "access").exists():
            time.sleep(0.05)
        url, token = access.read_text().split()
        return Connection(Path(url.removeprefix("unix://")), token)

    def redis(self) -> Any:
        return Redis(unix_socket_path=str(self.workspace.redis_socket))

    def floor(self) -> Callable[[], None]:
        """Three fsynced XADDs, on the workspace's own Redis, and one `sh -c echo`."""
        client, echo = self.redis(), process("/bin/sh", "-c", "echo")

        def floor() -> None:
            for _ in range(3):
                client.xadd("floor", {"event": "x" * 200})
            echo()

        return floor

    def pids(self) -> set[int]:
        """The servers and all that they have started, which includes Redis."""
        servers = {process.pid for process in Presence(self.workspace).alive()}
        return servers | descendants(servers)


@contextlib.contextmanager
def running(environment: str, agents: dict[str, str]) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="clawmini-bench-") as folder:
        rig = Rig(Path(folder).resolve())
        rig.run("init", "--environment", environment)
        for name, command in agents.items():
            rig.add_agent(name, command)
        try:
            rig.run("up")
            yield rig
        finally:
            rig.run("down")


def timings(*works: Callable[[], object], rounds: int, block: int = 1, pause: float = 0) -> list[list[float]]:
    """The milliseconds of every call of each. They take turns, in blocks, so that a busy spell hits all alike."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, times in zip(works, samples, strict=True):
            time.sleep(pause)  # What the last one left the server to do must not slow a baseline down.
            for _ in range(block):
                began = time.perf_counter()
                work()
                times.append((time.perf_counter() - began) * 1000)
    return samples


def medians(*works: Callable[[], object], rounds: int, block: int = 1, pause: float = 0) -> list[float]:
    return [statistics.median(times) for times in timings(*works, rounds=rounds, block=block, pause=pause)]


def process(*command: str, env: dict[str, str] | None = None) -> Callable[[], object]:
    return lambda: subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)


def memory_mib(pids: set[int], file: str, field: str) -> float:
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
    return total / 1024


def processor_seconds(pids: set[int]) -> float:
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9
