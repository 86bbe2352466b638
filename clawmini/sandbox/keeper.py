"""A small process that runs commands for a worker, one at a time, and lets none of their descendants outlive them.

It is a subreaper, so a child that starts a new session or loses its parent is still its descendant. When the command
ends, when the worker says stop, or when the worker dies, the whole tree gets SIGTERM and then SIGKILL. It serves
many runs because starting an interpreter costs more than a turn. It is run as a script, on the standard library.

On its standard input, a socket, it reads frames: four bytes of length and a marshalled job, with the job's directory
and descriptors attached. An empty frame means stop. It answers each job with one line: `exit N` or `error ERRNO`.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_MOST_DESCRIPTORS = 8
_POLL_SECONDS = 0.02
_INT_BYTES = 4
_IGNORED_BY_PYTHON = (_signal.SIGPIPE, _signal.SIGXFSZ)


def living_processes() -> dict[int, int]:
    """The parent of each process that has not exited. Without /proc, this is empty."""
    parents = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as file:
                    fields = file.read().rpartition(b")")[2].split()
            except OSError:
                continue
            # A main thread that has exited shows as a zombie while its other threads go on.
            if fields and (fields[0] != b"Z" or int(fields[17]) > 1):
                parents[int(name)] = int(fields[1])
    return parents


def descendants(roots: set[int]) -> set[int]:
    parents = living_processes()
    found: set[int] = set()
    while roots := {pid for pid, parent in parents.items() if parent in roots} - found:
        found |= roots
    return found


def send_signal(pids: set[int], number: int) -> bool:
    """Return whether it reached any. One that has become another user's, through sudo, is out of reach."""
    reached = False
    for pid in pids:
        try:
            os.kill(pid, number)
            reached = True
        except OSError:
            continue
    return reached


def _spawn(argv: list[bytes], env: dict[bytes, bytes], streams: list[int]) -> int:
    """Start a command in a session of its own."""
    actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]
    try:
        return os.posix_spawn(argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=_IGNORED_BY_PYTHON)
    except NotImplementedError:  # A Python that was built for old systems too, such as conda's, lacks `setsid`.
        return _fork(argv, env, streams)


def _fork(argv: list[bytes], env: dict[bytes, bytes], streams: list[int]) -> int:
    reading, writing = os.pipe()
    with open(reading, "rb") as failure:
        try:
            if (child := os.fork()) == 0:
                try:
                    os.setsid()
                    for number in _IGNORED_BY_PYTHON:
                        _signal.signal(number, _signal.SIG_DFL)
                    for target, source in enumerate(streams):
                        os.dup2(source, target)
                    os.execve(argv[0], argv, env)
                except OSError as error:
                    os.write(writing, b"%d" % (error.errno or 0))
                finally:
                    os._exit(127)
        finally:
            os.close(writing)
        if errno := failure.read():  # The pipe closes as the command starts.
            os.waitpid(child, 0)
            raise OSError(int(errno), os.strerror(int(errno)))
    return child


class Keeper:
    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._socket = _socket.socket(fileno=os.dup(0))
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (_signal.SIGCHLD, _signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP):
            _signal.signal(number, lambda *_: None)  # The worker decides when to stop, or dies.
        self._child = 0
        self._status: int | None = None

    def serve(self) -> None:
        while frame := self._read_frame():
            job, descriptors = frame
            if job:
                self._socket.sendall(self._run(*marshal.loads(job), descriptors).encode() + b"\n")  # type: ignore

    def _read_frame(self) -> tuple[bytes, list[int]] | None:
        header, attached, _, _ = self._socket.recvmsg(_INT_BYTES, _socket.CMSG_SPACE(_MOST_DESCRIPTORS * _INT_BYTES))
        length = int.from_bytes(header, "big")
        job = b""
        while len(job) < length and (more := self._socket.recv(length - len(job))):
            job += more
        if not header or len(job) < length:
            return None
        return job, memoryview(attached[0][2]).cast("i").tolist() if attached else []

    def _run(self, argv: list[bytes], env: dict[bytes, bytes], is_sandbox: bool, descriptors: list[int]) -> str:
        self._status = None
        try:
            if self._wait([self._socket.fileno()], 0):  # The worker has died meanwhile, and its run may be closed.
                return f"exit {-_signal.SIGKILL}"
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            os.fchdir(descriptors[0])
            self._child = _spawn(argv, env, descriptors[1:])
        except OSError as error:
            return f"error {error.errno}"
        finally:
            os.chdir("/")
            for descriptor in descriptors:
                os.close(descriptor)
        while self._status is None and not self._wait([self._socket.fileno()], None):
            self._reap()
        self._end_tree(is_sandbox)
        return f"exit {-_signal.SIGKILL if self._status is None else os.waitstatus_to_exitcode(self._status)}"

    def _wait(self, others: list[int], seconds: float | None) -> bool:
        """Wait for a signal, or for one of `others`. Return whether one of those can be read."""
        ready = select.select([self._signals, *others], [], [], seconds)[0]
        if self._signals in ready:
            os.read(self._signals, 4096)
        return any(descriptor in ready for descriptor in others)

    def _reap(self) -> bool:
        """Collect the children that have exited. Return whether any is left."""
        try:
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == self._child:
                    self._status = reaped[1]
        except ChildProcessError:
            return False
        return True

    def _tree(self) -> set[int]:
        """Without /proc, the command's process group has to do."""
        return descendants({os.getpid()}) if sys.platform == "linux" else {-self._child}

    def _end_tree(self, is_sandbox: bool) -> None:
        spared = set()
        if is_sandbox and self._status is None:
            # Bubblewrap would take the rest down with it at once. Frozen, it leaves them their time to tidy up.
            spared = {self._child}
            send_signal(spared, _signal.SIGSTOP)
        elif is_sandbox and self._reap():
            self._wait([], _POLL_SECONDS)  # The namespace's first process is on its way out.
        if not self._reap() and sys.platform == "linux":
            return
        deadline = time.monotonic() + self._grace
        send_signal(self._tree() - spared, _signal.SIGTERM)
        while time.monotonic() < deadline and send_signal(self._tree() - spared, 0):
            self._wait([], _POLL_SECONDS)
            self._reap()
        while send_signal(self._tree(), _signal.SIGKILL):
            self._wait([], _POLL_SECONDS)
            self._reap()
        self._reap()


if __name__ == "__main__":
    if sys.platform == "linux":
        import ctypes

        if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
            sys.exit("the keeper cannot become a subreaper")
    try:
        Keeper(float(sys.argv[1])).serve()
    except ConnectionError:
        sys.exit()  # The worker is gone, and so is the tree.
