"""The turn itself: how soon it is answered, warm and cold, how many fit in a second, and what stays behind."""

import functools
import json
import os
import selectors
import statistics
import sys
import time
from collections.abc import Callable, Iterator

import click

from bench.measurements import Row, ratio
from bench.rig import ECHO, HOLD, SETTLE_SECONDS, medians, memory_mib, process, running, timings

TURNS_VARIABLE = "CLAWMINI_BENCH_TURNS"
_CHATS = 8
_LOOKS = 1000  # How often a long run's memory and open files are read.
_LIBRARIES = "import aiohttp, redis, arq, msgspec, structlog"


def latency() -> Iterator[Row]:
    with running("none", {"echo": ECHO}) as rig:
        turn = functools.partial(rig.connect().echo, "echo")
        turns, floors = timings(turn, rig.floor(), rounds=20, block=50, pause=SETTLE_SECONDS)
    floor = statistics.median(floors)
    yield ratio("Send to reply, unconfined", statistics.median(turns), "floor", floor, 3)
    yield ratio("The same, 99th percentile", statistics.quantiles(turns, n=100)[-1], "floor", floor, 8)


def throughput() -> Iterator[Row]:
    names = [f"echo{number}" for number in range(_CHATS)]
    turns = 400
    with running("none", dict.fromkeys(names, ECHO)) as rig, selectors.DefaultSelector() as selector:
        connections = {name: rig.connect() for name in names}
        for name, connection in connections.items():
            selector.register(connection.socket, selectors.EVENT_READ, name)

        def ask(name: str) -> None:
            connections[name].ask("POST", f"/api/chats/{name}/messages", {"message": name, "wait": True})

        def burst() -> None:
            for name in names:
                ask(name)
            answered = 0
            while answered < turns:
                for key, _ in selector.select():
                    assert connections[key.data].answer()["reply"] == key.data
                    answered += 1
                    if answered + _CHATS <= turns:
                        ask(key.data)

        floor_work, bursts, floors = rig.floor(), [], []
        for _ in range(5):
            bursts += medians(burst, rounds=1)
            floors += medians(floor_work, rounds=1, block=100, pause=2 * SETTLE_SECONDS)
    rate, floor = turns / sorted(bursts)[2] * 1000, sorted(floors)[2]
    what = f"Turns a second over {_CHATS} chats"
    yield Row(what, f"{rate:.0f}/s", f"floor {floor:.2f} ms", rate * floor / 1000, 0.5, "/floor", is_minimum=True)


def approval() -> Iterator[Row]:
    """The action is `date`, so the time that it prints is its own word for when it started."""
    with running("none", {"holder": HOLD}) as rig:
        rig.workspace.policies_file.write_text(json.dumps({"policies": {"now": {"command": "date"}}}))
        user, agent, floor = rig.connect(), rig.connect_as_agent("holder"), rig.floor()

        def delay() -> float:
            request = agent.call("POST", "/api/agent/requests", {"policy": "now", "args": ["+%s.%N"]})["id"]
            began = time.time()
            user.call("POST", f"/api/requests/{request}/approve")
            return (float(agent.call("POST", f"/api/agent/requests/{request}/wait")["stdout"]) - began) * 1000

        delays, floors = [], []
        for _ in range(10):
            delays += [delay() for _ in range(20)]
            floors += timings(floor, rounds=1, block=20, pause=SETTLE_SECONDS)[0]
        user.send("holder", "/stop")
    yield ratio("Approve to the start of the action", statistics.median(delays), "floor", statistics.median(floors), 4)


def cold_start() -> Iterator[Row]:
    """From no process at all, Redis included."""
    with running("none", {"echo": ECHO}) as rig:

        def first_reply() -> None:
            rig.run("up")
            rig.connect().echo("echo")

        stop, imports = functools.partial(rig.run, "down"), process(sys.executable, "-c", _LIBRARIES)
        _, baseline, figure = medians(stop, imports, first_reply, rounds=11)
    yield ratio("clawmini up to a first reply", figure, "imports", baseline, 2)


def endurance() -> Iterator[Row]:
    """The most that is held after the first tenth, against the most within it. Redis fills and is archived in turn."""
    turns = int(os.environ.get(TURNS_VARIABLE, "100000"))
    memory: list[float] = []
    files: list[float] = []
    in_redis = 0.0
    with (
        running("none", {"echo": ECHO}) as rig,
        click.progressbar(range(_LOOKS), label=f"Running {turns:,} turns", file=sys.stderr) as looks,
    ):
        connection, store = rig.connect(), rig.redis()
        connection.echo("echo")  # This starts the keeper.
        pids = rig.pids()
        ours = pids - {store.info("server")["process_id"]}
        for _ in looks:
            for _ in range(max(1, turns // _LOOKS)):
                connection.echo("echo")
            memory.append(memory_mib(ours, "status", "VmRSS"))
            files.append(sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))
            in_redis = max(in_redis, store.info("memory")["used_memory"] / 2**20)
    for what, unit, seen in (("Memory", "MiB", memory), ("Open files", "files", files)):
        early, late = max(seen[: _LOOKS // 10]), max(seen[_LOOKS // 10 :])
        baseline = f"first tenth {early:.0f} {unit}"
        yield Row(f"{what} over {turns:,} turns", f"{late:.0f} {unit}", baseline, late / early, 1.1)
    yield Row("Redis at its fullest meanwhile", f"{in_redis:.1f} MiB", "", in_redis, 50, "MiB")


ALL: dict[str, Callable[[], Iterator[Row]]] = {
    measurement.__name__.replace("_", "-"): measurement for measurement in (latency, throughput, approval, cold_start)
}
