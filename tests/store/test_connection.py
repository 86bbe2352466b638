"""What the connection relies on in its library."""

from clawmini.store.connection import Connection


async def test_a_connection_that_redis_closed_while_it_was_idle_fails_no_call(outside_redis):
    redis, other = Connection.to(outside_redis.url, "prefix"), Connection.to(outside_redis.url, "prefix")
    first = await redis.call("CLIENT ID")
    assert await other.call("CLIENT KILL", "ID", first) == 1
    await other.call("PING")  # By its answer, the loop has seen the close.

    assert await redis.call("CLIENT ID") != first
    await redis.close()
    await other.close()
