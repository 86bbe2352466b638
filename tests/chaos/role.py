"""What runs in each role's process: the product's own `serve`, on the injected clock."""

import json
import os
import sys

from clawmini.adapters.telegram import pace
from clawmini.config.workspace import find_workspace
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.store.presence import Presence
from clawmini_workers.server import serve
from tests.chaos import machines, removals
from tests.chaos.clock import Clock

COULD_NOT_START = 3


def main():
    order, workspace = json.loads(sys.argv[1]), find_workspace()
    os.setpgid(0, 0)  # Or a frozen role would get SIGHUP when the shell that started the run exits.
    if order["machine"]:
        machines.move_to(order["machine"])
    if order["without"]:
        removals.REMOVALS[order["without"]]()
    limits.HEARTBEAT_SECONDS = max(1, limits.HEARTBEAT_SECONDS * order["lease"] // limits.SILENCE_SECONDS)
    limits.SILENCE_SECONDS = order["lease"]
    pace._CHAT_SECONDS = 0.05  # Every card goes to one chat there, and at one a second they would pile up for hours.
    has_started = []

    def ready():
        """Tell the harness this process's name in the log."""
        alive = Presence(workspace).alive()
        has_started.extend(one.id for one in alive if one.pid == os.getpid() and one.can_be_signalled)
        print(*has_started, flush=True)

    try:
        serve(workspace, [order["role"]], lambda _: None, ready, echo=True, clock=Clock(order["clock"]))
    except (Refused, OSError) as refusal:  # The command prints these as plain errors too.
        print(f"Error: {refusal}", file=sys.stderr)
        sys.exit(1 if has_started else COULD_NOT_START)
