"""What the gateway adds to a tool call."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.measurements import Row
from bench.rig import HOLD, medians, running

_SERVER = Path(__file__).parents[1] / "tests" / "support" / "mcp_server.py"
_ARGUMENTS = {"text": "invoice"}


def tool_call() -> Iterator[Row]:
    """A call through the agent API, with both of its appends, less the same call made straight to the server."""
    with running("none", {"holder": HOLD}) as rig:
        user, root = rig.connect(), rig.workspace.root
        command = [sys.executable, "-IS", str(_SERVER), str(root)]
        settings = {"command": command[0], "args": [*command[1:-1], str(rig.workspace.logs)]}
        user.call("POST", "/api/integrations", {"key": "mail", "settings": settings})
        agent = rig.connect_as_agent("holder")
        calling = {"integration": "mail", "tool": "search_emails", "arguments": _ARGUMENTS}
        line = json.dumps({"id": 1, "method": "tools/call", "params": {"name": "search", "arguments": _ARGUMENTS}})

        def through_the_gateway() -> None:
            assert not agent.call("POST", "/api/agent/tools/call", calling)["isError"]

        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

            def straight() -> None:
                assert server.stdout
                print(line, file=server.stdin, flush=True)
                assert json.loads(server.stdout.readline())["result"]

            whole, bare, floor = medians(through_the_gateway, straight, rig.floor(), rounds=10, block=30, pause=0.1)
        user.send("holder", "/stop")
    added = whole - bare
    yield Row("The gateway adds to a tool call", f"{added:.2f} ms", f"floor {floor:.2f} ms", added / floor, 5)
