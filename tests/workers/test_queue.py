"""What the queue module relies on in arq. An upgrade of arq must keep these passing."""

import asyncio
import json

from clawmini.store.connection import Connection
from clawmini_workers import queue
from clawmini_workers.queue import Job, Worker, enqueue


async def test_a_job_wakes_one_worker_without_a_poll_and_leaves_no_key(outside_redis, monkeypatch):
    monkeypatch.setattr(queue, "_POLL_SECONDS", 1000)
    redis, raw, handled = Connection.to(outside_redis.url, "prefix"), outside_redis.client(), asyncio.Queue()
    await enqueue(redis, [Job("turns", "main", "1")], "early")
    assert json.loads(raw.get("prefix:arq:job:main/1@early"))["a"] == ["main", "1"]

    workers = [Worker(redis, "turns", lambda *job: handled.put(job)) for _ in range(2)]
    tasks = [asyncio.create_task(worker.take_jobs()) for worker in workers]
    assert await handled.get() == ("main", "1")
    await enqueue(redis, [Job("turns", "main", "2"), Job("turns", "main", "2")], "later")
    assert await handled.get() == ("main", "2")

    for task, worker in zip(tasks, workers, strict=True):
        task.cancel()
        assert await worker.drain(30)
    assert handled.empty()
    assert raw.keys() == []
    await asyncio.gather(*tasks, return_exceptions=True)
    await redis.close()


async def test_a_job_is_never_written_to_disk(outside_redis):
    redis, raw, handled = Connection.to(outside_redis.url, "prefix"), outside_redis.client(), asyncio.Queue()
    raw.set("proof", 1)
    written = raw.info("persistence")["aof_current_size"]
    assert written > 0

    worker = Worker(redis, "turns", lambda *job: handled.put(job))
    task = asyncio.create_task(worker.take_jobs())
    await enqueue(redis, [Job("turns", "main", "1")], "once")
    assert await handled.get() == ("main", "1")
    task.cancel()
    assert await worker.drain(30)

    assert raw.keys() == [b"proof"]
    assert raw.info("persistence")["aof_current_size"] == written
    await asyncio.gather(task, return_exceptions=True)
    await redis.close()
