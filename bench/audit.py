"""Proving, rebuilding and questioning a long log. CLAWMINI_BENCH_EVENTS makes it shorter, for a quick look."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import redis

from bench import history
from bench.measurements import Row
from bench.rig import ECHO, Rig, medians, memory_mib, running
from clawmini.store.entries import RawEntry
from clawmini.store.identity import load_identity
from clawmini.store.presence import Presence

_EVENTS = int(os.environ.get("CLAWMINI_BENCH_EVENTS", "1000000"))
_FLAT_MIB = 15
_ROUNDS = 3


def _client(rig: Rig) -> redis.Redis:
    return redis.Redis(unix_socket_path=str(rig.workspace.redis_socket))


def _chat_key(rig: Rig) -> str:
    return f"{load_identity(rig.workspace).id}:chat:echo"


def _pages(rig: Rig, key: str) -> Iterator[list[RawEntry]]:
    client, start = _client(rig), "-"
    while page := client.execute_command("XRANGE", key, start, "+", "COUNT", 1000):
        yield page
        start = f"({page[-1][0].decode()}"


def _bare_read(rig: Rig, key: str) -> None:
    for _ in _pages(rig, key):
        pass


@contextlib.contextmanager
def _without_scheduler() -> Iterator[Rig]:
    """Nothing moves to the archive here until it is told to."""
    with running("none", {"echo": ECHO}) as rig:
        rig.run("down")
        rig.run("serve", "--detach", "--only", "api")
        yield rig


@contextlib.contextmanager
def _aged(events: int, copy_to: Rig | None = None) -> Iterator[Rig]:
    """A workspace with its old events archived. The Redis of `copy_to` keeps all of them, for the bare read."""
    with _without_scheduler() as rig:
        history.fill(rig.workspace, "echo", events)
        if copy_to:
            _copy(rig, copy_to)
        rig.run("audit", "archive")
        rig.run("audit", "rebuild")
        rig.run("down")
        rig.run("up")
        time.sleep(2)
        yield rig


def _copy(source: Rig, target: Rig) -> None:
    key, adding = _chat_key(source), _client(target).pipeline(transaction=False)
    adding.execute_command("CONFIG SET", "appendonly", "no")
    for page in _pages(source, key):
        for entry_id, fields in page:
            adding.execute_command("XADD", key, entry_id, *itertools.chain(*fields.items()))
        adding.execute()


def _peak_mib(rig: Rig, *, afresh: bool = False) -> float:
    pids = {process.pid for process in Presence(rig.workspace).alive()}
    for pid in pids if afresh else ():
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    return memory_mib(pids, "status", "VmHWM")


def _ratio(what: str, figure: float, name: str, baseline: float, target: float) -> Row:
    return Row(what, f"{figure:,.0f} ms", f"{name} {baseline:,.0f} ms", figure / baseline, target)


def _unarchived(events: int) -> Row:
    """Here `verify` also reads the feed, and checks the seal of each link."""
    with _without_scheduler() as rig:
        history.fill(rig.workspace, "echo", events)
        verify = functools.partial(rig.run, "audit", "verify")
        bare, verify_ms = medians(functools.partial(_bare_read, rig, _chat_key(rig)), verify, rounds=_ROUNDS)
    return _ratio(f"verify, {events:,} events not archived", verify_ms, "XRANGE", bare, 5)


def audit() -> Iterator[Row]:
    yield _unarchived(_EVENTS // 10)
    with (
        _without_scheduler() as copy,
        _aged(1000) as short,
        _aged(_EVENTS // 10) as tenth,
        _aged(_EVENTS, copy) as long,
    ):
        for command, target in (("verify", 5), ("rebuild", 10)):
            before = {rig: _peak_mib(rig, afresh=True) for rig in (long, tenth)}
            bare, long_ms, tenth_ms = medians(
                functools.partial(_bare_read, copy, _chat_key(long)),
                *(functools.partial(rig.run, "audit", command) for rig in before),
                rounds=_ROUNDS,
            )
            grown, tenth_grown = (_peak_mib(rig) - peak for rig, peak in before.items())
            yield _ratio(f"{command}, {_EVENTS:,} events", long_ms, "XRANGE", bare, target)
            yield _ratio(f"{command}, ten times the events", long_ms, "a tenth", tenth_ms, 11)
            figure, baseline = f"+{grown:.1f} MiB", f"a tenth +{tenth_grown:.1f} MiB"
            yield Row(f"{command}, memory", figure, baseline, grown, _FLAT_MIB, "MiB")
        for words in (("explain",), ("state", "--at")):
            asks = [
                functools.partial(rig.run, "audit", *words, f"chat:echo/{events * 3 // 4 + 2}")
                for rig, events in ((long, _EVENTS), (short, 1000))
            ]
            figure_ms, baseline_ms = medians(*asks, rounds=15)
            yield _ratio(f"{' '.join(words)}, {_EVENTS:,} events", figure_ms, "a thousand", baseline_ms, 2)
        used = _client(long).execute_command("INFO", "memory")["used_memory"] / 2**20
        on_disk = sum(path.stat().st_size for path in long.workspace.state.glob("archive/*")) / 2**20
        yield Row("Redis after archiving", f"{used:.1f} MiB", f"archive {on_disk:.0f} MiB", used, 50, "MiB")
