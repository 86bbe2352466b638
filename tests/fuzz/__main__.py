"""Fuzz the parsers and the user API, and try the limits. docs/fuzzing.md explains it."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz import targets
from tests.fuzz.jail import KEPT, jailed

CHECKS = [*targets.NAMES, "api", "limits"]


def passes(name, options):
    if name in ("api", "limits"):
        arguments = (options.examples, options.seed) if name == "api" else options.limit
        return subprocess.run(jailed("-m", f"tests.fuzz.{name}", *arguments)).returncode == 0
    command = jailed("-m", "tests.fuzz.engine", name, options.seconds, options.seed, KEPT)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    print(done.stdout or f"{name} ended early:\n{done.stderr[-3000:]}", end="", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser("scripts/fuzz", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"from {', '.join(CHECKS)}; all by default")
    parser.add_argument("--seconds", type=float, default=30, help="processor time for each parser")
    parser.add_argument("--examples", type=int, default=25, help="generated requests for each route of the API")
    parser.add_argument("--limit", action="append", default=[], metavar="NAME", help="try only this; repeatable")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one finding again, with its traceback")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {min(unknown)!r}. Choose from: {', '.join(CHECKS)}.")
    if options.replay:
        with tempfile.TemporaryDirectory() as folder:
            targets.load(options.replay.name.partition("-")[0]).prepare(Path(folder))(options.replay.read_bytes())
        return print("It passes.")
    failed = [name for name in options.checks or CHECKS if not passes(name, options)]
    return f"Findings in: {', '.join(failed)}." if failed else None


sys.exit(main())
