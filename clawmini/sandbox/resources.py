"""Limits on an agent's memory and number of processes, where the system offers them."""

import functools
import os
import re
import resource
import sys
from collections.abc import Sequence
from typing import Literal, NamedTuple

from clawmini.config.access import Access
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox import cgroups

_COUNTS_BY_NAMESPACE = (5, 14)

Way = Literal["cgroup", "rlimit"] | None


class Means(NamedTuple):
    memory: Way
    processes: Way


def means(controllers: Sequence[str], kernel: str, uid: int) -> Means:
    """How each limit is kept on Linux, given the controllers that are delegated.

    The process rlimit never binds root. On older kernels it counts all of the user's processes, in the sandbox or not.
    """
    can_count = uid != 0 and tuple(map(int, re.findall(r"\d+", kernel)[:2])) >= _COUNTS_BY_NAMESPACE
    return Means(
        memory="cgroup" if "memory" in controllers else "rlimit",
        processes="cgroup" if "pids" in controllers else "rlimit" if can_count else None,
    )


@functools.cache
def _delegation() -> cgroups.Delegation | None:
    found = cgroups.delegated(os.environ, os.getpid())
    if found:
        try:
            found.take_over()
        except OSError as error:
            raise _unusable(error) from None
    return found


def _unusable(error: OSError) -> Refused:
    return Refused(
        f"The agent's limits cannot be set ({error}). Give the service Delegate=memory pids, "
        f"or remove {cgroups.VARIABLE} from its variables."
    )


def _at_most(kind: int, wanted: int) -> int:
    """A lower limit of the server's own stays."""
    own = resource.getrlimit(kind)[0]
    return wanted if own == resource.RLIM_INFINITY else min(wanted, own)


def inside(access: Access, argv: list[str]) -> list[str]:
    """`argv` is a shell, -c and a text. That shell sets the limits itself, since one more program would cost 1 ms."""
    if sys.platform != "linux":  # macOS ignores the memory rlimit, and counts all of the user's processes.
        return argv
    delegation = _delegation()
    kept = means(delegation.controllers if delegation else (), os.uname().release, os.getuid())
    settings = ""
    if kept.memory == "rlimit":
        # Writable memory, and not address space, of which Node and Bun reserve many gigabytes that they never use.
        settings += f"ulimit -d {_at_most(resource.RLIMIT_DATA, access.max_memory_mib * limits.MIB) // limits.KIB}; "
    if kept.processes == "rlimit":
        count = _at_most(resource.RLIMIT_NPROC, access.max_processes)
        settings += f"ulimit -u {count} 2>/dev/null || ulimit -p {count}; "  # The second is dash's name for it.
    return [*argv[:-1], settings + argv[-1]]


def outside(access: Access, argv: list[str]) -> list[str]:
    """The sandbox joins its cgroup before it starts, or does not start."""
    delegation = _delegation()
    if delegation is None:
        return argv
    try:
        return ["/bin/sh", "-c", 'echo $$ > "$0" && exec "$@"', str(delegation.new_group(access)), *argv]
    except OSError as error:
        raise _unusable(error) from None
