"""How a limit is tried. A probe is given an amount, and says how much of that got through."""

import asyncio
import contextlib
import itertools
import os
import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

from clawmini.core import chats, limits
from clawmini.core.errors import Refused
from clawmini_cli import lite
from clawmini_cli.client import Client
from tests.calendars.conftest import Day
from tests.fuzz.oracles import check_message
from tests.support.installation import Installation
from tests.support.processes import eventually

_HOLD = 'echo "$CLAW_API_URL $CLAW_API_TOKEN" >draft; mv draft access; until [ -e gate ]; do sleep 0.1; done'
_NAMES = (f"chat{number}" for number in itertools.count())
_COMMAND = "from clawmini.core import limits; limits.{} = {}; from clawmini_cli.main import main; main()"


class Probe(NamedTuple):
    """`margin` is how far below the limit it is tried, and `times` how far above. `slack` may get through beyond it.

    One that `is_count` runs once: of many tries, just as many as the limit must succeed. One that `is_floor` is a
    least amount. With `lowered`, the constant has that value while it is tried.
    """

    run: Callable
    margin: float = 0
    times: float = 10
    slack: float = 0
    is_count: bool = False
    is_floor: bool = False
    lowered: int | None = None


PROBES = {}


def probe(name, **keys):
    def register(function):
        PROBES[name] = Probe(function, **{"slack": keys.get("margin", 0), **keys})
        return function

    return register


class SteppedLoop(asyncio.SelectorEventLoop):
    """Probes that are coroutines run on it, so that a deadline can be met at its true length with no wait."""

    ahead = 0

    def time(self):
        return super().time() + self.ahead


async def pass_time(seconds):
    asyncio.get_running_loop().ahead += seconds
    await asyncio.sleep(0.2)


async def completes(work):
    """False for a refusal, which must be one of ours."""
    try:
        await work
    except Refused as refusal:
        check_message(str(refusal))
        return False
    return True


def command_with(name):
    """`clawmini`, with the limit `name` as it now is in this process."""
    return sys.executable, "-c", _COMMAND.format(name, getattr(limits, name))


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
    def __init__(self, claw, redis):
        self.claw = claw
        self._redis = redis

    def accepts(self, method, path, body=None):
        status, answer = self.claw.api(method, path, body, status=None)
        assert status < 500, answer
        return status < 400

    def chat(self, command=None, **keys):
        self.claw.add_agent(name := next(_NAMES), command, **keys)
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

    def folder(self):
        (folder := self.claw.root.with_name(next(_NAMES))).mkdir()
        return folder

    @contextlib.asynccontextmanager
    async def world(self):
        """A workspace in this process, with an empty Redis and a clock that the probe sets."""
        world = Day(self.folder(), self._redis.url)
        try:
            await world.decide(chats.create)
            yield world
        finally:
            await world.runtime.redis.call("FLUSHALL")
            await asyncio.gather(*(it.cleanup() for it in world.servers), *(it.redis.close() for it in world.processes))
            shutil.rmtree(world.workspace.root)

    @contextlib.contextmanager
    def server_with(self, name):
        """The rig of another server, whose limit `name` is what it now is in this process."""
        with self.another_workspace() as claw:
            claw.spawn(*command_with(name), "serve")
            eventually(Client(claw.workspace).is_running)
            eventually(lambda: claw.api("GET", "/api/status")["webUrl"])
            yield Rig(claw, self._redis)

    def another_workspace(self):
        claw = Installation(self.folder()).init("none")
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
