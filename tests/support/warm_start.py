"""Starting servers without paying for their imports each time, which is most of what a start costs.

A parent process imports what a server imports, and forks. Each child is a process of its own that runs the real
`clawmini serve`. There is one parent for each set of variables, so a child has those that it would have had anyway.
"""

import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading

from clawmini.config.workspace import WORKSPACE_VARIABLE

_MODULES = (
    "clawmini_cli.main",
    "clawmini_cli.commands.server",
    "clawmini_workers.server",
    "clawmini_workers.dispatcher",
    "clawmini_workers.reaper",
    "clawmini.api.user",
    "clawmini.api.agent",
    "clawmini.service.turns",
    "clawmini.service.actions",
)
_PARENTS_KEPT = 3

_parents = {}
_lock = threading.Lock()


def serve(root, env, options):
    """As `clawmini_cli.daemon.detach` does it: return the server's process id once it is ready."""
    from clawmini_cli.daemon import READY

    reading, writing = os.pipe()
    with open(reading, errors="replace") as said:
        with _lock, open(writing, "w"):
            _, line = _parent_with(env)
            socket.send_fds(line, [json.dumps([str(root), *options]).encode()], [writing])
            pid = int(line.recv(32))
        before = []
        for row in said:
            if row == f"{READY}\n":
                assert "Traceback" not in "".join(before), "".join(before)
                return pid
            before.append(row)
    raise AssertionError(f"The server did not start:\n{''.join(before)}")


def close(kept=0):
    """End the parents that have gone unused for longest. Their children go on."""
    while len(_parents) > kept:
        process, line = _parents.pop(next(iter(_parents)))
        line.close()
        process.wait()


def _parent_with(env):
    key = frozenset(env.items())
    _parents[key] = _parents.pop(key, None) or _new_parent(env)
    close(_PARENTS_KEPT)
    return _parents[key]


def _new_parent(env):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command = [sys.executable, "-P", __file__, *_MODULES]
        return subprocess.Popen(command, cwd="/", env=env, stdin=theirs, stdout=subprocess.DEVNULL), ours


def _fork_on_demand():
    """Returns only in a child, with its workspace, its options and the descriptor for what it says."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as line:
        while True:
            message, descriptors, _, _ = socket.recv_fds(line, 65536, 1)
            if not message:
                os._exit(0)
            if (pid := os.fork()) == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return json.loads(message), descriptors[0]
            os.close(descriptors[0])
            line.send(b"%d" % pid)


def _main():
    importlib.import_module("clawmini_workers.lean").import_libraries()
    command, *_ = [importlib.import_module(name) for name in sys.argv[1:]]
    gc.freeze()
    (root, *options), stderr = _fork_on_demand()
    os.setsid()
    for descriptor, place in ((os.open(os.devnull, os.O_RDONLY), 0), (stderr, 2)):
        os.dup2(descriptor, place)
        os.close(descriptor)
    os.chdir(root)
    os.environ[WORKSPACE_VARIABLE] = root
    sys.argv[1:] = ["serve", "--detached", *options]
    command.main()


if __name__ == "__main__":
    _main()
