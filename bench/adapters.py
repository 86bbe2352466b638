"""What the adapters cost, against the tests' fake platforms."""

import contextlib
import functools
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from bench import history
from bench.measurements import Row
from bench.rig import ECHO, Rig, medians, memory_mib, running
from clawmini.core.roles import ADAPTERS
from clawmini.store.presence import Presence

_SUBSCRIBERS = 50
_MIB_ALLOWED = {"discord": 35, "telegram": 10}
_EVENTS_IN_A_TURN = 4
_MARKDOWN = "# Plan\n\n- **one**\n- `two`\n\n```py\nthree()\n```"

# In a process of their own, so that reading does not hold up the one that times.
_READ_ALL = """
import os, selectors, sys
selector = selectors.DefaultSelector()
for descriptor in sys.argv[1:]:
    selector.register(int(descriptor), selectors.EVENT_READ)
while all([os.read(key.fd, 1 << 16) for key, _ in selector.select()]):
    pass
"""
# At Telegram's pace, the replies of 10,000 events would take 40 minutes.
_SERVE_UNPACED = """
from clawmini.adapters.telegram import pace
from clawmini_cli.main import main
pace.BURST = 10**9
main()
"""


def _until(condition: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The adapter did not get there. Is the machine busy?"
        time.sleep(0.1)


@contextlib.contextmanager
def _attached(rig: Rig, name: str) -> Iterator[Any]:
    """A fake platform, whose user has sent one message to the chat `echo` and has the reply."""
    fake = getattr(importlib.import_module(f"tests.adapters.fake_{name}"), f"Fake{name.title()}")().start()
    try:
        path = rig.workspace.adapter_file(name)
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(fake.config(chatId="echo")))
        _until(lambda: fake.is_heard)
        fake.say(_MARKDOWN)
        _until(lambda: fake.messages(holding="three()"))
        yield fake
        assert not fake.violations, fake.violations
    finally:
        fake.stop()


@contextlib.contextmanager
def _ended(process: "subprocess.Popen[bytes]") -> Iterator[int]:
    try:
        yield process.pid
        assert process.poll() is None
    finally:
        process.terminate()
        process.wait()


def crowd() -> Iterator[Row]:
    with (
        running("none", {"echo": ECHO}) as quiet,
        running("none", {"echo": ECHO}) as busy,
        contextlib.ExitStack() as stack,
    ):
        alone, watched = quiet.connect(), busy.connect()
        stalled, *readers = subscribers = [busy.connect() for _ in range(_SUBSCRIBERS)]
        watched.echo("echo")
        for subscriber in subscribers:
            subscriber.ask("GET", "/api/chats/echo/stream?since=0")
        descriptors = [reader.socket.fileno() for reader in readers]
        reading = subprocess.Popen([sys.executable, "-c", _READ_ALL, *map(str, descriptors)], pass_fds=descriptors)
        stack.enter_context(_ended(reading))
        for connection in (alone, watched) * 10:  # Far more than the buffers of the one that never reads can take.
            connection.send("echo", "x" * 50_000)
        fakes = [stack.enter_context(_attached(busy, name)) for name in ADAPTERS]
        turns = [functools.partial(connection.echo, "echo") for connection in (watched, alone)]
        figure, baseline = medians(*turns, rounds=10, block=30, pause=0.3)
        assert all(fake.messages(holding="hello") for fake in fakes)
        stalled.socket.close()
    what = f"A turn, 2 adapters, {_SUBSCRIBERS} subscribers"
    yield Row(what, f"{figure:.2f} ms", f"none {baseline:.2f} ms", figure / baseline, 1.5)


def _resident(rig: Rig) -> float:
    """Of the server alone, once it has done some work."""
    connection = rig.connect()
    for _ in range(3):
        connection.echo("echo")
    time.sleep(3)
    return memory_mib({process.pid for process in Presence(rig.workspace).alive()}, "status", "VmRSS")


def _growth(what: str, after: float, before: float, target: float) -> Row:
    return Row(what, f"{after - before:+.1f} MiB", f"RSS {before:.1f} MiB", after - before, target, "MiB")


def adapter_memory() -> Iterator[Row]:
    for name, target in _MIB_ALLOWED.items():
        with running("none", {"echo": ECHO}) as rig:
            before = _resident(rig)
            with _attached(rig, name):
                yield _growth(f"What {name.title()} adds", _resident(rig), before, target)
    with running("none", {"echo": ECHO}) as rig:
        sizes = []
        for roles in ((), ("--exclude", ",".join(ADAPTERS))):
            rig.run("down")
            rig.run("serve", "--detach", *roles)
            sizes.append(_resident(rig))
    yield _growth("Adapters that have no settings", sizes[0], sizes[1], 0.5)


def catching_up() -> Iterator[Row]:
    with running("none", {"echo": ECHO}) as rig, _attached(rig, "telegram") as fake:
        fake.keeps_pace = False
        rig.run("down")
        rig.run("serve", "--detach", "--only", "daemon")
        peaks = []
        for events in (1000, 10_000):
            wanted = len(fake.posted) + events // _EVENTS_IN_A_TURN
            history.fill(rig.workspace, "echo", events)
            command = [sys.executable, "-c", _SERVE_UNPACED, "serve", "--only", "telegram"]
            server = subprocess.Popen(command, env=rig.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            with _ended(server) as pid:
                _until(lambda wanted=wanted: len(fake.posted) >= wanted)  # type: ignore[misc]
                time.sleep(1)
                peaks.append(memory_mib({pid}, "status", "VmHWM"))
            assert len(fake.posted) == wanted
    few, many = peaks
    yield Row("Catching up on 10,000 events", f"peak {many:.1f} MiB", f"on 1,000: {few:.1f} MiB", many / few, 1.1)


ALL: dict[str, Callable[[], Iterator[Row]]] = {
    "crowd": crowd,
    "adapter-memory": adapter_memory,
    "catching-up": catching_up,
}
