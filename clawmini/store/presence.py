"""Which server processes are alive. Each holds a lock on a file of its own, which the system frees when it dies.

This needs no Redis, so `clawmini down` can use it too.
"""

import contextlib
import fcntl
import functools
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from clawmini.config.workspace import Workspace
from clawmini.store.locks import is_locked


@functools.cache
def _machine() -> tuple[str, str]:
    """What tells this running kernel from others, and this set of process ids from a container's."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")
    except OSError:
        return os.uname().nodename, ""


@dataclass(frozen=True)
class Process:
    id: str
    pid: int
    host: str
    roles: list[str]
    kernel: str
    namespace: str

    @property
    def is_on_this_kernel(self) -> bool:
        """Only then does a free lock prove that it is dead: locks may not cross a shared file system."""
        return self.kernel == _machine()[0]

    @property
    def can_be_signalled(self) -> bool:
        return (self.kernel, self.namespace) == _machine()


class Presence:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.run / "processes"

    @contextlib.contextmanager
    def join(self, roles: list[str]) -> Iterator[Process]:
        process = Process(os.urandom(6).hex(), os.getpid(), os.uname().nodename, roles, *_machine())
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished = self._folder / f".{process.id}"
        with unfinished.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps(asdict(process)))
            file.flush()
            unfinished.rename(self._folder / process.id)
            yield process

    def _known(self) -> list[Process]:
        processes = []
        for path in self._folder.glob("[!.]*"):
            with contextlib.suppress(OSError, ValueError, TypeError):
                processes.append(Process(**json.loads(path.read_bytes())))
        return processes

    def is_alive(self, process: Process) -> bool:
        return is_locked(self._folder / process.id)

    def alive(self) -> list[Process]:
        return [process for process in self._known() if self.is_alive(process)]

    def dead(self) -> list[Process]:
        """Those that are known to be dead: on this kernel, or on this host before it was last started."""
        here = os.uname().nodename
        return [p for p in self._known() if (p.is_on_this_kernel or p.host == here) and not self.is_alive(p)]

    def forget(self, process: Process) -> None:
        (self._folder / process.id).unlink(missing_ok=True)
