"""Telegram, as the kit sees it. A channel is a chat's id, or `CHAT:TOPIC` in a forum."""

import asyncio
import contextlib
from typing import Any

import msgspec

from clawmini.adapters import pairing
from clawmini.adapters.platform import COMMANDS, Declined, Ear, Passing, Platform, Post, Style
from clawmini.adapters.splitting import utf16_units
from clawmini.adapters.telegram import buttons, rendering
from clawmini.adapters.telegram.api import BotApi, Contested, Migrated
from clawmini.adapters.telegram.pace import Pace
from clawmini.adapters.telegram.polling import Poller
from clawmini.adapters.telegram.updates import Party, address
from clawmini.config.adapters import AdapterSettings

_NO_PREVIEW = {"is_disabled": True}  # For a preview, Telegram would fetch whatever address an agent wrote.


class Telegram:
    """With no user in its settings, as while pairing, it takes no message away from Telegram."""

    typing_seconds = 4.0
    file_bytes = 50_000_000
    continues_activity = False

    def __init__(self, settings: AdapterSettings) -> None:
        self._user = settings.user
        self._api = BotApi(settings.token, settings.file.api_base)
        self._pace = Pace()
        self._offset: int | None = None
        self._is_contested = False
        self._successors: dict[int, int] = {}
        self._text_sent_for = ""

    def split(self, text: str, style: Style) -> list[str]:
        return rendering.split(text, style)

    async def listen(self, ear: Ear) -> None:
        bot = msgspec.convert(await self._api.call("getMe"), Party)
        poller = Poller(self._api, bot, ear, lambda channel, fields: self._post("sendMessage", channel, [fields]))
        if self._user == pairing.NOBODY:
            return await poller.look()
        with contextlib.suppress(Passing, Declined):  # Commands work without their menu.
            # Telegram refuses the whole menu over one hyphen.
            menu = [{"command": name.replace("-", "_"), "description": said} for name, (_, said) in COMMANDS.items()]
            await self._api.call("setMyCommands", commands=menu)
        was_contested, self._is_contested = self._is_contested, False
        try:
            return await poller.run(self._advance, self._offset, is_contested=was_contested)
        except Contested:
            self._is_contested = True
            raise

    def _advance(self, offset: int | None) -> None:
        self._offset = offset

    async def send(self, channel: str, post: Post) -> str:
        common = {"disable_notification": post.quiet, "reply_markup": buttons.keyboard(post.card)}
        if post.file is None:
            return await self._post("sendMessage", channel, _texts(post), **common)
        caption = rendering.render(post, rendering.CAPTION_UNITS)
        if utf16_units(caption.plain) <= rendering.CAPTION_UNITS:
            forms = caption.forms("caption", "caption_entities")
            return await self._post("sendDocument", channel, forms, upload=post.file, **common)
        if not post.key or self._text_sent_for != post.key:  # It takes two calls, and the second may be tried again.
            await self._post("sendMessage", channel, _texts(post), disable_notification=True)
            self._text_sent_for = post.key
        return await self._post("sendDocument", channel, [{}], upload=post.file, **common)

    async def _post(self, method: str, channel: str, forms: list[dict[str, Any]], **fields: Any) -> str:
        """In a group that has moved, the id that this returns names the new group too."""
        first, topic = _address(channel)
        chat = self._successors.get(first, first)
        try:
            sent = await self._paced(method, chat, forms, message_thread_id=topic, **fields)
        except Migrated as moved:
            chat = self._successors[first] = moved.chat
            sent = await self._paced(method, chat, forms, **fields)
        return str(sent["message_id"]) if chat == first else f"{chat}/{sent['message_id']}"

    async def _paced(self, method: str, chat: int, forms: list[dict[str, Any]], **fields: Any) -> Any:
        """The second form is plain text, for when Telegram refuses the markup of the first."""
        while wait := self._pace.take(chat):
            await asyncio.sleep(wait)
        try:
            return await self._call(method, chat, **forms[0], **fields)
        except Declined as refusal:
            if len(forms) == 1 or not any(word in str(refusal).lower() for word in ("entit", "empty", "too long")):
                raise
        return await self._call(method, chat, **forms[1], **fields)

    async def _call(self, method: str, chat: int, **fields: Any) -> Any:
        preview = _NO_PREVIEW if "text" in fields else None
        try:
            return await self._api.call(method, chat_id=chat, link_preview_options=preview, **fields)
        except Passing as trouble:
            if trouble.wait:
                self._pace.hold(chat, trouble.wait)
            raise

    async def edit(self, channel: str, message: str, post: Post) -> None:
        moved_to, _, number = message.rpartition("/")
        chat = _address(moved_to or channel)[0]
        fields = {"message_id": int(number), "reply_markup": buttons.keyboard(post.card)}
        try:
            await self._paced("editMessageText", chat, _texts(post), **fields)
        except Declined as refusal:
            if "not modified" not in str(refusal):
                raise

    async def show_typing(self, channel: str) -> None:
        chat, topic = _address(channel)
        if not self._pace.held(chat := self._successors.get(chat, chat)):
            await self._call("sendChatAction", chat, message_thread_id=topic, action="typing")

    async def direct_channel(self) -> str:
        return self._user

    async def activity_channel(self, channel: str, anchor: str | None, title: str) -> str | None:
        return channel

    async def close(self) -> None:
        await self._api.close()


def _address(channel: str) -> tuple[int, int | None]:
    try:
        return address(channel)
    except ValueError:
        raise Declined(f"{channel[:40]!r} is no Telegram chat. Write its number, or CHAT:TOPIC in a forum.") from None


def _texts(post: Post) -> list[dict[str, Any]]:
    return rendering.render(post).forms("text", "entities")


def create(settings: AdapterSettings) -> Platform:
    return Telegram(settings)


async def identify(token: str, api_base: str | None) -> tuple[str, str]:
    """The bot's name, and the link that opens a chat with it."""
    api = BotApi(token, api_base)
    try:
        bot = msgspec.convert(await api.call("getMe"), Party)
    finally:
        await api.close()
    return f"@{bot.username}", f"https://t.me/{bot.username}"
