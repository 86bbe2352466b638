"""What comes from Discord: messages in order, after those that were missed, and commands and presses beside them."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import structlog

from clawmini.adapters.discord import buttons, commands, incoming, markup
from clawmini.adapters.discord.gateway import Gateway
from clawmini.adapters.discord.outgoing import NO_MENTIONS
from clawmini.adapters.discord.rest import Rest
from clawmini.adapters.platform import Declined, Ear, Heard, Passing, Press, Trouble
from clawmini.core import limits

_FIRST_SNOWFLAKE_MS = 1_420_070_400_000
_PAGE = 100
_MOST_HELD = 1000
_ANSWER_SECONDS = 3
_COMMAND, _BUTTON, _FORM = 2, 3, 5
_SAY, _THINK, _OPEN_FORM = 4, 5, 9
_PRIVATE = 1 << 6

_log = structlog.get_logger()


class Listener:
    """It outlives each `listen`, and so do the messages that it holds and the session that it can resume."""

    def __init__(self, rest: Rest, direct_channel: Callable[[], Awaitable[str]]) -> None:
        self._rest = rest
        self._direct_channel = direct_channel
        self._gateway = Gateway(rest)
        self._held: deque[tuple[Heard, asyncio.Event | None]] = deque()
        self._caught_up_to: dict[str, int] = {}
        self._stirred = asyncio.Event()
        self._is_behind = True
        self._bot_ids: set[str] = set()
        self._has_menu = False
        self._ear: Ear
        self._tasks: asyncio.TaskGroup

    async def listen(self, ear: Ear) -> None:
        handlers: dict[str, Callable[[Any], None]] = {
            "READY": self._on_ready,
            "RESUMED": self._on_resumed,
            "GUILD_CREATE": self._on_server,
            "MESSAGE_CREATE": self._on_message,
            "INTERACTION_CREATE": self._on_interaction,
        }
        self._ear = ear
        self._stirred.clear()
        try:
            async with asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._pass_on())
                self._tasks.create_task(self._gateway.run(handlers, ear.disconnected))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    def _on_ready(self, ready: dict[str, Any]) -> None:
        self._bot_ids.add(ready["user"]["id"])
        self._is_behind = True
        self._on_resumed(ready)
        if not self._has_menu:
            self._tasks.create_task(self._register(ready["application"]["id"]))

    def _on_resumed(self, _: object) -> None:
        self._ear.connected()
        self._stirred.set()

    def _on_server(self, server: dict[str, Any]) -> None:
        roles = server.get("roles", ())
        self._bot_ids.update([role["id"] for role in roles if role.get("tags", {}).get("bot_id") in self._bot_ids])

    async def _register(self, application: str) -> None:
        while not self._has_menu:
            try:
                await self._rest.call("PUT", "/applications/{id}/commands", commands.menu(), id=application)
            except Passing as trouble:
                await asyncio.sleep(max(trouble.wait, limits.ADAPTER_BACK_OFF_SECONDS))
                continue
            except Declined as trouble:
                _log.warning("Discord refused the command menu; typed commands work", cause=str(trouble))
            self._has_menu = True

    # Messages

    def _on_message(self, message: dict[str, Any]) -> None:
        if not (heard := self._read(message, "guild_id" not in message)):
            return
        if len(self._held) < _MOST_HELD:
            self._held.append((heard, None))
        else:
            self._is_behind = True
        self._stirred.set()

    def _read(self, message: dict[str, Any], is_direct: bool) -> Heard | None:
        if incoming.is_written_by_person(message) and self._ear.is_user(message["author"]["id"]):
            return incoming.heard(message, is_direct, self._bot_ids, self._rest.download)
        return None

    async def _pass_on(self) -> None:
        """A live message moves its channel's mark, so it waits until all before it has been heard."""
        while await self._stirred.wait():
            if self._is_behind:
                self._is_behind = False
                try:
                    await self._catch_up()
                except BaseException:
                    self._is_behind = True
                    raise
            elif self._held:
                heard, done = self._held[0]
                # The kit knows only the latest messages again, and history may have given many since this one.
                if not heard.in_history or int(heard.id) > self._caught_up_to.get(heard.channel, 0):
                    await self._ear.hear(heard)
                self._held.popleft()
                if done:
                    done.set()
            else:
                self._stirred.clear()

    async def _catch_up(self) -> None:
        marks, first_start = await self._ear.marks()
        start = str(max(first_start - _FIRST_SNOWFLAKE_MS, 0) << 22)
        direct = None
        with contextlib.suppress(Declined):  # There is no user yet while one is being paired.
            direct = await self._direct_channel()
        for channel in dict.fromkeys(filter(None, (direct, *marks))):
            try:
                await self._read_history(channel, marks.get(channel) or start, channel == direct)
            except Declined as trouble:
                _log.warning("cannot catch up on a Discord channel", channel=channel, cause=str(trouble))

    async def _read_history(self, channel: str, after: str, is_direct: bool) -> None:
        while True:
            query: dict[str, str | int] = {"after": after, "limit": _PAGE}
            page = await self._rest.call("GET", "/channels/{channel_id}/messages", query=query, channel_id=channel)
            for message in sorted(page, key=lambda message: int(message["id"])):
                after = message["id"]
                if heard := self._read(message, is_direct):
                    await self._ear.hear(heard)
                    self._caught_up_to[channel] = int(after)
            if len(page) < _PAGE:
                return

    # Commands and presses

    def _on_interaction(self, interaction: dict[str, Any]) -> None:
        if interaction["type"] in (_COMMAND, _BUTTON, _FORM):
            self._tasks.create_task(self._interact(interaction))

    async def _interact(self, interaction: dict[str, Any]) -> None:
        author = interaction.get("member", interaction)["user"]["id"]
        button = buttons.read(interaction["data"].get("custom_id", ""))
        if not self._ear.is_user(author):
            await self._respond(interaction, _SAY, _private("Only this bot's owner can do that."))
        elif interaction["type"] != _COMMAND and not button:
            await self._respond(interaction, _SAY, _private("This button is out of date. Use /pending."))
        elif button and button.choice == "reject" and interaction["type"] == _BUTTON:
            await self._respond(interaction, _OPEN_FORM, buttons.form(button))
        else:
            # Discord wants a first answer at once, however long the log takes. It only says "thinking".
            thinking = self._tasks.create_task(self._respond(interaction, _THINK, {"flags": _PRIVATE}))
            if button:
                reason = buttons.reason(interaction["data"])
                line = await self._ear.press(Press(author, button.request, button.chat, button.choice, reason))
            else:
                line = await self._command(interaction, author)
            await thinking
            with contextlib.suppress(Trouble):
                await self._rest.call(
                    "PATCH",
                    "/webhooks/{webhook_id}/{webhook_token}/messages/@original",
                    {"content": markup.escaped(line[:900] or "Done."), **NO_MENTIONS},
                    webhook_id=interaction["application_id"],
                    webhook_token=interaction["token"],
                )

    async def _command(self, interaction: dict[str, Any], author: str) -> str:
        text = commands.as_typed(interaction["data"])
        is_direct = "guild_id" not in interaction
        heard = Heard(interaction["id"], interaction["channel_id"], author, text, is_direct, True, in_history=False)
        done = asyncio.Event()
        self._held.append((heard, done))
        self._stirred.set()
        await done.wait()
        return text

    async def _respond(self, interaction: dict[str, Any], kind: int, data: dict[str, Any]) -> None:
        """If this fails, Discord tells the one who pressed. It is not logged, since a stranger can cause it."""
        with contextlib.suppress(Trouble, TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await self._rest.call(
                    "POST",
                    "/interactions/{webhook_id}/{webhook_token}/callback",
                    {"type": kind, "data": data},
                    webhook_id=interaction["id"],
                    webhook_token=interaction["token"],
                )


def _private(line: str) -> dict[str, Any]:
    return {"content": line, "flags": _PRIVATE, **NO_MENTIONS}
