"""A connection that closes at the worst moment, on the loop that the server runs. That must not break a role."""

import asyncio

import pytest
import uvloop
from redis.exceptions import RedisError

from clawmini.store.connection import Connection


def test_a_write_to_a_connection_that_has_just_closed_is_an_ordinary_outage(real_server):
    async def run():
        redis = Connection.to(real_server.url, "test")
        await redis.call("PING")
        connection = await redis.pool.get_connection()
        connection._writer.transport.abort()
        await connection._writer.wait_closed()

        with pytest.raises(RedisError):
            await connection.send_command("PING")

        await redis.pool.release(connection)
        assert await redis.call("PING")
        await redis.close()

    uvloop.run(run())


def test_a_task_that_is_cancelled_while_it_drops_connections_takes_no_other_with_it(real_server):
    async def run(steps):
        redis = Connection.to(real_server.url, "test")
        await redis.call("PING")
        cancelled, other = (asyncio.create_task(redis.drop_idle_connections()) for _ in range(2))
        for _ in range(steps):
            await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait([cancelled, other])
        await redis.close()
        return other.cancelled()

    assert not any(uvloop.run(run(steps)) for steps in range(5))
