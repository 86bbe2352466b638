"""Discord's socket, on discord.py's own, with events passed on raw and in order, and nothing cached."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from clawmini.adapters.discord.rest import MISSING_INTENT, WRONG_TOKEN, Rest
from clawmini.adapters.platform import Fatal, Passing
from clawmini.core import limits

_STEADY_SECONDS = 60
_SPARE_LOGINS = 50
_SESSION_IS_OVER = (4007, 4009)


class Gateway:
    """`Client.connect` is not used, because it connects again with no pause whenever Discord closes the socket."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._last: DiscordWebSocket | None = None

    async def run(self, handlers: Mapping[str, Callable[[Any], None]], dropped: Callable[[str], None]) -> NoReturn:
        client = await self._rest.client()
        client._connection.parsers = dict(handlers)
        pause = 0.0
        while True:
            began = time.monotonic()
            await self._connection(client)
            dropped("Discord closed the connection.")
            pause = 0 if time.monotonic() - began > _STEADY_SECONDS else pause
            await asyncio.sleep(pause)
            pause = min(pause * 2 or 0.125, limits.ADAPTER_BACK_OFF_SECONDS)

    async def _connection(self, client: discord.Client) -> None:
        socket = None
        try:
            async with asyncio.timeout(limits.ADAPTER_CALL_SECONDS):
                socket = await self._open(client)
            while True:
                await socket.poll_event()
        except ReconnectWebSocket:
            return
        except discord.ConnectionClosed as closed:
            if closed.code in (1000, -1):
                return
            other = f"Discord refuses this bot (close code {closed.code}). Make a new bot, or update clawmini."
            raise Fatal({4004: WRONG_TOKEN, 4014: MISSING_INTENT}.get(closed.code, other)) from None
        except (OSError, aiohttp.ClientError) as error:
            raise self._rest.unreachable(error) from None
        finally:
            # Where the session's own address fails, the next try starts afresh. History makes up for what it held.
            self._last = socket
            if socket:
                await socket.close()

    async def _open(self, client: discord.Client) -> DiscordWebSocket:
        last = self._last
        if last and last.session_id and last.socket.close_code not in _SESSION_IS_OVER:
            return await DiscordWebSocket.from_client(
                client, gateway=last.gateway, session=last.session_id, sequence=last.sequence, resume=True
            )
        found = await self._rest.call("GET", "/gateway/bot")
        logins = found["session_start_limit"]
        if logins["remaining"] <= _SPARE_LOGINS:  # Discord resets the token of a bot that uses them up.
            cause = "The bot has nearly used up today's logins, so it waits. See whether another program has its token."
            raise Passing(cause, logins["reset_after"] / 1000)
        return await DiscordWebSocket.from_client(client, gateway=URL(found["url"]), initial=True)
