"""The outside programs that clawmini needs: from PATH, or else conda-forge's build, installed without root."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from clawmini.core.errors import Refused


class Program(NamedTuple):
    names: tuple[str, ...]
    package: str
    versions: str


REDIS = Program(("redis-server", "valkey-server"), "redis-server", ">=7.2,<9")
BUBBLEWRAP = Program(("bwrap",), "bubblewrap", ">=0.10")


def _prefix(program: Program) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clawmini" / program.package


def find(program: Program) -> str | None:
    search_path = os.pathsep.join(folder for folder in os.get_exec_path() if folder.startswith("/"))
    on_path = next(filter(None, (shutil.which(name, path=search_path) for name in program.names)), None)
    if on_path is None and (_prefix(program) / "complete").exists():
        return str(_prefix(program) / "bin" / program.names[0])
    return on_path


def require(program: Program, say: Callable[[str], None]) -> str:
    if found := find(program):
        return found
    prefix = _prefix(program)
    by_hand = f"Install {program.package} with your system's package manager, and try again."
    say(f"{program.names[0]} is not on PATH. Installing conda-forge's build into {prefix}…")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if find(program) is None:
                # A process of its own, so that the server does not keep the installer in its memory.
                command = [sys.executable, "-P", "-m", __name__, f"{program.package} {program.versions}", str(prefix)]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
                (prefix / "complete").touch()
    except subprocess.CalledProcessError as error:
        cause = (error.stderr.strip().splitlines() or ["no reason was given"])[-1]
        raise Refused(f"{program.package} could not be installed ({cause}). {by_hand}") from None
    except OSError as error:
        raise Refused(f"{program.package} could not be installed ({error}). {by_hand}") from None
    return str(prefix / "bin" / program.names[0])


async def _install(specification: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [specification], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    import asyncio

    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # The installer's threads can crash an orderly exit.
