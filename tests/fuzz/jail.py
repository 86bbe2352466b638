"""Where fuzzing runs. Generated input names commands, paths and addresses, so it must have none within reach."""

import os
import socket
import sys
from pathlib import Path

from clawmini.sandbox import programs

ROOT = Path(__file__).parents[2]
KEPT = ROOT / ".fuzz"


def require():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.access(ROOT, os.W_OK):
        sys.exit("This sends generated commands and addresses. Start it with scripts/fuzz, which confines it.")


def jailed(*arguments):
    """Python with no network but its own loopback, no sight of other processes, and only /tmp and KEPT to write."""
    bubblewrap, redis = (Path(programs.require(it, print)) for it in (programs.BUBBLEWRAP, programs.REDIS))
    system = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix)
    shown = [*system, *(program.resolve().parents[1] for program in (bubblewrap, redis)), ROOT]
    variables = {
        "PATH": f"{sys.prefix}/bin:{bubblewrap.parent}:{redis.parent}:/usr/bin:/bin",
        "HOME": "/tmp/home",
        "LANG": "C.UTF-8",
    }
    KEPT.mkdir(exist_ok=True)
    return [
        *(bubblewrap, "--unshare-all", "--die-with-parent", "--new-session", "--clearenv", "--cap-drop", "ALL"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/tmp/home"),
        *(word for path in shown for word in ("--ro-bind-try", path, path)),
        *("--bind", KEPT, KEPT, "--chdir", ROOT),
        *(word for variable in variables.items() for word in ("--setenv", *variable)),
        *(sys.executable, *map(str, arguments)),
    ]
