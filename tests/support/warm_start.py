"""Running commands and servers without paying for their imports each time, which is most of what they cost.

A parent process imports the product, and forks. Each child is a process of its own, with its own variables,
directory, standard streams and exit code, and runs the real `main`. A server that it starts is forked in the same way.
"""

import atexit
import contextlib
import ctypes
import fcntl
import gc
import importlib
import json
import multiprocessing.connection
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import types
from pathlib import Path

_PACKAGES = ("clawmini", "clawmini_workers", "clawmini_cli")
# Programs of their own, and what few tests need and is slow to import.
_LEFT_OUT = ("__main__", "lite", "discord", "keeper", "minting", "sandbox.relay")
# Python and the libraries read these as they load, so a process that has others must start cold.
_READ_AT_START = ("LANG", "LC_", "PYTHON", "TZ", "LD_", "SSL_", "OPENSSL_", "MALLOC_")
_PARENTS_VARIABLES = {"LANG": "C.UTF-8"}
_ROOM_FOR_VARIABLES = 1 << 16
_AS_MODULE = ["-P", "-m", "clawmini_cli"]

_parent = _line = None
_lock = threading.Lock()


def can_fork(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)} == _PARENTS_VARIABLES


def start(command, *, env, **options):
    """As `subprocess.Popen`, for `clawmini ...`, `python -P -m clawmini_cli ...` and `python -c CODE ...`.

    A forked process in a new session, whose input is a terminal, is controlled by that terminal.
    """
    return (_Forked if can_fork(env) else subprocess.Popen)(command, env=env, **options)


def close():
    """End the parent. Its children go on."""
    if _parent:
        _parent.kill()
        _parent.wait()
        _line.close()


def warm_up(*modules):
    """Start the parent now, and have it import these too."""
    _line_to_parent(modules)


def _line_to_parent(modules=()):
    global _parent, _line
    with _lock:
        if _line is None:
            _line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            env = {**_PARENTS_VARIABLES, "ROOM": " " * _ROOM_FOR_VARIABLES}
            with theirs:
                _parent = subprocess.Popen([sys.executable, "-P", __file__, *modules], cwd="/", env=env, stdin=theirs)
    return _line


class _Forked(subprocess.Popen):
    """The parent answers with the child's process id, and later with its exit code."""

    def __init__(self, command, *, cwd, env, start_new_session=False, **options):
        self._order = {
            "command": list(map(str, command)),
            "cwd": os.path.abspath(cwd),
            "env": {name: os.fspath(value) for name, value in env.items()},
            "umask": int(Path("/proc/self/status").read_text().partition("Umask:")[2].split()[0], 8),
            "is_apart": start_new_session,
        }
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        pipes = arguments[10:16]
        streams = [own if given == -1 else given for own, given in enumerate((pipes[0], pipes[3], pipes[5]))]
        line = _line_to_parent()
        self._answers, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            socket.send_fds(line, [json.dumps(self._order).encode()], [theirs.fileno(), line.fileno(), *streams])
        self._close_pipe_fds(*pipes)
        self.pid = int(self._answers.recv(32))

    def wait(self, timeout=None):
        if self.returncode is None:
            if not multiprocessing.connection.wait([self._answers], timeout):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._answers:
                self.returncode = int(self._answers.recv(32))
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode


def _import_the_product():
    importlib.import_module("clawmini_workers.lean").import_libraries()

    def import_all(name):
        for found in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", ()), f"{name}."):
            if not found.name.endswith(_LEFT_OUT):
                import_all(found.name)

    for package in _PACKAGES:
        import_all(package)
    for module in sys.argv[1:]:
        importlib.import_module(module)
    sys.modules["clawmini_cli.daemon"].subprocess = types.SimpleNamespace(**{**vars(subprocess), "Popen": start})


def _compile_routes():
    """`re` remembers their patterns, so that no server has to compile them."""
    from aiohttp import web

    from clawmini.api import user

    user.mount(web.Application())


def _compile_bundles_once():
    """Every workspace's first turn has the same two modules compiled, which costs more than starting its server."""
    from clawmini.config.workspace import Workspace
    from clawmini.sandbox import bundles
    from clawmini.service.running import lite

    def sources(folder):
        return frozenset((path.name, path.read_bytes()) for path in folder.glob("*.py"))

    compiled = {}
    relay = {"clawmini_relay.py": Path(bundles.__file__).with_name("egress").joinpath("relay.py").read_bytes()}
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        workspace.folder.mkdir()
        for folder in (lite.tools_folder(workspace), bundles.build(workspace, "network", relay)):
            times = {path.name: path.stat().st_mtime_ns for path in folder.glob("*.py")}
            compiled[sources(folder)] = times, {path.name: path.read_bytes() for path in folder.glob("__pycache__/*")}

    def run(command, *, cwd, **options):
        if not (known := compiled.get(sources(cwd))):
            return subprocess.run(command, cwd=cwd, **options)
        (cwd / "__pycache__").mkdir()
        for name, time in known[0].items():
            os.utime(cwd / name, ns=(time, time))  # A compiled file holds the time of its source.
        for name, content in known[1].items():
            (cwd / "__pycache__" / name).write_bytes(content)
        return subprocess.CompletedProcess(command, 0)

    bundles.subprocess = types.SimpleNamespace(run=run)


def _fork_on_demand():
    """Returns only in a child, with its order and the descriptors that came with it."""
    waiting = {}

    def report_exits():
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with waiting.pop(ended[0]) as answers, contextlib.suppress(OSError):
                    answers.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, lambda *_: None)
    woken, waking = socket.socketpair()
    waking.setblocking(False)
    signal.set_wakeup_fd(waking.fileno())
    with woken, waking, socket.socket(fileno=os.dup(0)) as line:
        while True:
            if woken in select.select([woken, line], [], [])[0]:
                woken.recv(4096)
                report_exits()
                continue
            message, descriptors, _, _ = socket.recv_fds(line, 1 << 20, 5)
            if not message:
                os._exit(0)
            answers = socket.socket(fileno=descriptors.pop(0))
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for other in (answers, *waiting.values()):
                    other.close()
                return json.loads(message), descriptors
            for descriptor in descriptors:
                os.close(descriptor)
            waiting[pid] = answers
            with contextlib.suppress(OSError):
                answers.send(b"%d" % pid)


def _take_variables(env):
    """Also where /proc/PID/environ shows them, since `doctor` and the tests for leaks look there."""
    os.environ.clear()
    os.environ.update(env)
    begin, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[47:49])
    block = b"".join(b"%s=%s\0" % pair for pair in os.environb.items())
    assert len(block) <= end - begin
    ctypes.memmove(begin, block.ljust(end - begin, b"\0"), end - begin)


def _take_streams(descriptors):
    for place, descriptor in enumerate(descriptors):
        os.dup2(descriptor, place)
        os.close(descriptor)
    for place, name in enumerate(("stdin", "stdout", "stderr")):
        buffering = 1 if name == "stderr" or os.isatty(place) else -1
        errors = getattr(sys, name).errors
        stream = open(place, "w" if place else "r", buffering, errors=errors, newline="\n", closefd=False)  # noqa: SIM115
        stream.buffer.raw.name = f"<{name}>"
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _main():
    global _line
    gc.disable()
    _import_the_product()
    _compile_routes()
    _compile_bundles_once()
    gc.freeze()
    gc.enable()
    order, (line, *streams) = _fork_on_demand()
    _line = socket.socket(fileno=line)
    _line.set_inheritable(False)
    if order["is_apart"]:
        os.setsid()
    os.chdir(order["cwd"])
    os.umask(order["umask"])
    _take_variables(order["env"])
    _take_streams(streams)
    if order["is_apart"] and os.isatty(0):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A suite in the background ignores Ctrl-C.
    program, *words = order["command"]
    if words[:1] == ["-c"] and program == sys.executable:
        _line.close()
        sys.argv[:] = ["-c", *words[2:]]
        exec(words[1], {"__name__": "__main__"})
        return
    sys.argv[:] = [program, *(words[3:] if words[:3] == _AS_MODULE else words)]
    if "--detached" in words:
        _line.close()
    sys.modules["clawmini_cli.main"].main()


def _exit(code):
    """All that Python does at its exit but to take the modules apart, which would cost more than most commands."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    try:
        _main()
    except SystemExit as end:
        if isinstance(end.code, int):
            _exit(end.code)
        raise
