"""Other machines, as far as namespaces go. Each has its own network, processes, name, boot id and run-time folder.

Its one cable leads to Redis. It shares the workspace, and the harness's ledger and clock.
"""

import os
import signal
import socket
import subprocess
import sys
import time

from clawmini.config.workspace import runtime_directory
from clawmini.store import presence
from tests.chaos import isolation
from tests.support.processes import kill

_NAMESPACES = {"net": 0x40000000, "uts": 0x04000000, "pid": 0x20000000, "mnt": 0x00020000}


class Machine:
    """`first` is the id of its first process, and `gateway` the address at our end of its cable."""

    def __init__(self, number):
        self.name = f"machine{number}"
        self.gateway, own = f"192.0.2.{4 * number + 1}", f"192.0.2.{4 * number + 2}"
        self._maker = subprocess.Popen([sys.executable, "-m", __name__, self.name], stdout=subprocess.PIPE)
        with self._maker.stdout as said:
            self.first = int(said.readline())
        self._ip(f"link add name {self.name} type veth peer name eth0 netns {self.first}")
        self._ip(f"address add {self.gateway}/30 dev {self.name}", f"link set {self.name} up")
        inside = ("nsenter", f"--net=/proc/{self.first}/ns/net")
        self._ip(f"address add {own}/30 dev eth0", "link set eth0 up", "link set lo up", prefix=inside)

    def _ip(self, *commands, prefix=()):
        subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def close(self):
        kill(self.first)
        self._maker.wait()


def move_to(first):
    """Go on in a child on the machine whose first process that is. This one stays behind, and ends as it does."""
    folder = os.getcwd()
    for descriptor in [os.open(f"/proc/{first}/ns/{name}", os.O_RDONLY) for name in _NAMESPACES]:
        isolation.system_call("setns", descriptor, 0)
        os.close(descriptor)
    os.chdir(folder)
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)
    # The kernel's boot id cannot be covered by a mount, since no sandbox may then have a /proc.
    presence._machine = lambda: (socket.gethostname(), os.readlink("/proc/self/ns/pid"))


def _boot(name):
    isolation.system_call("unshare", sum(_NAMESPACES.values()))
    if os.fork():
        os.wait()
        return
    known_outside_as = os.readlink("/proc/self")
    socket.sethostname(name)
    isolation.mount("proc", "/proc", "proc")
    isolation.Disk(runtime_directory())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So orphans are collected.
    print(known_outside_as, flush=True)
    while True:
        time.sleep(3600)


if __name__ == "__main__":
    _boot(sys.argv[1])
