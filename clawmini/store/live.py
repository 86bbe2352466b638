"""Text as an agent writes it. It travels by pub/sub and is not kept: the finished reply is in the log."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from clawmini.core.errors import Unavailable
from clawmini.store.connection import RETRY_SECONDS, Connection
from clawmini.store.identity import Sealer


class Piece(msgspec.Struct, frozen=True):
    turn: int
    text: str


class Live:
    def __init__(self, redis: Connection, sealer: Sealer) -> None:
        self._redis = redis
        self._sealer = sealer

    async def publish(self, chat: str, turn: int, text: str) -> None:
        name = f"live:{chat}"
        with contextlib.suppress(Unavailable):
            await self._redis.call("PUBLISH", self._redis.key(name), self._sealer.wrap(name, Piece(turn, text)))

    async def follow(self, chat: str) -> AsyncGenerator[Piece, None]:
        """Redis drops a subscriber that falls far behind. It then goes on from whatever comes next."""
        name = f"live:{chat}"
        while True:
            with contextlib.suppress(RedisError, OSError):
                async with Redis(connection_pool=self._redis.pool).pubsub(ignore_subscribe_messages=True) as channel:
                    await channel.subscribe(self._redis.key(name))
                    async for message in channel.listen():
                        if piece := self._sealer.unwrap(name, message["data"], Piece):
                            yield piece
            await asyncio.sleep(RETRY_SECONDS)
