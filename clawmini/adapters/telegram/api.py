"""Calls to the Bot API. The token is in every URL, so no error of aiohttp's is passed on or chained."""

import asyncio
import contextlib
import os
import stat
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec

from clawmini.adapters.platform import Declined, Fatal, Passing, Trouble, Unanswered, Upload
from clawmini.core import limits, text
from clawmini.core.errors import TooLarge

PUBLIC_BASE = "https://api.telegram.org"
_CONNECT_SECONDS = 10
_SECOND_POLLER_SECONDS = 5
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class Migrated(Declined):
    """The group became a supergroup, which has the id `chat`."""

    def __init__(self, chat: int) -> None:
        super().__init__("The Telegram group became a supergroup, and its earlier messages cannot be changed.")
        self.chat = chat


class Contested(Passing):
    """Another program polls with the same token."""


class _Parameters(msgspec.Struct):
    retry_after: float = 0
    migrate_to_chat_id: int = 0


class _Answer(msgspec.Struct):
    ok: bool
    result: Any = None
    description: str = ""
    parameters: _Parameters = msgspec.field(default_factory=_Parameters)


class BotApi:
    def __init__(self, token: str, base: str | None) -> None:
        self._token = token
        self._base = (base or PUBLIC_BASE).rstrip("/").removesuffix("/bot")
        self._is_own_server = self._base != PUBLIC_BASE
        self._host = urlsplit(self._base).netloc.rpartition("@")[2]
        self._session = aiohttp.ClientSession(trust_env=not self._is_own_server, cookie_jar=aiohttp.DummyCookieJar())

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, upload: Upload | None = None, **fields: Any) -> Any:
        """Fields that are None are left out. An `upload` goes as the field `document`."""
        fields = {name: value for name, value in fields.items() if value is not None}
        with contextlib.ExitStack() as files:
            body = _form(fields, upload, files) if upload else _json(fields)
            seconds = limits.ADAPTER_CALL_SECONDS * (10 if upload else 1) + fields.get("timeout", 0)
            timeout = aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_SECONDS)
            url = f"{self._base}/bot{self._token}/{method}"
            try:
                async with self._session.post(url, data=body, timeout=timeout, allow_redirects=False) as response:
                    status, raw = response.status, await response.read()
            except (aiohttp.ClientError, OSError, ValueError) as error:
                trouble = self._network_trouble(error)
            else:
                return self._result(method, status, raw)
        raise trouble

    def _network_trouble(self, error: Exception) -> Trouble:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return Passing(f"The certificate of {self._host} is not trusted. Check the clock and the CA certificates.")
        if isinstance(error, _NEVER_SENT):
            fix = "Check apiBase, and that the server runs." if self._is_own_server else "Check the network."
            return Passing(f"Telegram cannot be reached at {self._host}. {fix}")
        if isinstance(error, ValueError):
            return Fatal("apiBase is no address that can be used. Write it like https://example.com:8081.")
        return Unanswered(f"Telegram at {self._host} did not answer.")

    def _result(self, method: str, status: int, raw: bytes) -> Any:
        try:
            answer = msgspec.json.decode(raw, type=_Answer)
        except (msgspec.DecodeError, UnicodeError):
            raise self._foreign_answer(status) from None
        if answer.ok:
            return answer.result
        said = text.shorten(answer.description.replace(self._token, "[token]"), 200).removeprefix("Bad Request: ")
        if status == 429:
            raise Passing("Telegram asks the bot to slow down.", answer.parameters.retry_after or 1)
        if status >= 500:
            raise Unanswered(f"Telegram failed with status {status}.")
        if status in (401, 404):  # The second is its answer to a token of the wrong shape.
            raise Fatal(
                "Telegram does not accept the bot's token. Get it from @BotFather with /token, "
                "and run `clawmini adapters add telegram`."
            )
        if status == 409:
            raise _conflict(said)
        if answer.parameters.migrate_to_chat_id:
            raise Migrated(answer.parameters.migrate_to_chat_id)
        if method in ("getMe", "getUpdates"):
            raise Fatal(f"Telegram refuses this bot: {said}. Check it with @BotFather.")
        if status == 403 or "chat not found" in said:
            raise Declined(f"Telegram says: {said}. Send the bot a message, unblock it, or add it to the group again.")
        raise Declined(f"Telegram says: {said}.")

    def _foreign_answer(self, status: int) -> Trouble:
        """This came from a proxy, or from a server that is something else."""
        cause = f"{self._host} answered with status {status}, and not as the Bot API does."
        if status == 413:
            return Declined("The file is too large for Telegram.")
        if status >= 500:
            return Unanswered(cause)
        return Fatal(f"{cause} Check apiBase.") if self._is_own_server and status != 429 else Passing(cause)

    async def download(self, file_id: str, most: int) -> bytes:
        try:
            path = (await self.call("getFile", file_id=file_id)).get("file_path", "")
        except Declined as refusal:
            if "too big" in str(refusal):
                raise Declined("Telegram lets a bot fetch only files of up to 20 MB.") from None
            raise
        if path.startswith("/"):
            with contextlib.suppress(FileNotFoundError):  # Then a web server may stand in front of that folder.
                return await asyncio.to_thread(self._read_local, path, most)
            path = path.partition(f"/{self._token}/")[2]
        try:
            return await self._fetch(f"{self._base}/file/bot{self._token}/{quote(path)}", most)
        except (aiohttp.ClientError, OSError) as error:
            trouble = self._network_trouble(error)
        raise trouble

    async def _fetch(self, url: str, most: int) -> bytes:
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=limits.ADAPTER_CALL_SECONDS)
        async with self._session.get(url, timeout=timeout, allow_redirects=False) as response:
            if response.status != 200:
                kind = Passing if response.status >= 500 or response.status == 429 else Declined
                fix = " With --local, its folder must be here too, at the same path." if self._is_own_server else ""
                raise kind(f"{self._host} did not give the file (status {response.status}).{fix}")
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                _check_size(len(data), most)
            return bytes(data)

    def _read_local(self, path: str, most: int) -> bytes:
        """A server with --local keeps files in a folder named after the token. It may name no other file of ours."""
        real = Path(os.path.realpath(path))
        if not self._is_own_server or not {self._token, self._token.replace(":", "~")} & set(real.parent.parts):
            raise Declined("The Bot API server named a file outside the bot's own folder, so it was not read.")
        try:
            with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                data = file.read(most + 1) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
        except FileNotFoundError:
            raise
        except OSError:
            data = None
        if data is None:
            raise Declined("The Bot API server's file cannot be read. Let clawmini's user read that server's folder.")
        _check_size(len(data), most)
        return data


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise TooLarge(f"It is larger than {text.size(most)}.")


def _conflict(said: str) -> Trouble:
    if "webhook" in said.lower():
        return Fatal(
            "This bot has a webhook, so Telegram sends its messages elsewhere. Make another bot, or open "
            "https://api.telegram.org/botTOKEN/deleteWebhook and run `clawmini adapters restart telegram`."
        )
    cause = "Another program polls Telegram with this bot's token. Stop that one, or give each a bot of its own."
    return Contested(cause, _SECOND_POLLER_SECONDS)


def _json(fields: dict[str, Any]) -> aiohttp.BytesPayload:
    return aiohttp.BytesPayload(msgspec.json.encode(fields), content_type="application/json")


def _form(fields: dict[str, Any], upload: Upload, files: contextlib.ExitStack) -> aiohttp.FormData:
    form = aiohttp.FormData(quote_fields=False)
    for name, value in fields.items():
        form.add_field(name, value if isinstance(value, str) else msgspec.json.encode(value).decode())
    try:
        source = upload.source if isinstance(upload.source, bytes) else files.enter_context(upload.source.open("rb"))
    except OSError as error:
        raise Declined(f"The file {upload.name} cannot be read ({error.strerror}).") from None
    name = text.safe_file_name(upload.name)
    form.add_field("document", source, filename=name, content_type="application/octet-stream")
    return form
