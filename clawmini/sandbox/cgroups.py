"""A cgroup for each sandbox, beneath one that has been delegated to the server. Only version 2 is used."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from clawmini.config.access import Access
from clawmini.core import limits

# A terminal's cgroup is often writable too, without being ours to rearrange. So the supervisor has to say so.
VARIABLE, DELEGATED = "CLAWMINI_CGROUP", "delegated"
CONTROLLERS = ("memory", "pids")

_SERVER = "clawmini-server"
_JOINING_SECONDS = 60
_MOVING_ROUNDS = 5


class Delegation:
    def __init__(self, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder = folder
        self._clock = clock
        self._groups: dict[Path, float] = {}
        offered = (folder / "cgroup.controllers").read_text().split()
        self.controllers = [name for name in CONTROLLERS if name in offered]

    def take_over(self) -> None:
        """A cgroup cannot both hold processes and limit its children, so ours move into a child first."""
        server = self._folder / _SERVER
        server.mkdir(exist_ok=True)
        for rounds_left in reversed(range(_MOVING_ROUNDS)):
            for pid in (self._folder / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    (server / "cgroup.procs").write_text(pid)
            try:
                (self._folder / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in self.controllers))
                return
            except OSError:  # One of them has started another meanwhile.
                if not rounds_left:
                    raise

    def new_group(self, access: Access) -> Path:
        """The file that a process writes to, to come under the agent's limits."""
        self._remove_finished()
        group = self._folder / f"agent-{os.urandom(6).hex()}"
        group.mkdir()
        self._groups[group] = self._clock()
        if "memory" in self.controllers:
            (group / "memory.max").write_text(str(access.max_memory_mib * limits.MIB))
            with contextlib.suppress(OSError):  # The kernel may not count swap.
                (group / "memory.swap.max").write_text("0")
        if "pids" in self.controllers:
            (group / "pids.max").write_text(str(access.max_processes))
        return group / "cgroup.procs"

    def _remove_finished(self) -> None:
        """The kernel refuses to remove a group that has a process. A young one may be empty only so far."""
        for group, made in list(self._groups.items()):
            if self._clock() - made > _JOINING_SECONDS:
                with contextlib.suppress(OSError):
                    group.rmdir()
                if not group.exists():
                    del self._groups[group]


def delegated(variables: Mapping[str, str], pid: int, root: Path = Path("/")) -> Delegation | None:
    """What has been delegated to a process with these variables, if it can limit anything. This changes nothing."""
    if variables.get(VARIABLE) != DELEGATED:
        return None
    try:
        lines = (root / f"proc/{pid}/cgroup").read_text().splitlines()
        own = next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), "")
        folder = root / "sys/fs/cgroup" / own
        folder = folder.parent if folder.name == _SERVER else folder
        found = Delegation(folder)
    except OSError:
        return None
    return found if own and found.controllers and os.access(folder / "cgroup.subtree_control", os.W_OK) else None
