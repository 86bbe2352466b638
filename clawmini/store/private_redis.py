"""The workspace's own Redis: on an owner-only socket, with every write on disk before it is answered.

It is no process's child. Whichever role finds it missing starts it, and the last role to leave stops it.
"""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from clawmini.config.workspace import Workspace
from clawmini.core import limits
from clawmini.core.errors import SettingsError, Unavailable
from clawmini.sandbox import programs
from clawmini.store.connection import MEMORY_VARIABLE, URL_VARIABLE
from clawmini.store.locks import is_locked, try_lock

_POLL_SECONDS = 0.01
_START_SECONDS = 5
_STOP_SECONDS = 30
_OUTSIDE_MARK = "outside-redis"


class PrivateRedis:
    """These calls block. Make them in a thread once the server is running."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = workspace.run / "redis.lock"
        self._pid_file = workspace.run / "redis.pid"
        self.url = "unix://" + quote(os.fsencode(workspace.redis_socket))
        self.log_file = workspace.logs / "redis.log"

    @property
    def is_running(self) -> bool:
        return is_locked(self._lock)

    @property
    def is_within_reach(self) -> bool:
        return self.is_running and self._workspace.redis_socket.exists()

    def _end_if_out_of_reach(self) -> None:
        """Something has removed its socket. It loses nothing by stopping, and is then started again."""
        with contextlib.suppress(OSError, ValueError):
            pid = int(self._pid_file.read_text())
            holds_the_lock = any(fd.resolve() == self._lock.resolve() for fd in Path(f"/proc/{pid}/fd").iterdir())
            has_started = time.time() - self._pid_file.stat().st_mtime > _START_SECONDS  # It writes this, then listens.
            if holds_the_lock and has_started and pid != os.getpid() and not self._workspace.redis_socket.exists():
                os.kill(pid, signal.SIGTERM)

    def _ask(self, command: bytes) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
            connection.settimeout(limits.REDIS_CALL_SECONDS)
            connection.connect(str(self._workspace.redis_socket))
            connection.sendall(command + b"\r\n")
            return connection.recv(256)
        return b""

    def ensure(self, say: Callable[[str], None], meanwhile: Callable[[], None] = lambda: None) -> None:
        """Return once it answers, having started it if need be. `meanwhile` is then called, as it loads the log."""
        server: subprocess.Popen[bytes] | None = None
        began = said = time.monotonic()
        while not (answer := self._ask(b"PING")).startswith(b"+PONG"):
            if server and server.poll() is not None:
                raise Unavailable(self._why_it_ended())
            if answer.startswith(b"-LOADING"):
                began = time.monotonic()
                if began - said > 2:
                    said = began
                    say("Redis is loading the log…")
            elif time.monotonic() - began > 3 * limits.REDIS_CALL_SECONDS:
                raise Unavailable(f"Redis is running, but gives no answer. See {self.log_file}.")
            self._end_if_out_of_reach()
            if server is None and (server := self._start(say)):
                meanwhile()
                began = time.monotonic()
            time.sleep(_POLL_SECONDS)

    def _start(self, say: Callable[[str], None]) -> subprocess.Popen[bytes] | None:
        program = programs.require(programs.REDIS, say)
        lock = try_lock(self._lock)
        if lock is None:
            return None
        data = self._workspace.state / "redis"
        options = {
            "port": 0,
            "unixsocket": self._workspace.redis_socket,
            "unixsocketperm": 600,
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory": os.environ.get(MEMORY_VARIABLE) or limits.REDIS_MEMORY_BYTES,
            "pidfile": self._pid_file,
            "maxmemory-policy": "noeviction",
            "hz": 2,
            "logfile": self.log_file,
        }
        try:
            self._pid_file.unlink(missing_ok=True)
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._workspace.logs.mkdir(mode=0o700, exist_ok=True)
            with self.log_file.open("ab") as log:
                return subprocess.Popen(
                    [program, *(word for name, value in options.items() for word in (f"--{name}", str(value)))],
                    cwd=data,
                    env={},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock],  # It holds the lock for as long as it lives.
                    start_new_session=True,
                    umask=0o077,
                )
        except OSError as error:
            raise Unavailable(f"Redis ({program}) cannot be started: {error}.") from error
        finally:
            os.close(lock)

    def _why_it_ended(self) -> str:
        lines = self.log_file.read_text(errors="replace").strip().splitlines()[-3:]
        return "\n".join([f"Redis stopped as it started. The end of {self.log_file} says:", *lines])

    def stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while self.is_running and time.monotonic() < deadline:
            self._ask(b"SHUTDOWN")
            self._end_if_out_of_reach()
            time.sleep(_POLL_SECONDS)


def note_outside_redis(workspace: Workspace) -> None:
    (workspace.state / _OUTSIDE_MARK).touch()


def choose_redis(workspace: Workspace) -> PrivateRedis | None:
    """None stands for the outside server. A forgotten variable must not make its log look lost."""
    if os.environ.get(URL_VARIABLE):
        return None
    if (mark := workspace.state / _OUTSIDE_MARK).exists():
        raise SettingsError(
            f"This workspace's log is in an outside Redis, and {URL_VARIABLE} is not set. Set it. "
            f"If you have moved that Redis's data to {workspace.state / 'redis'}, remove {mark}."
        )
    return PrivateRedis(workspace)
