"""What it costs to poll a repository in which nothing has changed."""

from collections.abc import Iterator

from bench.measurements import Row
from bench.rig import medians, process, running
from clawmini.sandbox import programs

_GIT = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com")


def unchanged_repository() -> Iterator[Row]:
    """The figure is all of `POST /api/observers/poll`, with the call to the worker and its answer."""
    sandbox = (programs.require(programs.BUBBLEWRAP, print), "--unshare-all", "--ro-bind", "/", "/")
    with running("bubblewrap", {}) as rig:
        path, connection = str(rig.workspace.root / "site"), rig.connect()
        process(*_GIT, "init", "--quiet", path)()
        process(*_GIT, "-C", path, "commit", "--allow-empty", "--message", "Begin")()
        connection.call("POST", "/api/observers", {"kind": "git", "path": path})
        bare = process(*sandbox, "--proc", "/proc", "--dev", "/dev", "git", "-C", path, "for-each-ref")
        poll, baseline = medians(lambda: connection.call("POST", "/api/observers/poll", {}), bare, rounds=10, block=10)
    yield Row(
        "Polling an unchanged repository", f"{poll:.2f} ms", f"sandboxed git {baseline:.2f} ms", poll / baseline, 2
    )
