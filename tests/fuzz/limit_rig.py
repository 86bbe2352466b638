"""How a limit is tried. A probe is given an amount, and says how much of that got through."""

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import NamedTuple

from clawmini.core.errors import Refused
from clawmini_cli import lite
from tests.fuzz.oracles import check_message
from tests.support.installation import Installation
from tests.support.processes import eventually

_HOLD = 'echo "$CLAW_API_URL $CLAW_API_TOKEN" >draft; mv draft access; until [ -e gate ]; do sleep 0.1; done'


class Probe(NamedTuple):
    """`margin` is what the limit's measure adds to the amount, and `times` how far above it is tried."""

    run: Callable
    margin: int
    times: int
    is_count: bool


PROBES = {}


def probe(name, *, margin=0, times=10, is_count=False):
    """One that `is_count` runs once: of many tries, just as many as the limit must succeed."""

    def register(function):
        PROBES[name] = Probe(function, margin, times, is_count)
        return function

    return register


def succeeds(call, *args, **keys):
    """False for a refusal, which must be one of ours."""
    try:
        call(*args, **keys)
    except (Refused, lite.Error) as refusal:
        check_message(str(refusal))
        if "cannot be reached" in str(refusal) or "clawmini broke" in str(refusal):
            raise
        return False
    return True


class Rig:
    def __init__(self, claw):
        self.claw = claw
        self._names = (f"chat{number}" for number in itertools.count())

    def accepts(self, method, path, body=None):
        status, answer = self.claw.api(method, path, body, status=None)
        assert status < 500, answer
        return status < 400

    def chat(self, command=None, **keys):
        self.claw.add_agent(name := next(self._names), command, **keys)
        return name

    @contextlib.contextmanager
    def turn(self, **keys):
        """A running turn's client of the agent API, with its `chat` and `directory`."""
        chat = self.chat(**keys)
        directory = self.claw.root / chat
        self.claw.send(_HOLD, chat, wait=False)
        eventually((directory / "access").exists)
        agent = lite.Client(*(directory / "access").read_text().split())
        agent.chat, agent.directory = chat, directory
        try:
            yield agent
        finally:
            self.accepts("DELETE", f"/api/chats/{chat}")
            (directory / "gate").touch()

    def another_workspace(self):
        claw = Installation(self.claw.root.with_name(next(self._names))).init("none")
        claw.cold = True
        return contextlib.closing(claw)

    def file(self, path, size):
        """It is sparse, so that a large one costs nothing."""
        os.truncate(file := self.claw.write(path, ""), size)
        return file

    @contextlib.contextmanager
    def written(self, name, content):
        file = self.claw.write(f".clawmini/{name}", content)
        try:
            yield file
        finally:
            file.unlink()
