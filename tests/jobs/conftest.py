"""Schedulers in this process, on a real Redis and a clock that the test sets. The test itself ends each turn."""

import asyncio
import json
from datetime import datetime

import msgspec
import pytest

from clawmini.config.workspace import Workspace
from clawmini.core import events as e
from clawmini.core import turns
from clawmini.core.content import TurnResult
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling.job_definitions import Definition
from clawmini.service.scheduling.jobs import Jobs
from clawmini.service.talk import transcript
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from clawmini_workers.timer import Timer
from tests.support.redis_server import RedisServer

USER = e.Actor("user", "cli")
STREAM = chat_stream("default")


def instant(iso):
    return round(datetime.fromisoformat(iso).timestamp() * 1000)


class Scheduler:
    def __init__(self, runtime):
        self.runtime, self._timed = runtime, {}
        self._timer = Timer(runtime, self._timed)

    async def tick(self):
        self.runtime.settings.current()
        self._timed["default"] = await self.runtime.journal.state(STREAM)
        await self._timer.tick()


class World:
    def __init__(self, root, url):
        self.workspace = Workspace(root)
        self.workspace.folder.mkdir()
        self.configure(timezone="UTC")
        self.now = instant("2026-06-01T12:00:00Z")
        self.processes, self._url = [], url
        self.runtime = self.process()
        self.jobs = Jobs(self.runtime, "default", USER)

    def configure(self, **keys):
        self.workspace.settings_file.write_text(json.dumps({"defaultAgent": {"commands": {"new": "cat"}}, **keys}))

    def process(self):
        identity = load_identity(self.workspace)
        redis = Connection.to(self._url, identity.id)
        self.processes.append(Runtime(self.workspace, identity, redis, f"p{len(self.processes)}", lambda: self.now))
        return self.processes[-1]

    def at(self, iso):
        self.now = instant(iso)

    def start(self):
        return Scheduler(self.process())

    async def add(self, name, by=None, **fields):
        schedule = {kind: fields.pop(kind) for kind in ("at", "every", "cron") if kind in fields}
        given = msgspec.convert({"id": name, "schedule": schedule, "message": "go", **fields}, Definition)
        return await (by or self.jobs).add(given)

    async def decide(self, rule, actor=USER):
        return await self.runtime.journal.decide(STREAM, actor, rule)

    async def state(self):
        return await self.runtime.journal.state(STREAM)

    async def finish(self, outcome="succeeded", reply=""):
        def rule(chat):
            for turn in list(chat.state.turns.values()):
                turns.start(chat, turn.id, "w", "default", "bubblewrap")
                turns.end(chat, turn.id, "w", outcome, TurnResult(reply=reply, error=outcome))

        await self.decide(rule)

    async def run_until(self, iso, scheduler, minutes=15):
        while self.now < instant(iso):
            self.now += 60_000 * minutes
            await scheduler.tick()
            await self.finish()

    async def events(self, kind, job=None):
        found = [entry.record.event async for entry in self.runtime.log.backwards(STREAM.name)][::-1]
        return [event for event in found if isinstance(event, kind) and job in (None, getattr(event, "job", None))]

    async def slots(self, job=None):
        return [event.slot for event in await self.events(e.JobFired, job)]

    async def misses(self, job=None):
        return [(event.count, event.reason) for event in await self.events(e.JobMissed, job)]

    async def lines(self):
        return await transcript.tail(self.runtime, "default", 0, None, None)


@pytest.fixture(scope="package")
def redis_url(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), appendonly="no").start()
    yield server.url
    server.kill()


@pytest.fixture
async def world(tmp_path, redis_url):
    found = World(tmp_path, redis_url)
    yield found
    await asyncio.gather(*(runtime.redis.close() for runtime in found.processes))
