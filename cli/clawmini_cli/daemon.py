"""Starting a server in the background, and stopping a workspace's servers."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.store.locks import is_locked, locked
from clawmini.store.presence import Presence
from clawmini_cli.client import Client
from clawmini_cli.output import warn

READY = "\0ready"
NO_SANDBOX_CODE = 3
RUNNING_ALREADY_CODE = 4
_POLL_SECONDS = 0.02
_START_SECONDS = 120  # A first start may have to install Redis.
_STOP_SECONDS = limits.SHUTDOWN_GRACE_SECONDS + 2 * limits.REDIS_CALL_SECONDS


class StartFailed(Refused):
    def __init__(self, code: int) -> None:
        super().__init__("clawmini did not start.")
        self.lacks_sandbox = code == NO_SANDBOX_CODE


class RunningAlready(Refused):
    def __init__(self) -> None:
        super().__init__(
            "clawmini is running already. Stop it with `clawmini down`, or add a role with `serve --only`."
        )


def serve_lock(workspace: Workspace) -> Path:
    """A server that has every role holds it, from before its socket answers until after."""
    return workspace.run / "serve.lock"


def detach(workspace: Workspace, options: list[str]) -> int:
    """Start `clawmini serve`, pass on what it says until it is ready, and return its process id."""
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "clawmini_cli", "serve", "--detached", *options],
        cwd=workspace.root,
        env={**os.environ, WORKSPACE_VARIABLE: str(workspace.root)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    )
    assert server.stderr is not None
    with server.stderr:
        for line in server.stderr:
            if line.rstrip("\n") == READY:
                return server.pid
            warn(line.rstrip("\n"))
    code = server.wait()
    raise RunningAlready if code == RUNNING_ALREADY_CODE else StartFailed(code)


def start(client: Client) -> bool:
    """Have a server answer on the socket. Return whether this call started it."""
    workspace = client.workspace
    with locked(workspace.run / "start.lock"):
        deadline = time.monotonic() + _START_SECONDS
        while not client.is_running():
            if not is_locked(serve_lock(workspace)):
                with contextlib.suppress(RunningAlready):  # A `clawmini serve` has got there first.
                    detach(workspace, [])
                    return True
            if time.monotonic() > deadline:
                raise Refused("clawmini is running, but does not answer. See `clawmini logs`, or run `clawmini down`.")
            time.sleep(_POLL_SECONDS)  # One is on its way up or down.
        return False


def start_on_demand(client: Client) -> None:
    warn("Starting clawmini…")
    start(client)


def stop(workspace: Workspace) -> bool:
    """Stop every server of the workspace that this machine runs, and its Redis. Return whether there was any."""
    from clawmini.sandbox.runner import kill_marked
    from clawmini.store.private_redis import PrivateRedis

    presence, redis = Presence(workspace), PrivateRedis(workspace)
    alive = presence.alive()
    ours = [process for process in alive if process.can_be_signalled]
    if alive and not ours:
        raise Refused("clawmini runs in a container or on another machine. Stop it there: `docker compose down`.")
    was_running = bool(ours) or redis.is_running
    for number, seconds in ((signal.SIGTERM, _STOP_SECONDS), (signal.SIGKILL, limits.KILL_GRACE_SECONDS)):
        for process in filter(presence.is_alive, ours):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, number)
        began, has_told = time.monotonic(), False
        while any(map(presence.is_alive, ours)) and time.monotonic() - began < seconds:
            if time.monotonic() - began > 1 and not has_told:
                warn(f"Giving running work up to {limits.SHUTDOWN_GRACE_SECONDS} s to finish…")
                has_told = True
            time.sleep(_POLL_SECONDS)
    for process in presence.dead():
        kill_marked(f"{process.id}/")
    if not presence.alive():
        redis.stop()
    deadline = time.monotonic() + limits.KILL_GRACE_SECONDS
    while ours and is_locked(serve_lock(workspace)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)  # So that a `serve` straight after this is not refused.
    return was_running
