"""Limits on what repositories, calendars, mail servers and MCP servers give. Each is real, or a fake on loopback."""

import contextlib
import itertools
import json
import os
import types
from datetime import UTC, date, datetime
from unittest import mock
from zoneinfo import ZoneInfo

from aiohttp import web

from clawmini.config.integrations import new_entry
from clawmini.core import limits
from clawmini.core.errors import TooLarge
from clawmini.guard import mcp_wire
from clawmini.integrations.calendar import parser
from clawmini.integrations.calendar.google import Google
from clawmini.integrations.calendar.model import Span
from clawmini.integrations.git import GitObserver
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.secrets import Secrets
from tests.calendars.conftest import event, feed
from tests.fuzz.limit_rig import completes, probe
from tests.fuzz.log_probes import in_a_world
from tests.mail.servers import Servers, User
from tests.mail.test_mailbox import found, mailbox
from tests.observers.repositories import Repository

# Repositories


class _Watched(Repository):
    """The observer is handed a plain Git, since its own sandbox cannot start inside that of the probes."""

    def __init__(self, rig):
        super().__init__(rig.folder())
        self.first, self._rig, self._cursor = self.commit("first"), rig, None

    def branch(self, names, commit):
        lines = sorted(f"{commit} refs/heads/{name}\n" for name in names)
        (self.path / ".git/packed-refs").write_text("".join(lines))

    def add(self, commits, files):
        changes = "".join(f"M 644 inline a{n}\ndata 2\na\n" for n in range(files))
        head = "commit refs/heads/main\ncommitter Ada <ada@example.com> 1800000000 +0000\ndata 1\na\n"
        self.git("fast-import", stdin=f"{head}from {self.first}\n{changes}{head * (commits - 1)}")

    async def _run(self, arguments, stdin):
        streams = [Capture(self._rig.folder(), Secrets()) for _ in range(2)]
        streams[0].feed(f"{self.git(*arguments, stdin=stdin)}\n".lstrip("\n").encode())
        for stream in streams:
            stream.finish()
        return types.SimpleNamespace(succeeded=True, code=0, stdout=streams[0], stderr=streams[1])

    async def poll(self):
        self._cursor, seen = await GitObserver(self._run, [], 0).poll(self._cursor)
        return seen


@probe("OBSERVED_BRANCHES")
async def branches(rig, count):
    (site := _Watched(rig)).branch((f"a{n}" for n in range(count - 1)), site.first)
    return count * await completes(site.poll())


@probe("BRANCH_LIST_BYTES", margin=2048, times=3)
async def branch_list(rig, size):
    names = (f"{n:05}/" + "/".join(["a" * 192] * 5) + "a" for n in range(size // 1024))  # A line of 1 KiB each.
    (site := _Watched(rig)).branch(names, site.first)
    return size * await completes(site.poll())


@probe("BRANCHES_IN_A_POLL", times=200)
async def changed_branches(rig, count):
    (site := _Watched(rig)).branch((f"a{n}" for n in range(count)), site.first)
    await site.poll()
    site.branch((), "")
    return sum(it.facts["change"] == "deleted" for it in await site.poll())


async def _pushed(rig, commits, files):
    await (site := _Watched(rig)).poll()
    site.add(commits, files)
    [seen] = await site.poll()
    assert (seen.facts["commits"], seen.facts["fileCount"]) == (commits, files)
    return seen.facts


@probe("OBSERVED_COMMITS", times=25)
async def commits(rig, count):
    return len((await _pushed(rig, count, 1))["subjects"])


@probe("OBSERVED_FILES", times=100)
async def files(rig, count):
    return len((await _pushed(rig, 1, count))["files"])


# Calendars


@in_a_world("CALENDAR_CHANGES", times=25)
async def changes(world, count):
    await world.add_file()
    world.file.write_text(feed(*(event(f"a{n}", "20260610T1000") for n in range(count))))
    return sum(summary.startswith("Added") for summary in await world.poll())


@in_a_world("CALENDAR_WATCHED_SECONDS")
async def watched(world, seconds):
    await world.add_file()
    day = datetime.fromtimestamp(world.now / 1000 + seconds, UTC)
    world.file.write_text(feed(event("a", f"{day:%Y%m%dT%H%M}")))
    return seconds * len(await world.poll())


@in_a_world("CALENDAR_TOOL_EVENTS", times=5)
async def listed(world, count):
    await world.add_file(event("a", "20260610T1000", f"RRULE:FREQ=HOURLY;COUNT={count}"))
    return len((await world.call("list_events", **{"from": "2026-06-01", "to": "2026-07-31"}))["events"])


@in_a_world("CALENDAR_PAGES", times=1000)
async def pages(world, count):
    numbers = itertools.count(1)

    async def answer(request):
        if request.method == "POST":
            return web.json_response({"access_token": "a", "expires_in": 3600})
        return web.json_response({"items": [], "nextPageToken": "more" * (next(numbers) < count)})

    account = new_entry("a", {"calendar": {"google": "a", "clientId": "a", "apiBase": await world.serve(answer)}})
    google = Google(types.SimpleNamespace(key="a", login={}, clock=lambda: 0), account.calendar)
    return count * await completes(google.read(Span(date(2030, 1, 1), date(2030, 1, 2), ZoneInfo("UTC"))))


_BURDEN = """
import time, recurring_ical_events
from clawmini.core import limits

vars(limits).update({limits})
expand = recurring_ical_events.of

def burdened(calendar):
    held, began = bytes({size}), time.process_time()
    while time.process_time() - began < {seconds}:
        sum(range(10_000))
    return expand(calendar)

recurring_ical_events.of = burdened
"""


async def _burdened(world, *, seconds=0, size=0, series=1):
    """Whether a feed is read whole, when each series costs the parser's process so much."""
    own = {name: getattr(limits, name) for name in ("CALENDAR_PARSE_SECONDS", "CALENDAR_MEMORY_BYTES")}
    (world.workspace.root / "sitecustomize.py").write_text(_BURDEN.format(limits=own, size=size, seconds=seconds))
    data = feed(*(event(f"a{n}", "20300101T1000") for n in range(series))).encode()
    with mock.patch.dict(os.environ, PYTHONPATH=str(world.workspace.root)), contextlib.suppress(TooLarge):
        done = await parser.run(parser.Expand(data, date(2030, 1, 1), date(2030, 1, 2), "UTC"))
        return len(done.reading.events) == series
    return False


@in_a_world("CALENDAR_SERIES_SECONDS", margin=1, times=1000)
async def series_time(world, seconds):
    return seconds * await _burdened(world, seconds=seconds)


@in_a_world("CALENDAR_PARSE_SECONDS", lowered=4, margin=2, times=100)
async def parse_time(world, seconds):
    return seconds * await _burdened(world, seconds=1, series=seconds)


@in_a_world("CALENDAR_MEMORY_BYTES", lowered=256 * limits.MIB, margin=100 * limits.MIB, times=3)
async def parse_memory(world, size):
    """It is lowered to lie well below the cap of the probes."""
    return size * await _burdened(world, size=size)


# Mail


@contextlib.contextmanager
def mail_user(rig):
    with contextlib.closing(Servers(rig.folder())) as servers:
        ann = User(servers)
        yield ann
        ann.program.shutdown()


@probe("MAIL_PAGE_CHARACTERS", times=40)
async def mail_page(rig, length):
    with mail_user(rig) as ann:
        ann.receive(body="Q" * length)
        [message] = await found(box := mailbox(ann), "id")
        return (await box.call("read_email", {"id": message})).text.count("Q")


@probe("MAILS_IN_A_CALL", times=3)
async def mails(rig, count):
    """Both a search and a change."""
    with mail_user(rig) as ann:
        for _ in range(count):
            ann.receive()
        box, ids = mailbox(ann), []
        while more := await found(box, "id", limit=limits.MAILS_IN_A_CALL, before="".join(ids[-1:])):
            ids += more
        labelling = {"ids": ids, "labels": ["\\Flagged"]}
        calls = found(box, limit=count), box.call("apply_labels_to_emails", labelling)
        (is_taken,) = {await completes(call) for call in calls}
        return count * is_taken


@probe("OBSERVED_MAILS")
async def new_mails(rig, count):
    with mail_user(rig) as ann:
        first = await (box := mailbox(ann)).poll(None)
        for _ in range(count):
            ann.receive()
        return sum("subject" in it.facts for it in (await box.poll(first.cursor)).observations)


@probe("MAIL_LOGIN_RETRY_SECONDS", margin=1, times=100)
async def login_retry(rig, seconds):
    """Whether it still waits so long after the twelfth refusal, when doubling would give 85 days."""
    with mail_user(rig) as ann:
        now = 0
        box = mailbox(ann, clock=lambda: now * 1000)
        ann.servers.set_password(ann.address, "another")
        for _ in range(12):
            now += 10**8
            assert not await completes(box.poll(None))
        now, tries = now + seconds, ann.servers.login.tries
        await completes(box.poll(None))
        return seconds * (ann.servers.login.tries == tries)


# MCP servers


@probe("MCP_MESSAGES", times=100)
async def mcp_lines(rig, count):
    """All within one second of a clock that stands still."""
    causes = []
    output = mcp_wire._Messages(rig.folder(), causes.append)
    with mock.patch.object(mcp_wire, "time", monotonic=int), output.sender, output.receiver:
        output.feed(f"{json.dumps({'jsonrpc': '2.0', 'method': 'notifications/message'})}\n".encode() * count)
    return count * (not causes)
