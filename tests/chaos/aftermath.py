"""The checks that need a quiet system: its health, its views, its seals, and what is left of its processes."""

import contextlib
import os
from pathlib import Path

from tests.chaos.faults import within
from tests.chaos.stored import raw_views
from tests.support.processes import is_alive

_SECONDS = 60


def _processes(wanted):
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            command, variables = (Path(f"/proc/{pid}/{part}").read_bytes() for part in ("cmdline", "environ"))
            if is_alive(pid) and wanted(command, variables):
                found.append(f"{pid} {command.replace(bytes(1), b' ').decode()[:80]!r}")
    return found


def _of_runs():
    return _processes(lambda _, variables: b"CLAW_RUN=" in variables)


def _of_the_product():
    return _processes(lambda command, variables: b"keeper.py" in command or b"CLAW" in variables)


def no_process_outlives_its_run(world, clients):
    if not within(_SECONDS, lambda: not _of_runs()):
        yield from _of_runs()


def every_role_is_healthy(world, clients):
    def problems():
        return clients.insist("GET", "/api/status")["problems"]

    if not within(_SECONDS, lambda: not problems()):
        yield from problems()


def views_equal_a_rebuild(world, clients):
    """The adapters may still append, so this is tried until the feed has stood still throughout."""
    for _ in range(10):
        if not within(_SECONDS, lambda: raw_views(world)[1]):
            break
        kept, before = raw_views(world)
        rebuilt = world.claw.run("audit", "rebuild", code=None)
        fresh, after = raw_views(world)
        if rebuilt.returncode:
            yield rebuilt.stderr
        if before and before == after:
            yield from (f"{name} differs" for name in {*kept, *fresh} if kept.get(name) != fresh.get(name))
            return
    yield "the projectors never came to the end of the feed"


def audit_verify_passes(world, clients):
    if (verdict := world.claw.run("audit", "verify", code=None)).returncode:
        yield verdict.stdout + verdict.stderr


def machines_share_no_socket(world, clients):
    if world.machines:
        yield from (str(path) for path in world.claw.root.rglob("*") if path.is_socket())


def no_process_outlives_the_roles(world, clients):
    if not within(_SECONDS, lambda: world.crew.is_complete):  # One that is still starting takes no SIGTERM.
        yield from (f"{member.name} never got ready" for member in world.crew.members if not member.worker)
    world.crew.dismiss()
    for member in world.crew.members:
        world.crew.terminate(member)
    if not within(_SECONDS, lambda: world.crew.has_ended() and not _of_the_product()):
        yield from _of_the_product()
    yield from world.crew.exits


RULES = (
    no_process_outlives_its_run,
    every_role_is_healthy,
    views_equal_a_rebuild,
    audit_verify_passes,
    machines_share_no_socket,
    no_process_outlives_the_roles,
)


def objections(world, clients):
    return [f"{rule.__name__.replace('_', ' ')}: {said}" for rule in RULES for said in rule(world, clients)]
