"""Discord, as the kit uses it."""

import asyncio
import hashlib
import re
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import discord

from clawmini.adapters.discord import outgoing
from clawmini.adapters.discord.listener import Listener
from clawmini.adapters.discord.rest import MISSING_INTENT, Rejected, Rest
from clawmini.adapters.platform import Declined, Ear, Fatal, Platform, Post, Style, Upload
from clawmini.config.adapters import AdapterSettings
from clawmini.core import limits

_MESSAGES = "/channels/{channel_id}/messages"
_NO_PREVIEWS = 1 << 2  # For a preview Discord would fetch any address that an agent writes, past the egress proxy.
_QUIET = 1 << 12
_CAN_HOLD_THREADS = (0, 5)
_MISSING_PERMISSIONS = 50013
_HAS_THREAD = 160004
_MAY_READ_CONTENT = 1 << 18 | 1 << 19
_PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    read_message_history=True,
    embed_links=True,
    attach_files=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)


class _Discord:
    typing_seconds = 5.0
    file_bytes = 10 * limits.MIB
    continues_activity = True

    def __init__(self, settings: AdapterSettings) -> None:
        self._user = settings.user
        self._rest = Rest(settings.token, settings.file.api_base)
        self._listener = Listener(self._rest, self.direct_channel)
        self._direct = ""
        self._holds_threads: dict[str, bool] = {}

    def split(self, text: str, style: Style) -> list[str]:
        return outgoing.split(text, style)

    async def listen(self, ear: Ear) -> None:
        await self._listener.listen(ear)

    async def send(self, channel: str, post: Post) -> str:
        post = post if post.key else replace(post, key=secrets.token_hex(12))
        try:
            return await self._create(channel, outgoing.message(post), post)
        except Rejected as refusal:
            if post.style != "card" or refusal.code != _MISSING_PERMISSIONS:
                raise
        return await self._send_without_embed(channel, post)

    async def _send_without_embed(self, channel: str, post: Post) -> str:
        bodies = [outgoing.message(Post(text, "literal", post.note)) for text in self.split(post.text, "literal")]
        sent = ""
        for number, body in enumerate([*bodies, outgoing.plain_card(post.card)] if post.card else bodies):
            key = hashlib.sha256(f"{post.key} {number}".encode()).hexdigest()[:25]
            sent = await self._create(channel, body, replace(post, key=key, file=None if number else post.file))
        return sent

    async def _create(self, channel: str, body: dict[str, Any], post: Post) -> str:
        flags = _QUIET * post.quiet | _NO_PREVIEWS * ("embeds" not in body)
        body = {**body, "flags": flags, "nonce": post.key, "enforce_nonce": True}
        file = await _read(post.file) if post.file else None
        return str((await self._rest.call("POST", _MESSAGES, body, file=file, channel_id=channel))["id"])

    async def edit(self, channel: str, message: str, post: Post) -> None:
        path = _MESSAGES + "/{message}"
        try:
            await self._rest.call("PATCH", path, outgoing.message(post), channel_id=channel, message=message)
        except Rejected as refusal:
            if not post.card or refusal.code != _MISSING_PERMISSIONS:
                raise
            await self._rest.call("PATCH", path, outgoing.plain_card(post.card), channel_id=channel, message=message)

    async def show_typing(self, channel: str) -> None:
        await self._rest.call("POST", "/channels/{channel_id}/typing", channel_id=channel)

    async def direct_channel(self) -> str:
        if not int(self._user):
            raise Declined("No user is paired. Run `clawmini adapters add discord`.")
        if not self._direct:
            self._direct = (await self._rest.call("POST", "/users/@me/channels", {"recipient_id": self._user}))["id"]
        return self._direct

    async def activity_channel(self, channel: str, anchor: str | None, title: str) -> str | None:
        if anchor is None or channel == self._direct:
            return None
        thread = {"name": " ".join(title.split())[:50] or "Activity", "auto_archive_duration": 1440}
        try:
            if channel not in self._holds_threads:
                found = await self._rest.call("GET", "/channels/{channel_id}", channel_id=channel)
                self._holds_threads[channel] = found["type"] in _CAN_HOLD_THREADS
            if not self._holds_threads[channel]:
                return None
            await self._rest.call("POST", _MESSAGES + "/{message}/threads", thread, channel_id=channel, message=anchor)
        except Rejected as refusal:
            if refusal.code != _HAS_THREAD:
                return None
        return anchor  # A thread has the id of the message that it hangs from.

    async def close(self) -> None:
        await self._rest.close()


async def _read(upload: Upload) -> tuple[str, bytes]:
    name = re.sub(r'[\x00-\x1f\x7f"\\/]', "_", upload.name) or "file"  # discord.py puts it in a header unquoted.
    try:
        source = upload.source
        return name, await asyncio.to_thread(source.read_bytes) if isinstance(source, Path) else source
    except OSError as error:
        raise Declined(f"Cannot read the file {name}: {error.strerror}.") from None


def create(settings: AdapterSettings) -> Platform:
    return _Discord(settings)


async def identify(token: str, api_base: str | None) -> tuple[str, str]:
    """The bot's name, and the link that invites it to a server."""
    rest = Rest(token, api_base)
    try:
        application = await rest.call("GET", "/oauth2/applications/@me")
    finally:
        await rest.close()
    if not application.get("flags", 0) & _MAY_READ_CONTENT:
        raise Fatal(MISSING_INTENT)
    return rest.bot["username"], discord.utils.oauth_url(application["id"], permissions=_PERMISSIONS)
