"""What it costs to poll a repository in which nothing has changed."""

import asyncio
import contextlib
from collections.abc import Iterator

from bench.measurements import Row
from bench.rig import medians, process, running
from clawmini.sandbox import programs
from clawmini.service.observing import polling
from clawmini.service.standalone import standalone

_GIT = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com")


def unchanged_repository() -> Iterator[Row]:
    """The target is for the poll as a worker makes it. One on demand adds the call to that worker, and its answer."""
    sandbox = (programs.require(programs.BUBBLEWRAP, print), "--unshare-all", "--ro-bind", "/", "/")
    with running("bubblewrap", {}) as rig, asyncio.Runner() as loop:
        path, connection = str(rig.workspace.root / "site"), rig.connect()
        process(*_GIT, "init", "--quiet", path)()
        process(*_GIT, "-C", path, "commit", "--allow-empty", "--message", "Begin")()
        connection.call("POST", "/api/observers", {"kind": "git", "path": path})
        stack = contextlib.AsyncExitStack()
        runtime = loop.run(stack.enter_async_context(standalone(rig.workspace, print)))
        poll, on_demand, bare = medians(
            lambda: loop.run(polling.poll(runtime, runtime.settings.current(), "site")),
            lambda: connection.call("POST", "/api/observers/poll", {}),
            process(*sandbox, "--proc", "/proc", "--dev", "/dev", "git", "-C", path, "for-each-ref"),
            rounds=10,
            block=10,
        )
        loop.get_loop().call_soon(runtime.runner.close)
        loop.run(stack.aclose())
    figure = f"{poll:.1f} ms, {on_demand:.1f} ms on demand "
    yield Row("Polling an unchanged repository", figure, f"sandboxed git {bare:.1f} ms", poll / bare, 2)
