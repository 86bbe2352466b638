"""Whether the sandbox starts, and what limits hold in it."""

import os
import sys
from collections.abc import Iterator, Sequence

from clawmini.config.agents import Agent
from clawmini.core.errors import Refused
from clawmini.sandbox import diagnosis, programs, resources, seatbelt
from clawmini.sandbox.confinement import Confinement
from clawmini.service.monitoring.doctor.findings import Finding, cause_and_fix, fault, ok, warning
from clawmini.service.monitoring.doctor.storage import not_installed


def bubblewrap(confinement: Confinement) -> Finding:
    if sys.platform == "linux" and programs.find(programs.BUBBLEWRAP) is None:
        return not_installed("sandbox.start", programs.BUBBLEWRAP)
    try:
        confinement.check(lambda _: None)
    except Refused as refusal:
        cause, _, fix = str(refusal).partition("\n")
        otherwise = "Install a working bubblewrap, or choose another environment with `clawmini environments enable`."
        return fault(f"sandbox.{diagnosis.kind_of(cause) or 'start'}", cause, fix or otherwise)
    return ok("sandbox.start", "A bubblewrap sandbox started.")


def macos() -> Finding:
    try:
        seatbelt.check()
    except Refused as refusal:
        return fault("sandbox.macos", *cause_and_fix(refusal, ""))
    return warning("sandbox.macos", "The macOS sandbox has never been tried on a Mac.", "Prefer Linux and bubblewrap.")


def unconfined(agent: Agent) -> Finding:
    message = "It runs with no sandbox, has all of your rights, and can approve its own requests."
    return warning("sandbox.unconfined", message, "Run `clawmini environments enable bubblewrap`.", agent.id)


def limits_of(agents: Sequence[Agent], controllers: Sequence[str]) -> Iterator[Finding]:
    """Agents with the same limits share a finding."""
    kept = resources.means(controllers, os.uname().release, os.getuid())
    by_limit: dict[tuple[int, int], list[str]] = {}
    for agent in agents:
        if agent.environment.kind == "bubblewrap":
            by_limit.setdefault((agent.access.max_memory_mib, agent.access.max_processes), []).append(agent.id)
    for (memory, processes), names in by_limit.items():
        who = ", ".join(names)
        scope = "for a whole turn, by a cgroup" if kept.memory == "cgroup" else "for each process, by an rlimit"
        yield ok("limits.memory", f"{memory:,} MiB {scope}: {who}.")
        if kept.processes:
            way = "a cgroup" if kept.processes == "cgroup" else "an rlimit"
            yield ok("limits.processes", f"{processes:,} processes and threads for a turn, by {way}: {who}.")
        else:
            yield warning(
                "limits.processes",
                f"The number of processes is not limited: {who}.",
                "Run clawmini as an ordinary user on Linux 5.14 or later, or by `clawmini service install`.",
            )
    if others := [agent.id for agent in agents if agent.environment.kind != "bubblewrap"]:
        message = f"Memory and processes are not limited: {', '.join(others)}."
        yield warning("limits.none", message, "Only the environment bubblewrap sets limits.")
