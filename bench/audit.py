"""Proving, rebuilding and questioning a long log. CLAWMINI_BENCH_EVENTS makes it shorter, for a quick look."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import redis

from bench import history
from bench.measurements import Row
from bench.rig import ECHO, Rig, medians, memory_mib, running
from clawmini.store.identity import load_identity
from clawmini.store.presence import Presence

_EVENTS = int(os.environ.get("CLAWMINI_BENCH_EVENTS", "1000000"))
_FLAT_MIB = 15
_ROUNDS = 3


class Cost(NamedTuple):
    milliseconds: float
    growth_mib: float


def _client(rig: Rig) -> redis.Redis:
    return redis.Redis(unix_socket_path=str(rig.workspace.redis_socket))


def _bare_read(rig: Rig) -> None:
    client, key, start = _client(rig), f"{load_identity(rig.workspace).id}:chat:echo", "-"
    while page := client.execute_command("XRANGE", key, start, "+", "COUNT", 1000):
        start = f"({page[-1][0].decode()}"


@contextlib.contextmanager
def _aged(events: int) -> Iterator[tuple[Rig, float]]:
    """A workspace with its old events archived, and how long a bare read took while Redis had them all."""
    with running("none", {"echo": ECHO}) as rig:
        rig.run("down")
        rig.run("serve", "--detach", "--only", "api")  # With no scheduler, nothing moves yet.
        history.fill(rig.workspace, "echo", events)
        [bare] = medians(functools.partial(_bare_read, rig), rounds=_ROUNDS)
        rig.run("audit", "archive")
        rig.run("audit", "rebuild")
        rig.run("down")
        rig.run("up")
        time.sleep(2)
        yield rig, bare


def _cost(rig: Rig, command: str) -> Cost:
    pids = {process.pid for process in Presence(rig.workspace).alive()}
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
    before = memory_mib(pids, "status", "VmHWM")
    [taken] = medians(functools.partial(rig.run, "audit", command), rounds=_ROUNDS)
    return Cost(taken, memory_mib(pids, "status", "VmHWM") - before)


def _ratio(what: str, figure: float, name: str, baseline: float, target: float) -> Row:
    return Row(what, f"{figure:,.0f} ms", f"{name} {baseline:,.0f} ms", figure / baseline, target)


def audit() -> Iterator[Row]:
    with _aged(1000) as (short, _), _aged(_EVENTS // 10) as (tenth, _), _aged(_EVENTS) as (long, bare):
        for command, target in (("verify", 5), ("rebuild", 10)):
            cost, growth = _cost(long, command), _cost(tenth, command)
            yield _ratio(f"{command}, {_EVENTS:,} events", cost.milliseconds, "XRANGE", bare, target)
            yield _ratio(f"{command}, ten times the events", cost.milliseconds, "a tenth", growth.milliseconds, 11)
            figure, baseline = f"+{cost.growth_mib:.1f} MiB", f"a tenth +{growth.growth_mib:.1f} MiB"
            yield Row(f"{command}, memory", figure, baseline, cost.growth_mib, _FLAT_MIB, "MiB")
        for words in (("explain",), ("state", "--at")):
            asks = [
                functools.partial(rig.run, "audit", *words, f"chat:echo/{events * 3 // 4 + 2}")
                for rig, events in ((long, _EVENTS), (short, 1000))
            ]
            figure_ms, baseline_ms = medians(*asks, rounds=15)
            yield _ratio(f"{' '.join(words)}, {_EVENTS:,} events", figure_ms, "a thousand", baseline_ms, 2)
        used = _client(long).execute_command("INFO", "memory")["used_memory"] / 2**20
        on_disk = sum(path.stat().st_size for path in (long.workspace.state / "archive").iterdir()) / 2**20
        yield Row("Redis after archiving", f"{used:.1f} MiB", f"archive {on_disk:.0f} MiB", used, 50, "MiB")
