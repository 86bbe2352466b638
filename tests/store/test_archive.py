import asyncio
import gzip
import itertools
import random
import shutil

import pytest

from clawmini.core.errors import Damaged, Unavailable
from clawmini.store import archive as archive_module
from clawmini.store import states
from clawmini.store.entries import Entry, Flaw
from clawmini.store.log import RequestIdTaken
from clawmini.store.shortfall import emptied, shortfall
from clawmini_workers.archivist import Archivist
from tests.store.histories import STREAMS, archive, happen, readings, shrink, views
from tests.store.story import MAIN, OTHER, accept_loss, ask, say, verify

on_a_real_server = pytest.mark.parametrize("store", ["redis-server"], indirect=True)


@pytest.fixture
async def lived(store, monkeypatch):
    shrink(monkeypatch)
    await happen(store.process(), random.Random(1), 50)
    return store


def files(store):
    return sorted((store.workspace.state / "archive").glob("*.gz"))


def in_redis(store):
    return sum(store.raw.xlen(store.key(stream.name)) for stream in STREAMS), store.raw.xlen(store.key("feed"))


def flush(store):
    store.raw.delete(*store.raw.keys(store.key("*")))


async def test_every_reader_sees_the_same_across_the_boundary_and_every_head_stays_appendable(lived):
    warm = lived.processes[0]
    before = await readings(warm), await views(warm)
    total = before[0][0]

    await Archivist(lived.process()).look()
    assert in_redis(lived) == (total - 37 * len(files(lived)),) * 2
    assert 11 <= in_redis(lived)[0] < 11 + 37
    assert (await readings(warm), await views(warm)) == before

    await archive(lived.process())
    assert in_redis(lived) == (0, 0)
    assert not lived.raw.exists(lived.key("request-index"), *(lived.key(f"state:{s.name}") for s in STREAMS))
    assert lived.raw.hlen(lived.key("view:requests")) == 4
    for runtime in (warm, lived.process()):
        assert (await readings(runtime), await views(runtime)) == before
    assert sum(len(gzip.decompress(path.read_bytes()).splitlines()) - 2 for path in files(lived)) == total

    with pytest.raises(RequestIdTaken):
        await ask(warm, before[1][0][-1].id, MAIN)
    for runtime, stream in zip((warm, lived.process()), STREAMS, strict=False):
        assert await say(runtime, stream=stream) > 10
    assert [link.position for link in await warm.log.links(total - 1)][:3] == [total, total + 1, total + 2]
    assert (await verify(lived.process())).ok


@on_a_real_server
async def test_readers_and_writers_notice_no_move_that_is_under_way(lived):
    writing = asyncio.create_task(happen(lived.process(), random.Random(2), 60))

    async def move(runtime):
        while not writing.done():
            await archive(runtime)

    async def read(runtime):
        name = STREAMS[0].name
        while not writing.done():
            feed = [(position, type(item)) async for position, item in runtime.history.read()]
            assert feed == [(position, Entry) for position in range(1, len(feed) + 1)]
            numbers = [entry.record.seq async for entry in runtime.log.backwards(name, page=3)]
            assert numbers == list(range(len(numbers), 0, -1))
            await lived.process().journal.state(STREAMS[1])

    await asyncio.gather(writing, move(lived.process()), move(lived.process()), read(lived.process()))

    assert len(files(lived)) > 6
    assert await lived.process().log.damage() == {}
    assert (await verify(lived.process())).ok


class Crash(BaseException):
    pass


def crash_at(step, runtime, monkeypatch):
    """Die just before or just after one of the steps that change something."""
    steps = itertools.count()

    def perhaps():
        if next(steps) == step:
            raise Crash

    def fatal(work):
        def wrapped(*arguments, **options):
            perhaps()
            work(*arguments, **options)
            perhaps()

        return wrapped

    async def run(*arguments, run=runtime.redis.run):
        perhaps()
        result = await run(*arguments)
        perhaps()
        return result

    monkeypatch.setattr(archive_module, "write_atomically", fatal(archive_module.write_atomically))
    monkeypatch.setattr(runtime.log.archive, "announce", fatal(runtime.log.archive.announce))
    monkeypatch.setattr(runtime.redis, "run", run)


@on_a_real_server
@pytest.mark.parametrize("step", range(8))
async def test_a_crash_at_any_step_of_a_move_loses_and_repeats_nothing(lived, step):
    warm, dying = lived.processes[0], lived.process()
    before = await readings(warm)
    with pytest.MonkeyPatch.context() as patch:
        crash_at(step, dying, patch)
        with pytest.raises(Crash):
            await archive(dying)

    assert await readings(warm) == before
    assert (await verify(lived.process())).events == before[0]
    await archive(lived.process())
    assert in_redis(lived) == (0, 0)
    assert await readings(lived.process()) == before
    assert (await verify(lived.process())).ok


@on_a_real_server
async def test_redis_keeps_the_events_of_a_file_that_does_not_read_back(lived, monkeypatch):
    write, before = archive_module.write_atomically, in_redis(lived)
    monkeypatch.setattr(archive_module, "write_atomically", lambda path, data, mode: write(path, data[:-1], mode))

    with pytest.raises(Unavailable, match="Redis still holds"):
        await archive(lived.process())
    assert in_redis(lived) == before


def swap(paths):
    first, second = paths[1].read_bytes(), paths[2].read_bytes()
    paths[1].write_bytes(second)
    paths[2].write_bytes(first)


HARM = {
    "a damaged block": (lambda paths: paths[1].write_bytes(paths[1].read_bytes()[:-20] + bytes(20)), 1),
    "an emptied file": (lambda paths: paths[1].write_bytes(b""), 1),
    "a longer file": (lambda paths: paths[1].write_bytes(paths[1].read_bytes() + b"\0"), 1),
    "two swapped files": (swap, 1),
    "the first file deleted": (lambda paths: paths[0].unlink(), 0),
    "a file deleted": (lambda paths: paths[1].unlink(), 1),
    "the last file deleted": (lambda paths: paths[-1].unlink(), -1),
}


@on_a_real_server
@pytest.mark.parametrize("name", HARM)
async def test_a_bad_file_is_named_the_rest_is_read_and_it_can_be_put_back_or_done_without(lived, name):
    harm, which = HARM[name]
    await archive(lived.process())
    paths, before = files(lived), await readings(lived.process())
    saved = {path: path.read_bytes() for path in paths}
    harm(paths)

    verdict = await verify(lived.process())
    assert paths[which].name in verdict.findings[0].problem
    read = [found async for found in lived.process().history.read()]
    sound = [found for found in read if isinstance(found[1], Entry)]
    assert len(before[1]) > len(sound) >= len(before[1]) - 37 * (2 if harm is swap else 1)
    assert all(found in before[1] for found in sound)
    assert which == -1 or paths[which].name in next(item.what for _, item in read if isinstance(item, Flaw))

    for path, data in saved.items():
        path.write_bytes(data)
    assert (await verify(lived.process())).ok
    assert await readings(lived.process()) == before

    harm(paths)
    await accept_loss(lived.process())
    await happen(lived.process(), random.Random(3), 5)
    await archive(lived.process())
    assert in_redis(lived) == (0, 0)
    assert (await verify(lived.process())).ok


DAMAGE = {
    "a lost event": lambda store: store.raw.xdel(store.key("chat:a"), "4-0"),
    "a lost link": lambda store: store.raw.xdel(store.key("feed"), "9-0"),
    "a forged event": lambda store: store.rewrite("chat:a", lambda e: [*e[:3], (b"3-1", e[2][1]), *e[3:]]),
    "a forged link": lambda store: store.raw.xadd(store.key("feed"), {"nonsense": 1}),
}


@on_a_real_server
@pytest.mark.parametrize("name", DAMAGE)
async def test_damage_in_redis_is_not_moved_out_of_sight_until_it_is_accepted(lived, name):
    await lived.process().history.lay_waypoints()
    DAMAGE[name](lived)
    with pytest.raises(Damaged):
        await archive(lived.process())

    await accept_loss(lived.process())
    runtime = lived.process()
    before = await runtime.log.page("chat:a", 1), (await verify(runtime)).events
    await archive(runtime)

    assert in_redis(lived) == (0, 0)
    assert await runtime.log.page("chat:a", 1) == [item for item in before[0] if isinstance(item, Entry)]
    verdict = await verify(lived.process())
    assert (verdict.ok, verdict.events) == (True, before[1])


@on_a_real_server
@pytest.mark.parametrize("harm", ["its content is missing", "does not follow"])
async def test_a_sealed_event_that_is_not_whole_or_not_in_its_chain_stops_a_move(store, harm):
    await say(store.process())
    key = store.key("chat:main")
    start, feed = store.raw.xrange(key), store.raw.xrange(store.key("feed"))
    await say(store.process(), "taken back")
    [(_, taken_back)] = store.raw.xrange(key, "3", "3")
    store.rewrite("chat:main", lambda _: start)
    store.rewrite("feed", lambda _: feed)
    for said in ("in its place", "after it"):
        await say(store.process(), said)
    whole = store.raw.xrange(key)
    emptied_out = {name: value for name, value in whole[2][1].items() if name != b"content"}
    store.rewrite("chat:main", lambda _: [*start, (b"3-0", emptied_out if "content" in harm else taken_back), whole[3]])

    with pytest.raises(Damaged, match=harm):
        await archive(store.process())
    assert files(store) == []

    await accept_loss(store.process())
    await archive(store.process())
    assert store.raw.xlen(key) == 0
    assert (await verify(store.process())).ok


@on_a_real_server
async def test_the_past_is_the_same_with_waypoints_that_are_fresh_gone_forged_or_of_another_version(store, monkeypatch):
    shrink(monkeypatch)
    chance, ticks = random.Random(4), itertools.count(0, 10)
    runtime = store.process()
    monkeypatch.setattr(runtime.journal, "_clock", lambda: next(ticks) + chance.randrange(50))
    await happen(runtime, chance, 50)
    await archive(runtime, everything=False)
    records = [item.record async for _, item in runtime.history.read()]
    cache = store.workspace.state / "cache"

    async def check():
        history = store.process().history
        for position in chance.sample(range(1, len(records) + 1), 8):
            record, past = records[position - 1], records[:position]
            assert await history.position_of(record.stream, record.seq) == position
            assert await history.heads_at(position) == {it.stream: it.seq for it in past}
            later = (at for at, it in enumerate(records) if it.time > record.time)
            assert await history.position_at(record.time) == next(later, len(records))
            stream = next(stream for stream in STREAMS if stream.name == record.stream)
            state = stream.initial
            for earlier in (it for it in past if it.stream == stream.name):
                state = stream.evolve(state, earlier)
            assert await history.state_at(stream, record.seq) == state
        assert await history.position_of("chat:a", 10**6) is None
        assert await history.position_at(-1) == 0

    await check()
    shutil.rmtree(cache)
    await check()
    for path in cache.glob("*/*"):
        path.write_bytes(path.read_bytes().replace(b"pending", b"running").replace(b'"chat:a":', b'"chat:z":'))
    await check()
    monkeypatch.setattr(states, "_CACHE_VERSION", -1)
    await check()


@on_a_real_server
async def test_a_question_about_the_past_reads_only_the_events_near_it(lived, monkeypatch):
    runtime, read = lived.process(), set()
    await archive(runtime)
    block = runtime.log.archive.block
    monkeypatch.setattr(runtime.log.archive, "block", lambda file, n: read.add(file) or block(file, n))
    last = await runtime.log.last_seq("chat:a")

    await runtime.history.heads_at(await runtime.history.position_of("chat:a", last))
    await runtime.history.state_at(STREAMS[0], last)

    assert read
    assert runtime.log.archive.files()[0] not in read


async def test_an_empty_redis_is_told_of_and_goes_on_after_the_archive_only_once_the_loss_is_accepted(store):
    runtime = store.process()
    await say(runtime, stream=OTHER)
    await say(runtime)
    await archive(runtime)
    await say(runtime)
    await runtime.journal.flush()
    assert await shortfall(runtime.log, runtime.journal.checkpoints) is None
    flush(store)

    runtime = store.process()
    said = await shortfall(runtime.log, runtime.journal.checkpoints)
    for words in ("come back empty", "lacks 1 event of 1 stream", "first 4 events", "clawmini restore", "accept-loss"):
        assert words in said
    with pytest.raises(Damaged):
        await say(runtime)
    assert await say(runtime, stream=OTHER) == 3

    await accept_loss(runtime)
    assert await say(runtime) == 5
    assert [link.position for link in await runtime.log.links(0)] == list(range(1, 8))
    assert (await verify(runtime)).ok


async def test_an_empty_redis_is_told_of_though_the_archive_holds_everything(store):
    runtime = store.process()
    assert await emptied(runtime.log) is None
    await say(runtime)
    await archive(runtime)
    assert await emptied(runtime.log) is None
    flush(store)

    assert "come back empty. The archive holds 2 events" in await emptied(runtime.log)
