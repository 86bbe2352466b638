"""The use cases in this process, on a real Redis and a clock that the test sets: Monday 2026-06-01, 14:00 in Berlin."""

import asyncio
import json

import pytest
from aiohttp import web

from clawmini.service.observing import observers, polling
from clawmini.service.tools import account_admin, calendars, gateway
from tests.jobs.conftest import USER, World, redis_url

__all__ = ["redis_url"]


def event(uid, start, *more, title=None):
    lines = ["BEGIN:VEVENT", f"UID:{uid}", f"SUMMARY:{title or uid}", f"DTSTART;TZID=Europe/Berlin:{start}00"]
    return "\r\n".join([*lines, "DURATION:PT1H", *more, "END:VEVENT"])


def feed(*events):
    return "\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", *events, "END:VCALENDAR", ""])


class Day(World):
    def __init__(self, root, url):
        super().__init__(root, url)
        self.file, self.servers = root / "home.ics", []

    def configure(self, **keys):
        super().configure(**{**keys, "timezone": "Europe/Berlin"})

    async def add_calendar(self, settings, login=None, readers=()):
        adding = account_admin.Adding("home", "calendar", settings, login or {}, list(readers))
        return await account_admin.add(self.runtime, USER, adding)

    async def add_file(self, *events, **settings):
        """Written by hand, which spares the parse of a test of the connection."""
        self.file.write_text(feed(*events))
        entry = {"calendar": {"ics": str(self.file), **settings}}
        self.workspace.integrations_file.write_text(json.dumps({"integrations": {"home": entry}}))
        await self.poll()

    async def poll(self):
        """The summaries of what it observes."""
        count = await polling.poll(self.runtime, self.runtime.settings.current(), "home")
        return [it.summary for it in await observers.observations(self.runtime, count, only_new=False)] if count else []

    async def listed(self, first, last):
        found = await calendars.events(self.runtime, None, first, last)
        assert not found["failures"]
        return [(it["title"], it["start"], it["end"]) for it in found["events"]]

    async def calendar(self):
        return (await gateway.view(self.runtime, "home")).integration

    async def call(self, tool, **arguments):
        return json.loads((await (await self.calendar()).call(tool, arguments)).text)

    async def serve(self, handler):
        runner = web.ServerRunner(web.Server(handler))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.servers.append(runner)
        return f"http://127.0.0.1:{runner.addresses[0][1]}"


@pytest.fixture
async def day(tmp_path, redis_url):
    found = Day(tmp_path, redis_url)
    yield found
    await asyncio.gather(*(it.cleanup() for it in found.servers), *(it.redis.close() for it in found.processes))
