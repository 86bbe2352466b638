"""Work that a test can hold in the middle, and that keeps its own record of having run."""

from tests.support.processes import eventually

HOLD = "echo held >> ran; while [ ! -e open ]; do sleep 0.05; done; echo released"


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def hold_a_turn(claw, chat="main"):
    """Start a turn of a shell agent that lasts until the file `open` is in its directory."""
    receipt = claw.send(HOLD, chat, wait=False)
    eventually(lambda: "held" in lines(claw.root / chat / "ran"))
    return receipt["turnId"]


def add_counted_policy(claw, *, held=False):
    """The policy `count`, which adds its process id to the returned file at each run."""
    waiting = 'while [ ! -e "$CLAWMINI_WORKSPACE/open" ]; do sleep 0.05; done; ' if held else ""
    claw.add_policy("count", "sh", "-c", f'echo $$ >> "$CLAWMINI_WORKSPACE/runs"; {waiting}echo counted')
    return claw.root / "runs"
