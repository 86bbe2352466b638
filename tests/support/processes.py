"""Waiting for things, and finding the processes that a test's own workspace has started."""

import contextlib
import os
import signal
import time


def eventually(probe, seconds=30):
    """The first true value that `probe` gives. The time limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if found := probe():
            return found
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        # A probe that runs a command would otherwise take the processor from what it is waiting for.
        time.sleep(min(0.5, max(0.03, 2 * (time.monotonic() - began))))


def _stat(pid):
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return None


def is_alive(pid):
    """A process shows as a zombie once its first thread has gone. It holds its locks and ports until the last has."""
    fields = _stat(pid)
    return fields is not None and (fields[0] != b"Z" or int(fields[17]) > 1)


def until_blocked(pid):
    """Python does not act on a signal that comes just before a read, until that read has ended."""
    eventually(lambda: _stat(pid)[0] == b"S")


def tree(pid):
    """A process and all that descend from it."""
    parents = {int(name): fields[1] for name in os.listdir("/proc") if name.isdigit() and (fields := _stat(name))}
    found = [pid]
    for ancestor in found:
        found += [child for child, parent in parents.items() if int(parent) == ancestor]
    return found


def kill(*pids):
    """kill -9, all at the same instant: each is frozen first, so none can tidy up after another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    eventually(lambda: not any(map(is_alive, pids)))
