"""The one way to Redis: every call has a deadline, and every failure to get an answer is `Unavailable`."""

import asyncio
import contextlib
import hashlib
from collections.abc import Sequence
from typing import Any

import hiredis
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import AuthenticationError, NoScriptError, RedisError
from redis.exceptions import ConnectionError as RedisConnectionError

from clawmini.core import limits, text
from clawmini.core.errors import SettingsError, Unavailable

URL_VARIABLE = "CLAWMINI_REDIS_URL"
MEMORY_VARIABLE = "CLAWMINI_REDIS_MAXMEMORY"
RETRY_SECONDS = 0.25  # How soon anything that waits out an outage tries again.
_OLDEST_VERSION = (7, 0)
_NEARLY_FULL = 0.8
_MORE_MEMORY = (
    f"Raise its `maxmemory`: for the private Redis, run `clawmini down` and start with {MEMORY_VARIABLE}=4gb."
)

Argument = bytes | str | int | float


class OutOfRoom(Unavailable):
    """Redis can be read, and not written."""


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


class _OnUvloop(AbstractConnection):
    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        """uvloop refuses a write to a connection that has just closed with an error that the library does not know."""
        try:
            await super().send_packed_command(command, check_health)
        except RuntimeError as error:
            raise RedisConnectionError("the connection was closed") from error

    async def disconnect(self, nowait: bool = False) -> None:
        """Never wait. Two tasks would share that wait, and the cancelling of one would cancel the other."""
        await super().disconnect(nowait=True)


class _Pool(ConnectionPool):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.connection_class = type("Connection", (_OnUvloop, self.connection_class), {})

    async def get_connection(self, *_: Any, **__: Any) -> AbstractConnection:
        """The library would try a read first, which costs more than most commands. The loop has seen any close."""
        connection: AbstractConnection = self.get_available_connection()  # type: ignore[no-untyped-call]
        reader = connection._reader
        if reader and (reader.at_eof() or reader.exception()):
            await connection.disconnect(nowait=True)  # This never waits, and sending connects again.
        return connection


class Connection:
    """Every key starts with `prefix`, so that workspaces can share a server."""

    def __init__(self, pool: ConnectionPool, prefix: str) -> None:
        self.pool = pool
        self.prefix = prefix
        self._client = Redis(connection_pool=pool)

    @classmethod
    def to(cls, url: str, prefix: str) -> "Connection":
        try:
            return cls(_Pool.from_url(url, **({} if url.startswith("unix") else {"socket_keepalive": True})), prefix)
        except ValueError:
            raise SettingsError(
                f"{URL_VARIABLE} is not a Redis address. Write it like redis://:PASSWORD@example.com:6379/0 "
                "or unix:///path/to/redis.sock."
            ) from None

    def key(self, name: str) -> str:
        return f"{self.prefix}:{name}"

    async def call(self, name: str, *arguments: Argument, blocks_for: float = 0, as_sent: bool = False) -> Any:
        """With `as_sent`, the answer has Redis's own shape, and the library makes no dicts of it."""
        packed = hiredis.pack_command((*name.split(), *arguments))  # type: ignore[arg-type]
        try:
            async with asyncio.timeout(limits.REDIS_CALL_SECONDS + blocks_for):
                connection = await self.pool.get_connection()
                try:  # The library's `execute_command` would pack it in Python.
                    await connection.send_packed_command(packed)
                    return await self._client.parse_response(connection, "" if as_sent else name)
                finally:
                    await self.pool.release(connection)
        except NoScriptError:
            raise
        except (RedisError, OSError) as error:
            if isinstance(error, TimeoutError):
                await self.drop_idle_connections()
            raise (OutOfRoom if _is_out_of_memory(error) else Unavailable)(_explain(error)) from error

    async def drop_idle_connections(self) -> None:
        """When one connection has died in silence, the others have too, and each would cost another deadline."""
        with contextlib.suppress(RedisError, OSError):
            await self.pool.disconnect(inuse_connections=False)

    async def used_memory(self) -> int:
        """0 where the server does not say."""
        with contextlib.suppress(Unavailable):
            return int((await self.call("INFO", "memory")).get("used_memory", 0))
        return 0

    async def memory_warnings(self) -> list[str]:
        info = await self.call("INFO", "memory")
        used, most = info.get("used_memory", 0), info.get("maxmemory", 0)
        if most and used > _NEARLY_FULL * most:
            return [
                f"Redis uses {text.size(used)} of its {text.size(most)}, and refuses writes at that. {_MORE_MEMORY}"
            ]
        return []

    async def run(self, script: Script, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        try:
            return await self.call("EVALSHA", script.digest, len(keys), *keys, *arguments)
        except NoScriptError:
            return await self.call("EVAL", script.source, len(keys), *keys, *arguments)

    async def names(self, pattern: str) -> set[str]:
        """The keys that match, without their prefix."""
        found: set[str] = set()
        cursor = 0
        while True:
            cursor, keys = await self.call("SCAN", cursor, "MATCH", self.key(pattern), "COUNT", 1000)
            found.update(key.decode(errors="replace").removeprefix(self.key("")) for key in keys)
            if not cursor:
                return found

    async def durability_warnings(self) -> list[str]:
        """How the server's settings could lose an acknowledged message."""
        info = await self.call("INFO", "server")
        version = str(info.get("redis_version", "7.0"))
        if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST_VERSION:
            raise SettingsError(f"The Redis server is version {version}. Use Redis 7.0 or later, or Valkey.")
        wanted = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
        wanted["no-appendfsync-on-rewrite"] = "no"
        try:
            actual = await self.call("CONFIG GET", *wanted)
        except Unavailable:
            settings = ", ".join(f"`{name} {value}`" for name, value in wanted.items())
            return [f"Redis does not show its settings. Without {settings} it can lose acknowledged messages."]
        return [
            f"Redis has `{name} {actual[name]}`, so it can lose acknowledged messages. Set `{name} {value}`."
            for name, value in wanted.items()
            if actual.get(name, value) != value
        ]

    async def close(self) -> None:
        await self.pool.disconnect()


def _is_out_of_memory(error: Exception) -> bool:
    return "maxmemory" in str(error)


def _explain(error: Exception) -> str:
    cause = str(error).split(" script:")[0].rstrip(".") or "it gave no answer in time"
    if isinstance(error, AuthenticationError):
        return f"Redis refused the password. Check {URL_VARIABLE}."
    if _is_out_of_memory(error):
        return f"The log cannot be written: Redis has reached its memory limit. {_MORE_MEMORY}"
    if isinstance(error, TimeoutError) or "reading from" in cause or "closed by server" in cause:
        cause += ". It may have taken this before it went silent, so look before you send it again"
    return (
        f"The log cannot be reached or written (Redis: {cause}). "
        "Check that Redis is running and its disk has room; work resumes by itself."
    )
