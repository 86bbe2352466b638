"""The steps from a bot's token to an adapter's settings. Nothing is written until it works and the user is known."""

import asyncio
import contextlib
import importlib
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from clawmini.adapters import pairing
from clawmini.adapters.platform import Platform, Post, Trouble
from clawmini.config import documents
from clawmini.config.adapters import AdapterFile, AdapterSettings, resolve_token, token_problem
from clawmini.config.schema import WEB_ADDRESS
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini.core.roles import ADAPTERS
from clawmini.store.locks import try_lock

_PACKAGES = {name: importlib.import_module(f"clawmini.adapters.{name}") for name in ADAPTERS}
WHERE_TOKENS_COME_FROM: dict[str, str] = {name: package.TOKEN_SOURCE for name, package in _PACKAGES.items()}


def _is_user_id(written: str) -> bool:
    return re.fullmatch(r"[1-9][0-9]*", written) is not None


def check_user_id(written: str) -> None:
    if not _is_user_id(written):
        raise Refused("Give your numeric id, and not a name (--user-id). Leave it out, and pairing finds the id.")


def check_api_base(written: str) -> None:
    if not WEB_ADDRESS.fullmatch(written):
        raise Refused("That is no address (--api-base). Write it like https://example.com:8081.")


class Enrolment:
    """`old_user` and `old_token` are those of the settings that the adapter has now, if it was ever paired."""

    def __init__(self, workspace: Workspace, name: str, api_base: str | None, chat: str | None) -> None:
        self.name = name
        self._workspace = workspace
        self._document = documents.read(workspace.adapter_file(name))
        old = self._document.data if self._document else {}
        self.old_user = user if _is_user_id(user := str(old.get("authorizedUserId"))) else None
        self.old_token = str(old.get("botToken", "")) if self.old_user else ""
        self._api_base = api_base or old.get("apiBase")
        self._chat = chat
        if name == "discord" and not chat and not self.old_user:  # Without the key, it would use a chat "default".
            self._chat = SettingsSource(workspace).current().default_chat

    def _module(self) -> Any:
        return importlib.import_module(f"clawmini.adapters.{self.name}.platform")

    async def identify(self, token: str) -> tuple[str, str]:
        """The bot's name and link. `token` is as it is to be written, so it may name a variable."""
        if problem := token_problem(token):
            raise Refused(f"The token cannot be used: {problem}")
        try:
            bot, link = await self._module().identify(resolve_token(token), self._api_base)
        except Trouble as trouble:
            raise Refused(str(trouble)) from None
        return bot, link

    def link_that_sends(self, link: str, code: str) -> str | None:
        """Where the platform has one, a link that sends the bot the code."""
        query = _PACKAGES[self.name].PAIRING_QUERY
        return f"{link}{query}{code}" if query else None

    @contextlib.contextmanager
    def only_listener(self) -> Iterator[None]:
        path = pairing.lock_file(self._workspace, self.name)
        if (lock := try_lock(path)) is None:
            time.sleep(0.1)  # The adapter holds it for an instant when it looks.
            lock = try_lock(path)
        if lock is None:
            raise Refused(
                f"Another pairing (`clawmini adapters add {self.name}`) is waiting for its code. End that one first."
            )
        try:
            yield
        finally:
            os.close(lock)

    async def pair(
        self, token: str, code: str, seconds: float, invite: Callable[[], None], on_trouble: Callable[[str], None]
    ) -> str:
        """The id of whoever sends the code. `invite` is called once the bot listens."""
        settings = AdapterSettings(self.name, AdapterFile(token, pairing.NOBODY, api_base=self._api_base), 0)
        platform: Platform = self._module().create(settings)
        try:
            async with asyncio.timeout(seconds):
                heard = await pairing.wait_for_code(platform, code, int(time.time() * 1000), invite, on_trouble)
            with contextlib.suppress(Trouble):
                await platform.send(heard.channel, Post("Paired. From now on, only you are heard here.", "literal"))
        except TimeoutError:
            raise Refused("The code has expired, and nothing was changed. Start again for a new one.") from None
        except Trouble as trouble:
            raise Refused(str(trouble)) from None
        finally:
            await platform.close()
        return heard.author

    def save(self, token: str, user: str) -> Path:
        path = self._workspace.adapter_file(self.name)
        if self._document:
            self._document.path.chmod(0o600)
        wanted = {"botToken": token, "authorizedUserId": user, "apiBase": self._api_base, "chatId": self._chat}
        documents.edit(path, {(key,): it for key, it in {**wanted, "paused": documents.REMOVE}.items() if it})
        saved = self._document.path if self._document else path
        os.utime(saved)  # The adapter starts again even if nothing changed.
        return saved
