"""A worker that is full of parents still has places for their children."""

import asyncio

from clawmini.core import limits, subagents
from clawmini.store.connection import Connection
from clawmini_workers.queue import Job, Worker, enqueue
from tests.subagents.test_rules import Story


async def test_parents_that_block_leave_places_for_each_level_below(outside_redis):
    story = Story()
    child = story.start(story.spawn("child"))
    family = [2, child, story.spawn("grandchild", by=child)]
    redis, started = Connection.to(outside_redis.url, "prefix"), []
    is_full, may_end = asyncio.Event(), asyncio.Event()

    async def block(chat, run):
        started.append(int(run))
        if len(started) == limits.RUNS_PER_WORKER:
            is_full.set()
        await may_end.wait()

    worker = Worker(redis, "turns", block)
    for turn in family:
        below = subagents.levels_below(story.state, story.state.turns[turn])
        await enqueue(redis, [Job("turns", f"c{n}", str(turn), below) for n in range(limits.RUNS_PER_WORKER)], "now")
        await worker.start_jobs(await worker.pool.zrange(worker.queue_name, 0, -1))
    await is_full.wait()

    may_end.set()
    assert await worker.drain(30)
    await redis.close()
    assert [started.count(turn) for turn in family] == [56, 4, 4]
