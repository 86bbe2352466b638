"""The job queue, and the only module that knows arq.

A job is a hint to look at the log. Losing one is harmless, because the dispatcher's sweep sends it again, and so is
running one twice, because the claim is an append. So jobs are never retried, keep no results and expire soon,
and Redis keeps them in memory only: a job then waits for no disk.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import arq.worker
import msgspec
from arq.connections import ArqRedis
from arq.constants import job_key_prefix
from arq.jobs import serialize_job
from arq.utils import timestamp_ms
from redis.asyncio.client import Pipeline
from redis.exceptions import RedisError

from clawmini.core import limits
from clawmini.core.errors import Unavailable
from clawmini.store.connection import RETRY_SECONDS, Argument, Connection, Script

Queue = Literal["turns", "policies"]
Handler = Callable[[str, str], Awaitable[None]]

_FUNCTION = "look"
_LEVEL = "+"  # A job's id ends with one for each level below it, since a worker sees only the id before it takes a job.
_JOB_LIFETIME_MS = 60_000
_POLL_SECONDS = 5

# What ArqRedis.enqueue_job writes, in one round trip instead of four, and with a call to wake the workers.
_ENQUEUE = Script("""
redis.set_repl(redis.REPL_NONE)
local now, lifetime = tonumber(ARGV[1]), tonumber(ARGV[2])
for index = 0, #KEYS / 2 - 1 do
  local queue, job, id, data = KEYS[2 * index + 1], KEYS[2 * index + 2], ARGV[2 * index + 3], ARGV[2 * index + 4]
  redis.call('ZREMRANGEBYSCORE', queue, '-inf', now - lifetime)
  if redis.call('SET', job, data, 'NX', 'PX', lifetime) then
    redis.call('ZADD', queue, now, id)
    redis.call('PUBLISH', queue, id)
  end
end
""")
_TAKE = Script("""
redis.set_repl(redis.REPL_NONE)
redis.call('ZREM', KEYS[1], ARGV[1])
return redis.call('GETDEL', KEYS[2])
""")


class Job(msgspec.Struct, frozen=True):
    """`run` is a turn's number or a request's id. `levels_below` counts those of subagents that it may wait for."""

    queue: Queue
    chat: str
    run: str
    levels_below: int = 0


async def enqueue(redis: Connection, jobs: list[Job], occasion: str) -> None:
    """A job's id is its work and the `occasion`, so a job that a killed worker still holds blocks no later one."""
    now = timestamp_ms()
    keys: list[str] = []
    arguments: list[Argument] = [now, _JOB_LIFETIME_MS]
    for job in jobs:
        job_id = f"{job.chat}/{job.run}@{occasion}" + _LEVEL * job.levels_below
        keys += [redis.key(f"arq:{job.queue}"), _job_key(redis, job_id)]
        arguments += [
            job_id,
            serialize_job(_FUNCTION, (job.chat, job.run), {}, None, now, serializer=msgspec.json.encode),
        ]
    await redis.run(_ENQUEUE, keys, arguments)


def _job_key(redis: Connection, job_id: str) -> str:
    return redis.key(f"arq:job:{job_id}")


class _Taking(Pipeline):
    """Stands in for the transaction in which arq reads a job and counts its tries.

    A job that is never retried can be removed as it is read. That keeps a rival out, and leaves nothing to finish.
    """

    def __init__(self, redis: Connection, queue_key: str) -> None:
        super().__init__(redis.pool, {}, True, None)
        self._redis, self._queue_key = redis, queue_key

    async def execute(self, raise_on_error: bool = True) -> Any:
        (_get, arqs_key), _options = self.command_stack[0]
        job_id = str(arqs_key).removeprefix(job_key_prefix)
        job = await self._redis.run(_TAKE, [self._queue_key, _job_key(self._redis, job_id)], [job_id])
        return job, 1, True


class _Client(ArqRedis):
    def __init__(self, redis: Connection, queue_key: str) -> None:
        super().__init__(redis.pool)
        self._redis, self._queue_key = redis, queue_key

    def pipeline(self, transaction: bool = True, shard_hint: str | None = None) -> Pipeline:
        return _Taking(self._redis, self._queue_key)


class Worker(arq.worker.Worker):
    """An arq worker that is woken when a job arrives, instead of polling for it."""

    def __init__(self, redis: Connection, queue: Queue, handle: Handler) -> None:
        async def look(ctx: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
            await handle(*args)

        queue_key = redis.key(f"arq:{queue}")
        super().__init__(
            [arq.worker.func(look, name=_FUNCTION, max_tries=1)],
            queue_name=queue_key,
            redis_pool=_Client(redis, queue_key),
            handle_signals=False,
            max_jobs=limits.RUNS_PER_WORKER,
            keep_result=0,
            retry_jobs=False,
            job_serializer=msgspec.json.encode,
            job_deserializer=msgspec.json.decode,
        )
        # Deadlines are decisions in the log. Only arq's constructor insists on a number.
        self.job_timeout_s = None  # type: ignore[assignment]
        self._redis = redis

    async def take_jobs(self) -> None:
        """Run until cancelled. Jobs that have started go on after that."""
        while True:
            with contextlib.suppress(RedisError, OSError):
                async with self.pool.pubsub(ignore_subscribe_messages=True) as wakes:
                    async with asyncio.timeout(limits.REDIS_CALL_SECONDS):
                        await wakes.subscribe(self.queue_name)
                    while True:
                        async with asyncio.timeout(_POLL_SECONDS + limits.REDIS_CALL_SECONDS):
                            wake = await wakes.get_message(timeout=_POLL_SECONDS)
                            if wake:
                                await self.start_jobs([wake["data"]])
                            else:  # The subscription is new, or all has been quiet: a call may have been missed.
                                await self.start_jobs(await self.pool.zrange(self.queue_name, 0, self.queue_read_limit))
            await self._redis.drop_idle_connections()
            await asyncio.sleep(RETRY_SECONDS)

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        """arq's own method locks each job first, in four round trips. Taking it keeps a rival out as well."""
        for job_id in (name.decode(errors="replace") for name in job_ids):
            # Places are kept free for children, or parents that wait for them could take all.
            kept_free = limits.SUBAGENTS_AT_ONCE * (len(job_id) - len(job_id.rstrip(_LEVEL)))
            if job_id not in self.tasks and len(self.tasks) < self.max_jobs - kept_free:
                self.tasks[job_id] = self.loop.create_task(self._run(job_id))

    async def _run(self, job_id: str) -> None:
        try:
            with contextlib.suppress(Unavailable):
                await self.run_job(job_id, timestamp_ms())
        finally:
            del self.tasks[job_id]

    async def finish_job(self, *_: Any, **__: Any) -> None:
        """Taking the job has removed it."""

    finish_failed_job = finish_job

    async def drain(self, seconds: float) -> bool:
        """Wait for the running jobs. Return whether all have ended."""
        if self.tasks:
            await asyncio.wait(list(self.tasks.values()), timeout=seconds)
        return not self.tasks
