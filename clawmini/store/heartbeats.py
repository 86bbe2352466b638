"""Signs of life from running turns and actions, in a capped stream outside the chain and the feed."""

from typing import Literal

import msgspec

from clawmini.core import limits
from clawmini.store.connection import Connection


class Heartbeat(msgspec.Struct, frozen=True, tag=True):
    """`run` is a turn's number or a request's id."""

    chat: str
    kind: Literal["turn", "action"]
    run: str
    worker: str


class Heartbeats:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._key = redis.key("heartbeats")

    async def beat(self, heartbeat: Heartbeat) -> None:
        event = msgspec.json.encode(heartbeat)
        await self._redis.call("XADD", self._key, "MAXLEN", limits.HEARTBEATS_KEPT, "*", "event", event)

    async def position(self) -> bytes:
        last = await self._redis.call("XREVRANGE", self._key, "+", "-", "COUNT", 1)
        return bytes(last[0][0]) if last else b"0-0"

    async def since(self, position: bytes, wait: float = 0) -> tuple[bytes, list[Heartbeat]]:
        block = ("BLOCK", int(wait * 1000)) if wait else ()
        found = await self._redis.call("XREAD", *block, "STREAMS", self._key, position, blocks_for=wait)
        beats = []
        for entry_id, fields in found[0][1] if found else ():
            position = entry_id
            try:
                beats.append(msgspec.json.decode(fields.get(b"event", b""), type=Heartbeat))
            except msgspec.DecodeError:
                continue
        return position, beats
