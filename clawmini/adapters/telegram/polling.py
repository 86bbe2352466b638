"""Long polling. Asking with a higher offset makes Telegram forget, so the offset passes only what the kit has."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import structlog

from clawmini.adapters.platform import Declined, Ear, Passing, Press
from clawmini.adapters.telegram import bundles, buttons
from clawmini.adapters.telegram.api import BotApi
from clawmini.adapters.telegram.reading import Reader
from clawmini.adapters.telegram.updates import ButtonPress, Message, Party, Update
from clawmini.core import text

_POLL_SECONDS = 50
_LOOK_AGAIN_SECONDS = 0.5
_BATCH = 100
_ANSWER_CHARACTERS = 200
_KINDS = ("message", "callback_query")

Say = Callable[[str, dict[str, Any]], Awaitable[object]]
_log = structlog.get_logger()


class Poller:
    """`say` sends a message's fields to a channel."""

    def __init__(self, api: BotApi, bot: Party, ear: Ear, say: Say) -> None:
        self._api, self._bot, self._ear, self._say = api, bot, ear, say
        self._reader = Reader(bot, api.download)

    async def _fetch(self, offset: int | None, seconds: int) -> list[Update]:
        found = await self._api.call("getUpdates", offset=offset, timeout=seconds, limit=_BATCH, allowed_updates=_KINDS)
        return [_update(item) for item in found]

    async def run(self, advance: Callable[[int | None], None], offset: int | None, *, is_contested: bool) -> None:
        """`advance` is told each new offset, for the next run.

        The newest poll always wins, so after a contest only one that runs to its end shows that the other has gone.
        """
        updates = await self._fetch(offset, 0)
        if not is_contested:
            self._ear.connected()
        while True:
            groups, last = bundles.bundled(updates), updates[-1].message if updates else None
            if last and self._ear.is_user(str(last.sender.id)) and (seconds := bundles.seconds_to_wait(last)):
                if len(groups) > 1:
                    groups.pop()
                else:
                    await asyncio.sleep(seconds)
                    if len(more := await self._fetch(offset, 0)) > len(updates):
                        updates = more
                        continue
            for group in groups:
                await self._handle(group)
                advance(offset := group[-1].update_id + 1)
            if not updates:
                advance(offset := None)  # After a quiet week, ids start again anywhere.
            if not (updates := await self._fetch(offset, _POLL_SECONDS)):
                self._ear.connected()

    async def look(self) -> None:
        """Pass messages on and leave them with Telegram, for the adapter. Only a full page is given up."""
        updates = await self._fetch(None, 0)
        self._ear.connected()
        seen: set[int] = set()
        while True:
            for update in updates:
                if update.update_id not in seen and update.message and (heard := self._reader.heard([update.message])):
                    await self._ear.hear(heard)
            seen = {update.update_id for update in updates}
            is_full = len(updates) == _BATCH
            await asyncio.sleep(0 if is_full else _LOOK_AGAIN_SECONDS)
            updates = await self._fetch(updates[-1].update_id + 1 if is_full else None, _POLL_SECONDS)

    async def _handle(self, group: list[Update]) -> None:
        if press := group[0].callback_query:
            await self._pressed(press)
        elif bundle := [update.message for update in group if update.message]:
            await self._received(bundle)

    async def _received(self, bundle: list[Message]) -> None:
        message = bundle[0]
        if message.migrate_to_chat_id or message.migrate_from_chat_id:
            old, new = message.migrate_from_chat_id or message.chat.id, message.migrate_to_chat_id or message.chat.id
            await self._ear.moved(str(old), str(new))
        if message.sender.is_bot or not self._ear.is_user(str(message.sender.id)):
            return
        if not (heard := self._reader.heard(bundle)):
            return
        asked = message.replied if message.replied and message.replied.sender.id == self._bot.id else None
        request = buttons.request_asked_about(asked) if asked else None
        if request and heard.text and not heard.text.startswith("/") and not heard.attachments:
            answer = await self._ear.press(Press(heard.author, request, None, "reject", heard.text))
            with contextlib.suppress(Passing, Declined):  # The card shows the outcome in any case.
                await self._say(heard.channel, {"text": answer, "disable_notification": True})
        else:
            await self._ear.hear(heard)

    async def _pressed(self, press: ButtonPress) -> None:
        author = str(press.sender.id)
        action, request, chat = buttons.read(press.data)
        answer = ""
        if not self._ear.is_user(author):
            answer = "Only this bot's owner can answer."
        elif action in buttons.CHOICES:
            answer = await self._ear.press(Press(author, request, chat, buttons.CHOICES[action]))
        elif action == buttons.ASK_FOR_REASON and press.message:
            try:
                await self._say(press.message.channel, buttons.question(request))
            except (Passing, Declined):
                answer = f"Send /reject {request} and your reason."
        with contextlib.suppress(Passing, Declined):  # A press that waited for us is too old to be answered.
            shown = text.shorten(answer, _ANSWER_CHARACTERS)
            await self._api.call("answerCallbackQuery", callback_query_id=press.id, text=shown)


def _update(item: dict[str, Any]) -> Update:
    """One that cannot be read must not hold up those behind it."""
    try:
        return msgspec.convert(item, Update)
    except msgspec.ValidationError as error:
        _log.warning("telegram update skipped", cause=str(error))
        return Update(item["update_id"])
