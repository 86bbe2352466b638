"""Namespaces of the run's own. It sees the machine's files read-only, and its mounts and processes end with it."""

import contextlib
import ctypes
import errno
import os
import sys
from pathlib import Path

from clawmini.sandbox import programs

CHECKOUT = Path(__file__).parents[2]
MIB = 1 << 20
_INSIDE = "CHAOS_IS_INSIDE"
_REMOUNT, _BIND = 0x20, 0x1000
_libc = ctypes.CDLL(None, use_errno=True)


def enter(writable):
    """Start this command again inside, unless it is there already. `writable` are folders for its results."""
    if os.environ.get(_INSIDE):
        mount("proc", "/proc", "proc")  # Bubblewrap has masked parts of its own, and then no sandbox may make one.
        return
    needed = [Path(programs.require(program, print)) for program in (programs.BUBBLEWRAP, programs.REDIS)]
    command = [needed[0], "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--die-with-parent"]
    command += ["--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev"]
    command += ["--proc", "/proc", "--tmpfs", "/tmp"]
    for folder in (sys.base_prefix, *(program.parents[1] for program in needed)):
        command += ["--ro-bind", folder, folder] if Path(folder).is_relative_to("/tmp") else []
    for folder in (CHECKOUT, sys.prefix, *writable):  # The first two for Python's compiled files.
        command += ["--bind", folder, folder]
    command += [sys.executable, *sys.orig_argv[1:]]
    path = os.pathsep.join([*(str(program.parent) for program in needed), os.environ["PATH"], "/usr/sbin", "/sbin"])
    sys.stdout.flush()
    os.execve(needed[0], command, {"LANG": "C.UTF-8", "PATH": path, "HOME": "/tmp", _INSIDE: "1"})


def processor_seconds():
    """Of all processes inside, with those that they have collected."""
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            ticks += sum(map(int, stat.read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def system_call(name, *arguments):
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def mount(source, target, kind="", flags=0, options=""):
    system_call("mount", *map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode())


def bind(source, target):
    mount(source, target, flags=_BIND)


class Disk:
    """A tmpfs. It is made small just before it is filled, so that filling it costs little."""

    _BYTES = 512 * MIB

    def __init__(self, folder):
        self.folder = folder
        self._filler = folder / "filler"
        folder.mkdir(parents=True, exist_ok=True)
        mount("chaos", folder, "tmpfs", options=f"size={self._BYTES},mode=700")

    def shrink(self):
        room = os.statvfs(self.folder)
        self._resize((room.f_blocks - room.f_bfree) * room.f_frsize + 2 * MIB)

    def fill(self):
        with self._filler.open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 16))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        with contextlib.suppress(FileNotFoundError):
            self._filler.unlink()
        self._resize(self._BYTES)

    def _resize(self, size):
        mount("chaos", self.folder, "tmpfs", _REMOUNT, f"size={size}")
