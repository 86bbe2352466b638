"""The shipped sandbox: the system's programs to read, the agent's directory and home to write, and nothing else."""

import functools
import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from clawmini.core.errors import Refused
from clawmini.sandbox import programs
from clawmini.sandbox.diagnosis import explain
from clawmini.sandbox.runner import Launch

_NOBODY = "65534"
_HOME = "/home/agent"
SHARED = "/run/clawmini"
SEARCH_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not all of /etc: it holds keys and passwords, which a server that runs as root could read.
_FROM_ETC = ("alternatives", "ld.so.cache", "passwd", "group", "localtime", "ssl/certs")
_ISOLATION = ("--unshare-user", "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")


class Mount(NamedTuple):
    """Without a `source`, an empty directory covers the target."""

    source: Path | None
    target: str
    writable: bool = False


class SandboxUnavailable(Refused):
    pass


def home_inside(*shown: Path) -> str:
    """Where the private home appears. The agent could swap a mount point inside it for a link, so none lies there."""
    clashes = any(f"{path}/".startswith(f"{_HOME}/") or _HOME.startswith(f"{path}/") for path in shown)
    return f"{SHARED}/home" if clashes else _HOME


def allowed_mounts(read: list[Path], write: list[Path], hidden: list[Path]) -> list[Mount]:
    """Mounts for paths that the settings allow, with whatever of `hidden` they would show covered up."""
    mounts = [Mount(Path(os.path.realpath(path)), str(path), path in write) for path in dict.fromkeys([*read, *write])]
    mounts.sort(key=lambda mount: len(mount.target))
    covers = {
        str(mount.target / secret.relative_to(mount.source)): None if secret.is_dir() else Path(os.devnull)
        for secret in hidden
        for mount in mounts
        if mount.source and secret.is_relative_to(mount.source) and secret.exists()
    }
    return [*mounts, *(Mount(source, target) for target, source in covers.items())]


@functools.cache
def python_inside() -> tuple[str, tuple[str, ...]]:
    """The Python that runs clawmini-lite in the sandbox, and what must be shown for that beyond the system."""
    own = os.path.realpath(sys.executable)
    for candidate in ("/usr/bin/python3", "/usr/local/bin/python3", own):
        library = Path(os.path.realpath(candidate)).parent.parent.glob("lib*/python3.*/json")
        if os.path.realpath(candidate).startswith("/usr/") and os.path.exists(candidate) and any(library):
            return candidate, ()
    shared_libraries = map(str, Path(sys.base_prefix, "lib").glob("libpython3*.so*"))
    return own, (own, os.path.realpath(sysconfig.get_path("stdlib")), *shared_libraries)


@functools.cache
def _system(private: tuple[Path, ...]) -> list[str]:
    options = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in SYSTEM:
        if os.path.islink(path):
            options += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            options += ["--ro-bind", path, path]
    for folder in private:  # A workspace or a home may lie among the system's files, as in /usr/src.
        if folder.is_dir() and any(folder.is_relative_to(shown) and str(folder) != shown for shown in SYSTEM):
            options += ["--tmpfs", str(folder)]
    for path in (*(f"/etc/{name}" for name in _FROM_ETC), *python_inside()[1]):
        if os.path.exists(path):
            options += ["--ro-bind", path, path]
    return options


def launch(
    program: str,
    argv: list[str],
    env: dict[str, str],
    mounts: list[Mount],
    directory: str,
    private: tuple[Path, ...],
    *,
    never_root: bool = False,
) -> Launch:
    """Bubblewrap itself gets no variables, and reads the agent's from a descriptor, to set them only inside.

    Root without capabilities cannot start a sandbox within this one, as Codex does to keep to reading.
    """
    options = [*_ISOLATION, *_system(private)]
    if never_root and os.getuid() == 0:
        options += ["--uid", _NOBODY, "--gid", _NOBODY]
    for mount in mounts:
        if mount.source is None:
            options += ["--tmpfs", mount.target, "--remount-ro", mount.target]
        else:
            options += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
    options += ["--remount-ro", "/", "--chdir", directory]
    for name, value in env.items():
        options += ["--setenv", name, value]
    hidden = b"".join(os.fsencode(option) + b"\0" for option in options)
    return Launch([program, "--args", "3", "--", *argv], {}, hidden, is_sandbox=True)


def check(say: Callable[[str], None]) -> str:
    """Start a real sandbox. Return the program, or raise with the fix."""
    if sys.platform != "linux":
        raise SandboxUnavailable("The bubblewrap sandbox needs Linux.")
    try:
        program = programs.require(programs.BUBBLEWRAP, say)
        command = [program, *_ISOLATION, *_system(()), "--", "/bin/sh", "-c", ":"]
        done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=False)
    except (Refused, OSError, subprocess.TimeoutExpired) as error:
        raise SandboxUnavailable(f"The sandbox cannot start: {error}") from None
    if done.returncode != 0:
        raise SandboxUnavailable(explain(done.stderr.decode(errors="replace")))
    return program
