"""Try limits just below and far above, and name those that have no probe. Each process may use MEMORY."""

import asyncio
import inspect
import re
import resource
import signal
import sys
import traceback
from pathlib import Path
from unittest import mock

import structlog

from clawmini.core import limits
from tests.fuzz import (  # noqa: F401
    browser_probes,
    deadline_probes,
    jail,
    log_probes,
    parser_probes,
    process_probes,
    rule_probes,
    server_probes,
    source_probes,
    turn_probes,
    unprobed,
)
from tests.fuzz.limit_rig import PROBES, Rig, SteppedLoop
from tests.support.installation import Installation
from tests.support.redis_server import RedisServer

MEMORY = 1024 * limits.MIB
SECONDS = 300


def _out_of_time(*_):
    raise TimeoutError(f"It took over {SECONDS} s.")


def _through(probe, rig, amount):
    through = probe.run(rig, amount)
    if not inspect.iscoroutine(through):
        return through
    with asyncio.Runner(loop_factory=SteppedLoop) as runner:
        return runner.run(through)


def attempt(rig, name):
    """Whether the limit holds, and what was seen."""
    probe = PROBES[name]
    limit = probe.lowered or getattr(limits, name)
    below, above = limit - probe.margin, int(limit * probe.times)
    note = f", with the limit lowered to {limit:,}" if probe.lowered else ""
    with mock.patch.object(limits, name, limit):
        if probe.is_count:
            through = _through(probe, rig, above)
            return below <= through <= limit, f"{through:,} of {above:,}{note}"
        whole, through = _through(probe, rig, below), _through(probe, rig, above)
    is_stopped = not through if probe.is_floor else through <= limit + probe.slack < above
    return whole == below and is_stopped, f"{whole:,} of {below:,}, and {through:,} of {above:,}{note}"


def _peak(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def main(*chosen):
    jail.require()
    if unknown := set(chosen) - set(PROBES):
        return f"{min(unknown)} has no probe. Give a name from docs/limits.md that has one."
    unprobed.check(PROBES)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGALRM, _out_of_time)
    claw, failed = Installation(Path("/tmp/workspace")).init("none"), []
    claw.cold = True
    server_probes.furnish(claw)
    redis = RedisServer(Path("/tmp/redis"), appendonly="no").start()
    try:
        rig, [server] = Rig(claw.up(), redis), claw.server_pids()
        for name in chosen or PROBES:
            Path(f"/proc/{server}/clear_refs").write_text("5")
            signal.alarm(SECONDS)
            try:
                holds, seen = attempt(rig, name)
            except Exception as error:
                holds, seen = False, "".join(traceback.format_exception(error, limit=-2))[-600:]
            took = SECONDS - signal.alarm(0)
            failed += [] if holds else [name]
            print(
                f"{'ok' if holds else 'FAILED':6} {name}: {seen}. {took} s. The server's peak: {_peak(server)} MiB",
                flush=True,
            )
        claw.run("audit", "verify")
    finally:
        claw.close()
        redis.kill()
    print(*unprobed.account(PROBES), sep="\n")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
