"""Each measurement gives rows: a figure, its baseline from the same run, and the target for the two."""

import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from bench import history
from bench.browser import Browser
from bench.rig import CLAWMINI, ECHO, SETTLE_SECONDS, Rig, medians, memory_mib, process, processor_seconds, running
from clawmini.sandbox import bubblewrap, programs

_IDLE_SECONDS = 30
_EVENTS = int(os.environ.get("CLAWMINI_BENCH_EVENTS", "1000000"))
_CHATS = 1000

# Run inside the sandbox, where agents run the client. It prints both medians.
_TIME_LITE = """
import json, statistics, subprocess, sys, time
def once(*command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000
pairs = [
    (once("clawmini-lite", "requests", "list"), once(sys.executable, "-IS", "-c", "import _socket, json"))
    for _ in range(100)
]
print(json.dumps([statistics.median(times) for times in zip(*pairs)]))
"""


class Row(NamedTuple):
    what: str
    figure: str
    baseline: str
    value: float
    target: float
    unit: str = "x"
    is_minimum: bool = False

    @property
    def is_met(self) -> bool:
        return self.value >= self.target if self.is_minimum else self.value <= self.target


def ratio(what: str, figure: float, name: str, baseline: float, target: float) -> Row:
    return Row(what, f"{figure:.2f} ms", f"{name} {baseline:.2f} ms", figure / baseline, target)


def sandbox() -> Iterator[Row]:
    program = programs.require(programs.BUBBLEWRAP, print)
    bare = process(program, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")
    python = process(bubblewrap.python_inside()[0], "-IS", "-c", "")
    with running("none", {"echo": ECHO}) as free, running("bubblewrap", {"echo": ECHO}) as confined:
        turns = [functools.partial(rig.connect().echo, "echo") for rig in (free, confined)]
        without, within, start, relay = medians(*turns, bare, python, rounds=10, block=20, pause=SETTLE_SECONDS)
    yield ratio("What the sandbox adds to a turn", within - without, "2 bwrap + python", 2 * start + relay, 1)


def clients() -> Iterator[Row]:
    with running("none", {"echo": ECHO}) as rig:
        send = process(CLAWMINI, "messages", "send", "--chat", "echo", "hello", env=rig.env)
        figure, imports = medians(send, process(sys.executable, "-c", "import click, json, socket"), rounds=60)
    yield ratio("clawmini messages send", figure, "imports", imports, 1.5)
    with running("bubblewrap", {"python": f"{bubblewrap.python_inside()[0]} -"}) as rig:
        figure, imports = json.loads(rig.connect().send("python", _TIME_LITE))
    yield ratio("clawmini-lite requests list", figure, "imports", imports, 1.75)


def idle() -> Iterator[Row]:
    with running("bubblewrap", {"echo": ECHO}) as rig:
        connection = rig.connect()
        for _ in range(20):
            connection.echo("echo")
        time.sleep(2)
        pids = rig.pids()
        before = processor_seconds(pids)
        time.sleep(_IDLE_SECONDS)
        share = (processor_seconds(pids) - before) / _IDLE_SECONDS * 100
        proportional = memory_mib(pids, "smaps_rollup", "Pss")
        resident = memory_mib(pids, "smaps_rollup", "Rss")
    processes = f"{len(pids)} processes"
    yield Row("Idle memory (PSS)", f"{proportional:.1f} MiB", f"RSS {resident:.1f} MiB", proportional, 70, "MiB")
    yield Row("Idle processor", f"{share:.2f}% of a core", processes, share, 0.5, "%")


def flood() -> Iterator[Row]:
    agents = {
        "echo": ECHO,
        "text": "yes 'a line of output' | head -c 200000000",
        "zeros": "head -c 200000000 /dev/zero",
    }
    for name in ("text", "zeros"):
        with running("bubblewrap", agents) as rig:
            connection = rig.connect()
            connection.echo("echo")
            pids = rig.pids()
            for pid in pids:
                Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
            before = memory_mib(pids, "status", "VmHWM")
            assert "Output cut" in connection.send(name, "go")
            growth = memory_mib(pids, "status", "VmHWM") - before
        yield Row(f"An agent prints 200 MB of {name}", f"+{growth:.1f} MiB", f"RSS {before:.1f} MiB", growth, 30, "MiB")


def _restart(*rigs: Rig) -> None:
    """Nothing may come from a memory that the filling warmed."""
    for rig in rigs:
        rig.connect().call("GET", "/api/chats")  # This waits for the projector.
        rig.run("down")
        rig.run("up")


def long_history() -> Iterator[Row]:
    with running("none", {"echo": ECHO}) as new, running("none", {"echo": ECHO}) as old:
        history.fill(old.workspace, "echo", _EVENTS)
        old.run("audit", "archive")  # Else the server would move this backlog while its pages are timed.
        _restart(old, new)
        sender = new.connect()
        for _ in range(25):  # A hundred events.
            sender.echo("echo")
        browsers = Browser(old), Browser(new)
        for page in ("/chats/echo", "/approvals", "/audit", "/usage"):
            loads = [functools.partial(browser.get, page) for browser in browsers]
            figure, baseline = medians(*loads, rounds=20, block=5)
            yield ratio(f"{page}, {_EVENTS:,} events", figure, "a hundred", baseline, 1.2)
        sender, first = old.connect(), {"message": "hello", "agent": "echo", "wait": True}
        for number in range(_CHATS - 1):  # Each has had a turn, so each has a session that will time out.
            assert sender.call("POST", f"/api/chats/chat{number}/messages", first)["reply"] == "hello"
        _restart(old, new)
        works = []
        for connection in (old.connect(), new.connect()):
            for _ in range(50):  # So that both have a full tail.
                connection.echo("echo")
            works += [
                functools.partial(connection.echo, "echo"),
                functools.partial(connection.call, "GET", "/api/chats/echo?limit=100"),
                functools.partial(connection.send, "echo", "/pending"),
            ]
        times = medians(*works, rounds=20, block=20, pause=SETTLE_SECONDS)
    for name, figure, baseline in zip(("Send", "Tail", "/pending"), times[:3], times[3:], strict=True):
        yield ratio(f"{name}, {_EVENTS:,} events, {_CHATS:,} chats", figure, "empty", baseline, 1.2)


ALL: dict[str, Callable[[], Iterator[Row]]] = {
    measurement.__name__.replace("_", "-"): measurement for measurement in (sandbox, clients, idle, flood)
}
