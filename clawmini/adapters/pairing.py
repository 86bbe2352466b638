"""Finding out who the user is, by a code that they send to the bot.

A code stays in the platform's history, where the adapter meets it later. It is known there by its shape, and dropped.
"""

import asyncio
import re
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from clawmini.adapters.platform import Heard, Passing, Platform, Press
from clawmini.config.workspace import Workspace

NOBODY = "0"  # The user in a platform's settings while there is none yet.
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
_CODE = re.compile(r"pair(-[a-z0-9]{4}){3}", re.IGNORECASE)
_RETRY_SECONDS = 1


def new_code() -> str:
    """About 59 bits, without the characters that look alike."""
    return "pair-" + "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3))


def is_code(text: str) -> bool:
    return _CODE.fullmatch(text.strip()) is not None


def lock_file(workspace: Workspace, name: str) -> Path:
    """While this is locked the adapter does not connect again, since Telegram allows only one poller."""
    return workspace.run / f"pairing-{name}.lock"


class _CodeEar:
    def __init__(self, code: str, on_connected: Callable[[], None], now: int) -> None:
        self.sender: asyncio.Future[Heard] = asyncio.get_running_loop().create_future()
        self._code, self._now = code, now
        self._on_connected: Callable[[], None] | None = on_connected

    def is_user(self, author: str) -> bool:
        return True  # Anybody may be, until the code has come.

    def connected(self) -> None:
        if self._on_connected:
            self._on_connected()
        self._on_connected = None

    def disconnected(self, cause: str) -> None:
        pass

    async def marks(self) -> tuple[Mapping[str, str], int]:
        return {}, self._now

    async def moved(self, old: str, new: str) -> None:
        pass

    async def hear(self, heard: Heard) -> None:
        is_right = secrets.compare_digest(heard.text.strip().lower().encode(), self._code.encode())
        if is_right and heard.is_direct and not self.sender.done():
            self.sender.set_result(heard)

    async def press(self, press: Press) -> str:
        return "The bot is being paired. Try again in a moment."


async def wait_for_code(
    platform: Platform, code: str, now: int, on_connected: Callable[[], None], on_trouble: Callable[[str], None]
) -> Heard:
    """The direct message that holds the code. `now` is in ms. Passing trouble is told and waited out."""
    ear = _CodeEar(code, on_connected, now)

    async def listen() -> None:
        while True:
            try:
                await platform.listen(ear)
            except Passing as trouble:
                on_trouble(str(trouble))
                await asyncio.sleep(max(trouble.wait, _RETRY_SECONDS))

    listening = asyncio.create_task(listen())
    both: list[asyncio.Future[Any]] = [listening, ear.sender]
    try:
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        if not ear.sender.done():
            listening.result()
        return ear.sender.result()
    finally:
        listening.cancel()
        await asyncio.gather(listening, return_exceptions=True)
