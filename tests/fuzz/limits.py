"""Try limits just below and far above, and name those that have no probe. Each process may use MEMORY."""

import re
import resource
import signal
import sys
import traceback
from pathlib import Path

from clawmini.core import limits
from tests.fuzz import jail, parser_probes, server_probes  # noqa: F401
from tests.fuzz.limit_rig import PROBES, Rig
from tests.support.installation import Installation

MEMORY = 1024 * limits.MIB
SECONDS = 300


def _out_of_time(*_):
    raise TimeoutError(f"It took over {SECONDS} s.")


def attempt(rig, name):
    """Whether the limit holds, and what was seen."""
    limit, probe = getattr(limits, name), PROBES[name]
    below, above = limit - probe.margin, limit * probe.times
    if probe.is_count:
        through = probe.run(rig, above)
        return below <= through <= limit, f"{through:,} of {above:,}"
    whole, through = probe.run(rig, below), probe.run(rig, above)
    return whole == below and through <= limit + probe.margin, f"{whole:,} of {below:,}, and {through:,} of {above:,}"


def _peak(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def main(*chosen):
    jail.require()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGALRM, _out_of_time)
    claw, failed = Installation(Path("/tmp/workspace")).init("none"), []
    claw.cold = True
    server_probes.furnish(claw)
    try:
        rig, [server] = Rig(claw.up()), claw.server_pids()
        for name in chosen or PROBES:
            Path(f"/proc/{server}/clear_refs").write_text("5")
            signal.alarm(SECONDS)
            try:
                holds, seen = attempt(rig, name)
            except Exception as error:
                holds, seen = False, "".join(traceback.format_exception(error, limit=-2))[-600:]
            signal.alarm(0)
            failed += [] if holds else [name]
            print(f"{'ok' if holds else 'FAILED':6} {name}: {seen}. The server's peak: {_peak(server)} MiB", flush=True)
        claw.run("audit", "verify")
    finally:
        claw.close()
    names = [name for name in vars(limits) if name.isupper() and name not in ("KIB", "MIB")]
    print(f"{len(PROBES)} of {len(names)} limits have a probe. Not tried:", *(it for it in names if it not in PROBES))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
