"""Limits that are tried in this process, on a real Redis and a clock that the probe sets."""

import asyncio
import contextlib
import functools
import types
from typing import NamedTuple

from clawmini.api.http import RUNTIME
from clawmini.core import events as e
from clawmini.core import limits, turns
from clawmini.core.content import File, Message, Observation
from clawmini.core.network import Destination, Rules
from clawmini.core.streams import OBSERVATIONS, SYSTEM
from clawmini.integrations.calendar.model import Event
from clawmini.sandbox.egress.gate import NOT_LISTED, Verdict
from clawmini.sandbox.secrets import Secrets
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.auditing.inquiry import timeline
from clawmini.service.auditing.inquiry.explain import explain
from clawmini.service.backups import nightly
from clawmini.service.observing import observers, reminders
from clawmini.service.running import egress
from clawmini.service.runtime import wall_clock
from clawmini.service.scheduling import session_timeout
from clawmini.store.heartbeats import Heartbeat
from clawmini.store.log import PAGE, Duplicate
from clawmini.store.mover import Mover
from clawmini.store.usage import QUARTER
from clawmini.web import conversation, edits, files
from tests.fuzz.limit_rig import completes, pass_time, probe, succeeds
from tests.jobs.conftest import STREAM, USER

_SAID, _UNSEEN = e.MessageReceived("default", "default"), e.SessionLinked("default", "default", "a")
_LARGE = 30_000  # A message of this size still lies in Redis.


def in_a_world(name, **keys):
    """The probe is given a `Rig.world`, and not the rig."""

    def register(function):
        @probe(name, **keys)
        async def run(rig, amount):
            async with rig.world() as world:
                return await function(world, amount)

        return function

    return register


async def _emit(world, events, content=None, stream=STREAM):
    def rule(some, decision):
        for event in some:
            decision.emit(event, content)

    for start in range(0, len(events), 250):
        await world.runtime.journal.decide(stream, USER, functools.partial(rule, events[start : start + 250]))


async def _needle(world, count):
    """It is the oldest of the last `count` events."""
    await _emit(world, [_SAID], Message("needle"))
    await _emit(world, [_UNSEEN] * (count - 1))


async def _begin_turn(world):
    def rule(chat):
        turn = chat.emit(e.MessageReceived("default", chat.state.session_of("default")), Message("a"))
        turns.enqueue(chat, turn, "default", chat.state.session_of("default"))
        return turn

    return await world.decide(rule)


# The log and its archive


@in_a_world("CONTENT_IN_REDIS_BYTES", margin=100, times=30)
async def content(world, size):
    await _emit(world, [_SAID], Message("Q" * size))
    redis = world.runtime.redis
    return size * ("Q" * size in str(await redis.call("XRANGE", redis.key(STREAM.name), "-", "+")))


@in_a_world("IDEMPOTENCY_SECONDS", lowered=5, margin=3, times=2)
async def idempotency(world, seconds):
    """Redis's own clock ends a key."""
    say = functools.partial(world.runtime.journal.decide, STREAM, USER, lambda chat: chat.emit(_UNSEEN), "a-key")
    await say()
    await asyncio.sleep(seconds)
    with contextlib.suppress(Duplicate):
        await say()
    return seconds * (len(await world.events(e.SessionLinked)) == 1)


@in_a_world("HEARTBEATS_KEPT", times=3)
async def heartbeats(world, count):
    for number in range(count):
        await world.runtime.heartbeats.beat(Heartbeat("a", "turn", str(number), "a"))
    return len((await world.runtime.heartbeats.since(b"0-0"))[1])


async def _in_the_first_file(world):
    await Mover(world.runtime.journal).archive(everything=True)
    return world.runtime.log.archive.files()[0].last


@in_a_world("ARCHIVE_FILE_EVENTS", times=2)
async def file_events(world, count):
    await _emit(world, [_UNSEEN] * (count - 1))
    return await _in_the_first_file(world)


@in_a_world("ARCHIVE_FILE_BYTES", margin=limits.ARCHIVE_FILE_BYTES % _LARGE + 10 * _LARGE, slack=PAGE * _LARGE, times=4)
async def file_bytes(world, size):
    await _emit(world, [_SAID] * (size // _LARGE), Message("a" * _LARGE))
    return (await _in_the_first_file(world) - 1) * _LARGE


@in_a_world("EVENTS_KEPT_IN_REDIS", margin=1, times=2)
async def kept_in_redis(world, count):
    """A full file of older events is there to be moved."""
    await _emit(world, [_UNSEEN] * (limits.ARCHIVE_FILE_EVENTS + count - 1))
    return count * (not await Mover(world.runtime.journal).archive())


@in_a_world("ARCHIVE_ABOVE_BYTES", margin=2 * limits.MIB, times=3)
async def memory_in_use(world, size):
    await _emit(world, [_UNSEEN] * 1000)
    while await world.runtime.redis.used_memory() < size:
        await _emit(world, [_SAID] * 10, Message("a" * _LARGE))
    return size * (not await Mover(world.runtime.journal).archive())


@in_a_world("EXPLAINED_EVENTS", margin=10, slack=PAGE, times=2)
async def explained(world, count):
    turn = await _begin_turn(world)
    await world.decide(lambda chat: turns.start(chat, turn, "w", "default", "none"))
    await _emit(world, [_UNSEEN] * count)
    await world.finish()
    return count * (not (await explain(world.runtime, e.event_id(STREAM.name, turn))).gaps)


# Views


@in_a_world("REQUESTS_IN_VIEW", times=2)
async def requests(world, count):
    names = [f"R{n:05}" for n in range(count)]
    opened = (e.RequestOpened(name, "domain", "a", "a", "a", 1, 0, "ask", "a") for name in names)
    await _emit(world, [event for it in opened for event in (it, e.RequestExpired(it.request))])
    await world.runtime.views.catch_up()
    return len([request async for request in world.runtime.views.newest_requests()])


@in_a_world("USAGE_QUARTERS_IN_VIEW", lowered=100, times=5)
async def quarters(world, count):
    """Each quarter takes an append of its own."""
    for _ in range(count):
        world.now += QUARTER
        await _emit(world, [e.UsageRecorded(1, "a", "a", "claude", "a", e.Usage(1, 1))])
    await world.runtime.views.catch_up()
    return len(await world.runtime.views.usage.between(0, world.now))


@in_a_world("WINDOWS_IN_VIEW")
async def windows(world, count):
    await _emit(world, [e.WindowsReported(1, f"a{n}", "claude", (e.Window("a", 0.5),)) for n in range(count)])
    await world.runtime.views.catch_up()
    return len(await world.runtime.views.usage.readings())


# Observations, jobs and sessions


@in_a_world("OBSERVATIONS_IN_A_BATCH", times=100)
async def batch(world, count):
    await _emit(world, [e.Observed("a", "git")] * count, Observation("a"), OBSERVATIONS)
    state = await world.runtime.journal.state(OBSERVATIONS)
    assert len(state.waiting) + state.passed_over == count
    return len(state.waiting)


@in_a_world("OBSERVATIONS_SEARCHED", times=2)
async def searched(world, count):
    await _emit(world, [e.Observed("a", "git")], Observation("a"), OBSERVATIONS)
    await _emit(world, [e.ObserverMoved("a")] * (count - 1), stream=OBSERVATIONS)
    return count * len(await observers.observations(world.runtime, 1, only_new=False))


@in_a_world("REMINDERS", times=2, is_count=True)
async def reminded(world, count):
    event = Event("a", "a", "2026-06-02", "2026-06-03", all_day=True)
    due = [(0, e.ReminderPosted("a", str(n), world.now + 1), event) for n in range(count)]
    plan = functools.partial(reminders.Reminders(world.runtime)._post, "default", due)
    await world.runtime.journal.transact(OBSERVATIONS, USER, plan)
    return len(await world.events(e.ReminderPosted))


@in_a_world("JOB_LATE_SECONDS", times=100)
async def late_job(world, seconds):
    await world.add("a", every="1d", catchUp="skip")
    await (scheduler := world.start()).tick()
    world.now = (await world.state()).timetable.jobs["a"].due + seconds * 1000
    await scheduler.tick()
    return seconds * len(await world.slots())


async def _left_alone(world, seconds):
    await _begin_turn(world)
    await _emit(world, [_UNSEEN])
    await world.finish()
    world.now += seconds * 1000
    await world.start().tick()


@in_a_world("SESSION_SECONDS", margin=1, times=1000)
async def session(world, seconds):
    await _left_alone(world, seconds)
    return seconds * (not await world.events(e.SessionTimedOut))


class _Prompt(NamedTuple):
    text: str = ""


@in_a_world("SESSION_SUMMARY_CHARACTERS", times=200)
async def summary(world, length):
    await _left_alone(world, limits.SESSION_SECONDS)
    await world.finish(reply="Q" * length)
    turn, chat = await _begin_turn(world), await world.state()
    return (await session_timeout.with_summary(world.runtime, "default", chat, chat.turns[turn], _Prompt())).text.count(
        "Q"
    )


@in_a_world("BACKUP_LATE_SECONDS", margin=1, times=10)
async def late_backup(world, seconds):
    """An attempt began at its slot, and nothing more was heard of it."""
    world.configure(backup={"to": "backups"})
    settings = world.runtime.settings.current().file
    plan = settings.backup
    world.now = nightly.last_slot(settings, plan, world.now)
    await _emit(world, [e.BackupStarted(nightly.digest_of_plan(plan))], stream=SYSTEM)
    world.now += seconds * 1000
    return seconds * (await nightly.overdue(world.runtime) is None)


# A turn's network. Each verdict is handed to the gate as the proxy would, so nothing is looked up or reached.


async def _refused(world, count, *, is_apart=False):
    """The destinations of each card. With `is_apart`, each is a burst of its own."""
    turn, runtime = await _begin_turn(world), world.runtime
    await world.decide(lambda chat: turns.start(chat, turn, runtime.worker, "default", "bubblewrap"))
    agent = runtime.settings.current().agent("default")
    gate = egress._TurnGate(runtime, Caller("default", (await world.state()).turns[turn], agent, Secrets()), ())
    for number in range(count):
        await completes(gate.record(Verdict(Destination(f"a{number}.example.com", 443), False, NOT_LISTED, Rules())))
        while is_apart and not gate._gathering.done():
            await pass_time(1)
    await gate.close()
    return [opened.destinations for opened in await world.events(e.RequestOpened)]


@in_a_world("LOGGED_CONNECTIONS", times=5)
async def logged(world, count):
    await _refused(world, count)
    return len(await world.events(e.ConnectionDecided))


@in_a_world("DESTINATIONS_ON_A_CARD", times=25, is_count=True)
async def destinations(world, count):
    return max(map(len, await _refused(world, count)))


@in_a_world("DOMAIN_CARDS", times=100)
async def domain_cards(world, count):
    return len(await _refused(world, count, is_apart=True))


# What the web app reads


async def _page(world):
    return (await conversation.stretch(world.runtime, "default", None, debug=False)).items


async def _finds(world):
    return (await conversation.search(world.runtime, "default", "needle", None))[0]


@in_a_world("WEB_CHAT_ITEMS", times=100)
async def chat_items(world, count):
    await _emit(world, [_SAID] * count, Message("a"))
    return len(await _page(world))


@in_a_world("WEB_CHAT_CHARACTERS", times=100)
async def chat_characters(world, length):
    await _emit(world, [_SAID] * (length // 10_000), Message("a" * 10_000))
    return sum(len(item.text) for item in await _page(world))


@in_a_world("WEB_CHAT_EVENTS")
async def chat_events(world, count):
    await _needle(world, count)
    return count * len(await _page(world))


@in_a_world("WEB_FINDS", times=100)
async def finds(world, count):
    await _emit(world, [_SAID] * count, Message("needle"))
    return len(await _finds(world))


@in_a_world("WEB_SEARCHED_EVENTS", times=3)
async def search(world, count):
    await _needle(world, count)
    return count * len(await _finds(world))


@in_a_world("TIMELINE_PAGE_SEARCH", times=2)
async def timeline_search(world, count):
    await _needle(world, count)
    return count * len((await timeline.page(world.runtime, timeline.Query(grep="needle", last=1))).events)


@in_a_world("WEB_EDIT_BYTES", times=20)
async def edited(world, size):
    return len(edits._text_of(world.runtime, File("a", size, world.runtime.blobs.put(b"a" * size))) or "")


async def _upload(world):
    async def body():
        yield b"a"

    content = types.SimpleNamespace(iter_any=body)
    return await files.receive(
        types.SimpleNamespace(app={RUNTIME: world.runtime}, content_length=1, content=content), "a", 1
    )


@in_a_world("WEB_UPLOADS")
async def uploads(world, count):
    return sum(succeeds(files.uploaded, world.runtime, it) for it in [await _upload(world) for _ in range(count)])


@in_a_world("WEB_UPLOAD_SECONDS", margin=60, times=100)
async def upload_life(world, seconds):
    first = await _upload(world)
    world.now = wall_clock() + seconds * 1000
    await _upload(world)
    return seconds * succeeds(files.uploaded, world.runtime, first)
