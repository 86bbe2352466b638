"""The pre-tool hook as a whole process in the sandbox, under 1,000 rules."""

import json
from collections.abc import Iterator

from bench.measurements import Row
from bench.rig import running
from clawmini.sandbox import bubblewrap

_RULES = 1000
_TIME_HOOK = """
import json, statistics, subprocess, time
def once(*words, command="", code=0):
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": command}}).encode()
    began = time.perf_counter()
    ended = subprocess.run(["clawmini-lite", *words], input=call, capture_output=True)
    assert ended.returncode == code, ended.stderr
    return (time.perf_counter() - began) * 1000
usual = "cd src && timeout 60 make test 2>&1 | tail -n 20; git log --oneline -5"
rounds = [
    (
        once("hook", "claude", command=usual),
        once("hook", "claude", command=usual + "; git verb999 x", code=2),
        once("requests", "list"),
    )
    for _ in range(100)
]
print(json.dumps([statistics.median(times) for times in zip(*rounds)]))
"""


def hook() -> Iterator[Row]:
    with running("bubblewrap", {"python": f"{bubblewrap.python_inside()[0]} -"}) as rig:
        rules = [{"command": f"git verb{number}", "action": "deny"} for number in range(_RULES)]
        rig.workspace.permissions_file.write_text(json.dumps({"rules": rules}))
        allowed, denied, listing = json.loads(rig.connect().send("python", _TIME_HOOK))
    for what, figure in (("allows", allowed), ("denies and logs", denied)):
        yield Row(f"A hook that {what}", f"{figure:.2f} ms", f"requests list {listing:.2f} ms", figure / listing, 1.25)
