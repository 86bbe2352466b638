"""Old bundles go, but never one that a live process was given."""

import subprocess
import sys

from clawmini.config.workspace import Workspace
from clawmini.sandbox import bundles

HOLDER = """
import pathlib, sys
from clawmini.config.workspace import Workspace
from clawmini.sandbox import bundles
print(bundles.build(Workspace(pathlib.Path(sys.argv[1])), "lite", {"a": b"theirs"}).name, flush=True)
sys.stdin.read()
"""


def test_a_bundle_is_removed_only_once_its_process_is_gone(tmp_path):
    workspace = Workspace(tmp_path)
    (workspace.run / "lite-0123456789ab").mkdir(parents=True)
    earlier = bundles.build(workspace, "lite", {"a": b"earlier"})

    def left():
        return {path.name for path in workspace.run.iterdir()}

    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        theirs = holder.stdout.readline().strip()
        ours = bundles.build(workspace, "lite", {"a": b"ours"})
        kept = {name + suffix for name in (earlier.name, ours.name) for suffix in ("", ".lock")}
        assert left() == {*kept, theirs, f"{theirs}.lock"}

    assert bundles.build(workspace, "lite", {"a": b"ours"}) == ours
    assert left() == kept
