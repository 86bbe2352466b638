"""From a bot's token to an adapter's settings. Nothing is written until the token works and the user is known."""

import asyncio
import contextlib
import importlib
import os
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import click

from clawmini.adapters import pairing
from clawmini.adapters.platform import Platform, Post, Trouble
from clawmini.config import documents
from clawmini.config.adapters import AdapterFile, AdapterSettings, resolve_token, token_problem
from clawmini.config.schema import WEB_ADDRESS
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini.store.locks import try_lock
from clawmini_cli.onboarding import can_ask
from clawmini_cli.output import say, warn

_MOST_OF_A_TOKEN = 1 << 12
_WHERE_TOKENS_COME_FROM = {
    "discord": "Make an application at https://discord.com/developers/applications.\n"
    "On its Bot page, turn on Message Content Intent, and press Reset Token.",
    "telegram": "Open https://t.me/BotFather and send /newbot. It answers with a token.",
}


@dataclass(frozen=True)
class Options:
    token_stdin: bool
    token_variable: str | None
    user_id: str | None
    api_base: str | None
    chat: str | None
    timeout: float


@contextlib.contextmanager
def set_up(workspace: Workspace, name: str, options: Options) -> Iterator[None]:
    """The block runs just before the settings are saved."""
    _check(options)
    path = workspace.adapter_file(name)
    document = documents.read(path)
    old = document.data if document else {}
    old_user = str(old.get("authorizedUserId")) if _is_id(str(old.get("authorizedUserId"))) else None
    chat = options.chat
    if name == "discord" and not chat and not old_user:  # Without the key, Discord would use a chat named "default".
        chat = SettingsSource(workspace).current().default_chat
    api_base = options.api_base or old.get("apiBase")
    token, bot, link = _working_token(name, options, str(old.get("botToken", "")) if old_user else "", api_base)
    say(f"The token works. The bot is {bot}.")
    user = options.user_id
    if not user and old_user and can_ask() and click.confirm(f"Keep it paired with the user {old_user}?", default=True):
        user = old_user
    with _only_listener(workspace, name):
        if user:
            say(f"Its link: {link}")
        else:
            settings = AdapterSettings(name, AdapterFile(token, pairing.NOBODY, api_base=api_base), 0)
            user = asyncio.run(_pair(settings, link, options.timeout))
        yield
        if document:
            document.path.chmod(0o600)
        wanted = {"botToken": token, "authorizedUserId": user, "apiBase": options.api_base, "chatId": chat}
        documents.edit(path, {(key,): value for key, value in wanted.items() if value})
        os.utime(saved := document.path if document else path)  # The adapter starts again even if nothing changed.
    say(f"Saved {workspace.relative(saved)}. Only the user {user} will be heard.")


def _is_id(written: str) -> bool:
    return re.fullmatch(r"[1-9][0-9]*", written) is not None


def _check(options: Options) -> None:
    if options.token_stdin and options.token_variable:
        raise Refused("Give --token-stdin or --token-variable, and not both.")
    if options.token_variable and not re.fullmatch(r"\$?[A-Za-z_]\w*", options.token_variable, re.ASCII):
        raise Refused("--token-variable takes a variable's name, such as BOT_TOKEN, and not the token.")
    if options.user_id is not None and not _is_id(options.user_id):
        raise Refused("--user-id takes your numeric id, and not a name. Leave it out, and pairing finds the id.")
    if options.api_base and not WEB_ADDRESS.fullmatch(options.api_base):
        raise Refused("--api-base is no address. Write it like https://example.com:8081.")
    if options.chat:
        check_chat_id(options.chat)


def _platform_module(name: str) -> Any:
    return importlib.import_module(f"clawmini.adapters.{name}.platform")


def _working_token(name: str, options: Options, old: str, api_base: str | None) -> tuple[str, str, str]:
    """The token as it is to be written, and the bot's name and link."""

    def checked(token: str) -> tuple[str, str, str]:
        if problem := token_problem(token):
            raise Refused(f"The token cannot be used: {problem}")
        try:
            bot, link = asyncio.run(_platform_module(name).identify(resolve_token(token), api_base))
        except Trouble as trouble:
            raise Refused(str(trouble)) from None
        return token, bot, link

    if options.token_variable:
        return checked("$" + options.token_variable.removeprefix("$"))
    if options.token_stdin:
        return checked(documents.decode(sys.stdin.buffer.read(_MOST_OF_A_TOKEN)).strip())
    if not can_ask():
        if old:
            return checked(old)
        raise Refused("There is no terminal to ask for the token in. Give --token-stdin or --token-variable NAME.")
    say(_WHERE_TOKENS_COME_FROM[name])
    question = "The bot's token (hidden; Enter keeps the one you have)" if old else "The bot's token (hidden)"
    while True:
        try:
            return checked(click.prompt(question, default=old or None, show_default=False, hide_input=True).strip())
        except Refused as refusal:
            warn(str(refusal))


@contextlib.contextmanager
def _only_listener(workspace: Workspace, name: str) -> Iterator[None]:
    path = pairing.lock_file(workspace, name)
    if (lock := try_lock(path)) is None:
        time.sleep(0.1)  # The adapter holds it for an instant when it looks.
        lock = try_lock(path)
    if lock is None:
        raise Refused(f"Another `clawmini adapters add {name}` is waiting for its code. End that one first.")
    try:
        yield
    finally:
        os.close(lock)


async def _pair(settings: AdapterSettings, link: str, seconds: float) -> str:
    code, told = pairing.new_code(), set[str]()

    def invite() -> None:
        if settings.name == "telegram":
            say(f"\nOpen this link and press Start:\n\n  {link}?start={code}\n\nOr send the bot this code:")
        else:
            say(f"\nInvite the bot to a server of yours:\n\n  {link}\n\nThen send it this code in a direct message:")
        say(f"\n  {code}\n\nWhoever sends it controls your assistant. Waiting for up to {text.duration(seconds)}…")

    def tell(cause: str) -> None:
        if cause not in told:
            warn(f"{cause} Trying again…")
        told.add(cause)

    platform: Platform = _platform_module(settings.name).create(settings)
    try:
        async with asyncio.timeout(seconds):
            heard = await pairing.wait_for_code(platform, code, int(time.time() * 1000), invite, tell)
        with contextlib.suppress(Trouble):
            await platform.send(heard.channel, Post("Paired. From now on, only you are heard here.", "literal"))
    except TimeoutError:
        raise Refused("The code has expired, and nothing was changed. Run the command again for a new one.") from None
    except Trouble as trouble:
        raise Refused(str(trouble)) from None
    finally:
        await platform.close()
    return heard.author
