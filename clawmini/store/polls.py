"""How each observer's last poll went. A poll that finds nothing is no event, so this is all that is kept of it."""

import asyncio

import msgspec

from clawmini.store.connection import Connection
from clawmini.store.identity import Sealer


class Poll(msgspec.Struct, frozen=True):
    """`serves` is the number of the last call for a poll that came before this one began."""

    at: int
    serves: int
    observations: int = 0
    problem: str = ""


class Polls:
    """`called` is set by a call from this process. A worker without observers listens to nothing in Redis."""

    def __init__(self, redis: Connection, sealer: Sealer) -> None:
        self.called = asyncio.Event()
        self._redis = redis
        self._sealer = sealer
        self._polls, self._calls, self._wakes = (redis.key(f"polls:{name}") for name in ("last", "calls", "wakes"))

    async def last(self, names: list[str]) -> dict[str, Poll]:
        stored = await self._redis.call("HMGET", self._polls, *names) if names else []
        found = {
            name: self._sealer.unwrap(f"poll {name}", each, Poll) for name, each in zip(names, stored, strict=True)
        }
        return {name: poll for name, poll in found.items() if poll}

    async def note(self, name: str, poll: Poll) -> None:
        await self._redis.call("HSET", self._polls, name, self._sealer.wrap(f"poll {name}", poll))

    async def call_for(self, name: str) -> int:
        number: int = await self._redis.call("HINCRBY", self._calls, name, 1)
        await self._redis.call("XADD", self._wakes, "MAXLEN", 1, "*", "observer", name)
        self.called.set()
        return number

    async def calls(self, names: list[str]) -> dict[str, int]:
        stored = await self._redis.call("HMGET", self._calls, *names) if names else []
        return {name: int(each) if each and each.isdigit() else 0 for name, each in zip(names, stored, strict=True)}

    async def wait_for_call(self, seen: bytes, seconds: float) -> bytes:
        """Return what to give as `seen` next time."""
        block = max(1, int(seconds * 1000))
        found = await self._redis.call("XREAD", "BLOCK", block, "STREAMS", self._wakes, seen, blocks_for=seconds)
        return bytes(found[0][1][-1][0]) if found else seen
