"""Random histories, and all that a reader can see of one."""

import contextlib

from clawmini.core import chats, limits, requests
from clawmini.core.errors import Refused
from clawmini.core.events import RequestOpened
from clawmini.core.streams import chat_stream
from clawmini.store import archive_file, waypoints
from clawmini.store.checkpoints import Head
from clawmini.store.entries import Entry
from clawmini.store.mover import Mover
from tests.store.story import USER, ask, say

STREAMS = [chat_stream(name) for name in "abc"]


def shrink(monkeypatch):
    """A short history then has many files, blocks and waypoints."""
    monkeypatch.setattr(limits, "ARCHIVE_FILE_EVENTS", 37)
    monkeypatch.setattr(limits, "EVENTS_KEPT_IN_REDIS", 11)
    monkeypatch.setattr(limits, "REQUESTS_IN_VIEW", 4)
    monkeypatch.setattr(archive_file, "_BLOCK_LINES", 8)
    monkeypatch.setattr(waypoints, "EVERY", 10)


async def archive(runtime, everything=True):
    return await Mover(runtime.journal).archive(everything=everything)


async def happen(runtime, chance, steps, between=None):
    pending = []
    for _ in range(steps):
        stream, roll = chance.choice(STREAMS), chance.random()
        if roll < 0.3:
            pending.append((name := f"R{chance.randrange(10**5):05}", stream))
            await ask(runtime, name, stream)
        elif roll < 0.5 and pending:
            name, stream = pending.pop(chance.randrange(len(pending)))
            answer = chance.choice([requests.approve, lambda chat, name: requests.reject(chat, name, "no")])
            with contextlib.suppress(Refused):
                await runtime.journal.decide(stream, USER, lambda chat, name=name, answer=answer: answer(chat, name))
        elif roll < 0.55:
            await runtime.journal.decide(stream, USER, chats.delete)
        else:
            await say(runtime, "tab\t, line\n, é " * (3000 if roll > 0.95 else 1), stream)
        if between:
            await between()
    await runtime.journal.flush()


async def views(runtime):
    await runtime.views.catch_up()
    events = [item.record.event async for _, item in runtime.history.read() if isinstance(item, Entry)]
    listed = await runtime.views.requests([it.request for it in reversed(events) if isinstance(it, RequestOpened)])
    assert [request async for request in runtime.views.newest_requests()] == listed[: limits.REQUESTS_IN_VIEW]
    streams = [await runtime.log.stream_of_request(request.id) for request in listed]
    return listed, streams, await runtime.views.pending(), await runtime.views.chats()


async def readings(runtime):
    log, end = runtime.log, await runtime.log.feed_head()
    found = [end, [item async for item in runtime.history.read()], await log.links(5, 60)]
    for stream in STREAMS:
        name = stream.name
        found += [await log.last_seq(name), await log.page(name, 3, 30), await log.entry(name, 2)]
        found += [[item async for item in log.walk(name, Head())], await runtime.journal.state(stream)]
        found += [[item async for item in log.backwards(name, before, 7)] for before in (None, 9)]
    return found
