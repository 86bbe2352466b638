"""Limits that a process of its own meets: the hook's patience, and the number of an agent's processes."""

import contextlib
import os
import socket
import subprocess
import sys

from clawmini.config.access import Access
from clawmini.core import limits
from clawmini.sandbox import resources
from tests.fuzz.limit_rig import probe

_HOOK = "from clawmini_cli import lite; lite._HOOK_PATIENCE_SECONDS = {}; lite.main()"
# It gives up just past the limit, so that a limit which does not hold cannot harm the machine.
_SPAWN = """
import contextlib, os, sys
tries, most, children = int(sys.argv[1]), int(sys.argv[2]), []
for _ in range(tries):
    with contextlib.suppress(BlockingIOError):
        if len(children) <= most:
            children.append(os.posix_spawnp("sleep", ["sleep", "120"], {}))
for child in children:
    os.kill(child, 9)
    os.waitpid(child, 0)
print(len(children))
"""


@probe("HOOK_SECONDS", lowered=8, margin=6, slack=0, times=100)
def hook(rig, seconds):
    """Its server is the probe's, and says yes after that long."""
    path = rig.folder() / "socket"
    command = [sys.executable, "-c", _HOOK.format(limits.HOOK_SECONDS), "hook", "claude"]
    env = {"CLAW_API_URL": f"unix://{path}", "CLAW_API_TOKEN": "token"}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        with listener.accept()[0] as connection:
            connection.recv(4096)
            with contextlib.suppress(subprocess.TimeoutExpired):
                assert (process.wait(seconds), b"took too long" in process.stderr.read()) == (2, True)
                return 0
            connection.sendall(b'HTTP/1.0 200 OK\r\n\r\n{"allowed": true}')
    return seconds * (process.wait() == 0)


def processes(rig, tries):
    """The rlimit also counts the threads of the probes and their server, which share its namespace."""
    command = f'exec "{sys.executable}" -IS - {tries} {limits.AGENT_PROCESSES}'
    argv = resources.inside(Access(), ["/bin/sh", "-c", command])
    return int(subprocess.run(argv, input=_SPAWN, capture_output=True, text=True, check=True).stdout)


if resources.means((), os.uname().release, os.getuid()).processes:  # No rlimit binds root.
    probe("AGENT_PROCESSES", margin=64, is_count=True)(processes)
