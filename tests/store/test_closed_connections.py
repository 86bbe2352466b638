"""A connection that closes at the worst moment, on the loop that the server runs. That must not break a role."""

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
