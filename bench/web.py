"""What the web app costs: a first visit's bytes, and the memory for open tabs."""

import contextlib
import posixpath
import re
import time
from collections.abc import Iterator

from bench.browser import Browser
from bench.measurements import Row
from bench.rig import ECHO, memory_mib, running

_TABS = 50
_TURNS = 50
_SETTLE_SECONDS = 1
_NEEDED = re.compile(r'(?:src=|href=|from |import )"((?:/static|\.)/[^"#]+)')


def _load(browser: Browser, path: str, cached: set[str]) -> None:
    """A page with its styles, images and scripts, and the scripts that those import."""
    cached.add(path)
    for found in _NEEDED.findall(browser.get(path)):
        if (needed := posixpath.normpath(posixpath.join(posixpath.dirname(path), found))) not in cached:
            _load(browser, needed, cached)


def visits() -> Iterator[Row]:
    with running("none", {"echo": ECHO}) as rig, contextlib.ExitStack() as tabs:
        sender = rig.connect()
        for _ in range(_TURNS):
            sender.echo("echo")
        unvisited = memory_mib(rig.pids(), "smaps_rollup", "Pss")
        browser, cached = Browser(rig), set[str]()
        for page in ("/login", "/chats/echo"):
            _load(browser, page, cached)
        kilobytes = browser.transferred / 1000
        yield Row(
            "A first visit: login and a chat", f"{kilobytes:.0f} KB", f"{len(cached)} files", kilobytes, 150, "KB"
        )

        before = memory_mib(rig.pids(), "smaps_rollup", "Pss")
        for _ in range(_TABS):  # A tab has one connection for its stream, and one for all else.
            stream, other = (tabs.enter_context(contextlib.closing(browser.connect())) for _ in range(2))
            browser.get("/chats/echo", other)
            tabs.enter_context(browser.open("/chats/echo/events", stream))
        sender.echo("echo")
        time.sleep(_SETTLE_SECONDS)
        growth = memory_mib(rig.pids(), "smaps_rollup", "Pss") - before
        first = f"first visit +{before - unvisited:.1f} MiB"
        yield Row(f"{_TABS} open tabs", f"+{growth:.1f} MiB", first, growth, 5, "MiB")
