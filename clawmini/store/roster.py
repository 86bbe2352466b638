"""What the roles report of themselves: that they can write to Redis, and how far each reader has come."""

import msgspec

from clawmini.store.connection import Connection, Script

# Two copies of a reader may both save. Each saves a consistent whole, and the one that is further on wins.
_SAVE = Script("""
local stored = tonumber(redis.call('HGET', KEYS[1], 'position')) or -1
if tonumber(ARGV[1]) >= stored then redis.call('HSET', KEYS[1], 'position', ARGV[1], 'results', ARGV[2]) end
""")


class Report(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    pid: int
    host: str
    roles: list[str]
    seen_at: int


class Roster:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._key = redis.key("processes")

    async def report(self, report: Report) -> None:
        await self._redis.call("HSET", self._key, report.id, msgspec.json.encode(report))

    async def prove_writable(self) -> None:
        await self._redis.call("SET", self._redis.key("probe"), 1, "EX", 60)

    async def strike(self, process_id: str) -> None:
        await self._redis.call("HDEL", self._key, process_id)

    async def reports(self) -> list[Report]:
        reports = []
        for stored in await self._redis.call("HVALS", self._key):
            try:
                reports.append(msgspec.json.decode(stored, type=Report))
            except msgspec.DecodeError:
                continue
        return reports

    async def save_position(self, reader: str, position: int, results: bytes) -> None:
        await self._redis.run(_SAVE, [self._redis.key(f"reader:{reader}")], [position, results])

    async def forget_position(self, reader: str) -> None:
        await self._redis.call("DEL", self._redis.key(f"reader:{reader}"))

    async def position(self, reader: str) -> tuple[int, bytes]:
        position, results = await self._redis.call("HMGET", self._redis.key(f"reader:{reader}"), "position", "results")
        return (int(position), results or b"") if position and position.isdigit() else (0, b"")
