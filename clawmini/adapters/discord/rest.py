"""Calls to Discord through discord.py, each tried once, bounded in time, and failing only with Trouble."""

import asyncio
import contextlib
import io
import json
import time
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
import discord
from discord.http import Route
from yarl import URL

from clawmini.adapters.platform import Declined, Fatal, Passing, Trouble, Unanswered
from clawmini.core import limits
from clawmini.core.errors import TooLarge

PORTAL = "https://discord.com/developers/applications"
WRONG_TOKEN = (
    f"Discord does not accept the bot token. Get a new one under Bot > Reset Token at {PORTAL}, "
    "and run `clawmini adapters add discord`."
)
MISSING_INTENT = (
    f"The bot may not read messages. Turn on Message Content Intent under Bot at {PORTAL}, and then try again."
)
CALL_SECONDS: float = limits.ADAPTER_CALL_SECONDS - 5  # Before the kit gives up, which cannot tell what was sent.

_API_BASE = "https://discord.com/api/v10"
_FILE_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")
_FIXES = {
    10003: "The channel is gone. Bind the chat to another one with /chat.",
    10013: "Check authorizedUserId.",
    50001: "Invite the bot to that server, and let it view the channel.",
    50007: "Share a server with the bot, and allow direct messages from that server's members.",
    50013: "Give the bot's role the permissions that its invite link asks for.",
    50033: "Check authorizedUserId.",
}


class Rejected(Declined):
    def __init__(self, cause: str, code: int) -> None:
        super().__init__(cause)
        self.code = code


@dataclass
class _Attempt:
    bucket: str
    was_sent: bool = False
    answer: bytes | None = None


_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


class Rest:
    def __init__(self, token: str, api_base: str | None) -> None:
        self._token = token
        self._base = (api_base or _API_BASE).rstrip("/")
        self._client: discord.Client | None = None
        self._logging_in = asyncio.Lock()
        self._held: dict[str, float] = {}
        self.bot: dict[str, Any] = {}

    async def client(self) -> discord.Client:
        async with self._logging_in:
            self._client = self._client or await self._log_in()
            return self._client

    async def _log_in(self) -> discord.Client:
        Route.BASE = self._base
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        trace = aiohttp.TraceConfig()
        trace.on_request_headers_sent.append(self._on_sent)
        trace.on_request_end.append(self._on_answer)
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=True)
        client = discord.Client(intents=intents, max_messages=None, max_ratelimit_timeout=30, http_trace=trace)
        async with contextlib.AsyncExitStack() as unless_it_works:
            await unless_it_works.enter_async_context(client)
            async with self._attempting(attempt := _Attempt("login")):
                await client.http.static_login(self._token)
            self.bot = json.loads(attempt.answer or b"{}")
            unless_it_works.pop_all()
        return client

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: dict[str, str | int] | None = None,
        file: tuple[str, bytes] | None = None,
        **ids: Any,
    ) -> Any:
        """The `ids` fill the path. discord.py keeps a pace for each `channel_id` and each `webhook_token`."""
        client = await self.client()
        route = Route(method, path, **ids)
        options: dict[str, Any] = {"params": query} if body is None else {"json": body}
        if file:
            upload = {"name": "files[0]", "filename": file[0], "content_type": "application/octet-stream"}
            form = [{"name": "payload_json", "value": json.dumps(body)}, {**upload, "value": io.BytesIO(file[1])}]
            options = {"form": form}
        attempt = _Attempt(f"{route.key} {route.major_parameters}")
        try:
            async with self._attempting(attempt):
                await client.http.request(route, **options)
        except Passing:
            if attempt.answer is None:  # discord.py waits out a used-up limit even after a call that has worked.
                raise
        return json.loads(attempt.answer or b"null")

    @contextlib.asynccontextmanager
    async def _attempting(self, attempt: _Attempt) -> AsyncIterator[None]:
        now = time.monotonic()
        self._held = {bucket: end for bucket, end in self._held.items() if end > now}
        if (end := max(self._held.get(attempt.bucket, 0), self._held.get("all", 0))) > now:
            raise Passing("Discord asks the bot to slow down.", end - now)
        mark = _attempt.set(attempt)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                yield
        except discord.RateLimited as error:
            raise Passing("Discord asks the bot to slow down.", error.retry_after) from None
        except (OSError, aiohttp.ClientError) as error:
            raise self.unreachable(error, attempt.was_sent) from None
        finally:
            _attempt.reset(mark)

    def unreachable(self, error: Exception, was_sent: bool = False) -> Passing:
        """The error's own text is left out, since it may hold a request's headers."""
        if was_sent:
            return Unanswered("Discord gave no answer.")
        return Passing(f"Cannot reach Discord at {URL(self._base).host} ({type(error).__name__}). Check the network.")

    async def _on_sent(self, *_: object) -> None:
        if attempt := _attempt.get():
            attempt.was_sent = True

    async def _on_answer(self, _: object, __: object, ended: aiohttp.TraceRequestEndParams) -> None:
        """Raising here keeps a failure from discord.py, which would wait and try again, for minutes and unseen."""
        if not (attempt := _attempt.get()):
            return
        body = await ended.response.read()
        try:
            said = json.loads(body or b"{}")
        except ValueError:
            said = None
        if not ended.response.ok:
            raise self._failure(attempt, ended.response, said if isinstance(said, dict) else {})
        if said is None:
            raise Unanswered(f"What answers at {URL(self._base).host} is not Discord's API. Check apiBase.")
        attempt.answer = body

    def _failure(self, attempt: _Attempt, response: aiohttp.ClientResponse, said: dict[str, Any]) -> Trouble:
        if response.status == 429:
            header = response.headers.get("Retry-After", "")
            wait = float(said.get("retry_after") or (header if header.isdecimal() else 60))
            self._held["all" if said.get("global", not said) else attempt.bucket] = time.monotonic() + wait
            return Passing("Discord asks the bot to slow down.", wait)
        if response.status >= 500:
            return (Passing if response.status == 503 else Unanswered)(f"Discord has trouble ({response.status}).")
        if response.status == 401:
            return Fatal(WRONG_TOKEN)
        if "code" not in said or attempt.bucket == "login":  # A proxy's answer says nothing about this one call.
            if response.status != 413:
                return Passing(f"{URL(self._base).host} answers {response.status}. Check the network, and apiBase.")
            return Rejected("The file is too large for Discord.", 0)
        cause = str(said.get("message", response.status)).replace(self._token, "[token]")[:200].rstrip(".")
        return Rejected(f"Discord says: {cause}. {_FIXES.get(said['code'], '')}".strip(), said["code"])

    async def download(self, address: str, most: int) -> bytes:
        url = URL(address)
        is_discords = url.scheme == "https" and url.host in _FILE_HOSTS
        if not is_discords and not (url.absolute and url.origin() == URL(self._base).origin()):
            raise Declined("The file is not on one of Discord's hosts.")
        content = bytearray()
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=300, sock_read=CALL_SECONDS)) as session,
                session.get(url, allow_redirects=False) as response,
            ):
                if response.status != 200:
                    kind = Passing if response.status == 429 or response.status >= 500 else Declined
                    raise kind(f"Discord did not hand the file over ({response.status}).")
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > most:
                        raise TooLarge(f"The file is larger than {most:,} bytes.")
        except (OSError, aiohttp.ClientError) as error:
            raise self.unreachable(error) from None
        return bytes(content)

    async def close(self) -> None:
        if client := self._client:
            self._client = None
            await client.close()
