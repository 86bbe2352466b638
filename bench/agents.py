"""A whole turn of a real CLI against the mock model, beside that CLI run bare."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bench.rig import medians, running
from clawmini.agents.drivers import DRIVERS
from clawmini.agents.drivers.base import Call
from clawmini.sandbox import programs
from clawmini.sandbox.files import Confined
from tests.support.mock_model import MockModel

if TYPE_CHECKING:
    from bench.measurements import Row

_ROOT = Path(__file__).parents[1]
_DRIVER = DRIVERS["claude"]  # The quickest to start, so our share is the largest with it.
_MODEL = "claude-sonnet-4-5"
_KEY = "dummy-key-for-the-mock"
_MESSAGE = "say<<hello>>"


def _run_bare(program: str, folder: Path) -> None:
    """Run one turn for each line of stdin. This is in a namespace that has only loopback, so it has its own mock."""
    session = ""
    with MockModel() as model:
        while sys.stdin.readline():
            base_url, key = model.base_url(_DRIVER.name), _DRIVER.key_variables[0]
            call = Call(Confined(folder), str(folder), None, _MODEL, base_url, key, session)
            env = {"HOME": str(folder), "PATH": os.defpath, key: _KEY, **_DRIVER.variables(call)}
            command = [program, *_DRIVER.arguments(call)]
            done = subprocess.run(
                command, input=_MESSAGE.encode(), cwd=folder, env=env, capture_output=True, check=True
            )
            result = json.loads(done.stdout.splitlines()[-1])
            session = result["session_id"]
            print(result["result"], flush=True)


def real_cli() -> Iterator["Row"]:
    from bench.measurements import Row

    clis = subprocess.run([_ROOT / "scripts" / "install-clis"], stdout=subprocess.PIPE, text=True, check=True).stdout
    program = str(Path(clis.strip(), _DRIVER.name))
    namespace = [
        programs.require(programs.BUBBLEWRAP, print),
        "--unshare-user",
        "--unshare-net",
        "--dev-bind",
        "/",
        "/",
    ]
    with (
        MockModel() as model,
        running("bubblewrap", {"ai": ""}) as rig,
        tempfile.TemporaryDirectory(prefix="clawmini-bench-") as folder,
        subprocess.Popen(
            [*namespace, sys.executable, "-m", __name__, program, folder],
            cwd=_ROOT,
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ) as bare,
    ):
        settings = {"driver": _DRIVER.name, "program": program, "baseUrl": model.base_url(_DRIVER.name)}
        env = {"MODEL": _MODEL, _DRIVER.key_variables[0]: _KEY}
        rig.workspace.agent_file("ai").write_text(json.dumps({**settings, "env": env}))
        connection = rig.connect()

        def turn() -> None:
            assert connection.send("ai", _MESSAGE) == "hello"

        def bare_turn() -> None:
            assert bare.stdin is not None
            assert bare.stdout is not None
            bare.stdin.write(b"\n")
            assert bare.stdout.readline() == b"hello\n"

        medians(turn, bare_turn, rounds=1)  # A first turn sets up the home.
        figure, baseline = medians(turn, bare_turn, rounds=60, pause=0.1)
    yield Row("A whole turn of Claude Code", f"{figure:.0f} ms", f"bare {baseline:.0f} ms", figure / baseline, 1.25)


if __name__ == "__main__":
    _run_bare(sys.argv[1], Path(sys.argv[2]))
