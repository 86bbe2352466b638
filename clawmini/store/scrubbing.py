"""Getting trimmed entries out of Redis's memory and files, where they linger."""

import asyncio
import os
from typing import Any

from redis.exceptions import ResponseError

from clawmini.core.errors import Unavailable
from clawmini.store.connection import URL_VARIABLE, Connection, Script

_POLL_SECONDS = 0.05

# Redis only marks a trimmed entry that shares a node with a live one, and saves such nodes to its files as they are.
_COMPACT = Script("""
local entries = redis.call('XRANGE', KEYS[1], '-', '+')
if #entries == 0 then return end
redis.call('DEL', KEYS[1])
for _, entry in ipairs(entries) do redis.call('XADD', KEYS[1], entry[1], unpack(entry[2])) end
""")


async def scrub(redis: Connection, streams: list[str]) -> list[str]:
    """Return what could not be reached, for people to read."""
    for stream in streams:
        await redis.run(_COMPACT, [redis.key(stream)], [])
    is_outside = bool(os.environ.get(URL_VARIABLE))
    unreached = ["The replicas, backups and slow log of your own Redis server."] if is_outside else []
    try:
        info = await _when_idle(redis)
        if info.get("aof_enabled"):
            await _rewrite(redis, "BGREWRITEAOF", "aof_last_bgrewrite_status")
        if not is_outside:
            await redis.call("SLOWLOG RESET")
        elif info.get("rdb_saves") or (await redis.call("CONFIG GET", "save")).get("save"):
            await _rewrite(redis, "BGSAVE", "rdb_last_bgsave_status")
    except Unavailable as outage:
        if not isinstance(outage.__cause__, ResponseError):
            raise
        unreached.append(
            f"Redis's own files, which may still hold it: Redis refused to write them again ({outage.__cause__}). "
            "Have its operator run BGREWRITEAOF and BGSAVE."
        )
    return unreached


async def _when_idle(redis: Connection) -> dict[str, Any]:
    """A rewrite that began before the trim would copy the content once more."""
    while True:
        info: dict[str, Any] = await redis.call("INFO", "persistence")
        if not any(map(info.get, ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"))):
            return info
        await asyncio.sleep(_POLL_SECONDS)


async def _rewrite(redis: Connection, command: str, status: str) -> None:
    await redis.call(command)
    if (await _when_idle(redis)).get(status) != "ok":
        raise Unavailable("Redis could not write its files again. Make room on its disk; the erasure then goes on.")
