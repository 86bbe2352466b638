"""From a bot's token to an adapter's settings. Nothing is written until the token works and the user is known."""

import asyncio
import contextlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import click

from clawmini.adapters import pairing
from clawmini.adapters.enrolling import WHERE_TOKENS_COME_FROM, Enrolment, check_api_base, check_user_id
from clawmini.config import documents
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli.dialogues.onboarding import can_ask
from clawmini_cli.output import say, warn

_MOST_OF_A_TOKEN = 1 << 12


@dataclass(frozen=True)
class Options:
    token_stdin: bool
    token_env: str | None
    user_id: str | None
    api_base: str | None
    chat: str | None
    timeout: float


@contextlib.contextmanager
def set_up(workspace: Workspace, name: str, options: Options) -> Iterator[None]:
    """The block runs just before the settings are saved."""
    _check(options)
    enrolment = Enrolment(workspace, name, options.api_base, options.chat)
    token, bot, link = _working_token(enrolment, options)
    say(f"The token works. The bot is {bot}.")
    user, old_user = options.user_id, enrolment.old_user
    if not user and old_user and can_ask() and click.confirm(f"Keep it paired with the user {old_user}?", default=True):
        user = old_user
    with enrolment.only_listener():
        if user:
            say(f"Its link: {link}")
        else:
            user = _pair(enrolment, token, link, options.timeout)
        yield
        saved = enrolment.save(token, user)
    say(f"Saved {workspace.relative(saved)}. Only the user {user} will be heard.")


def _check(options: Options) -> None:
    if options.token_stdin and options.token_env:
        raise Refused("Give --token-stdin or --token-env, and not both.")
    if options.token_env and not re.fullmatch(r"\$?[A-Za-z_]\w*", options.token_env, re.ASCII):
        raise Refused("--token-env takes a variable's name, such as BOT_TOKEN, and not the token.")
    if options.user_id is not None:
        check_user_id(options.user_id)
    if options.api_base:
        check_api_base(options.api_base)
    if options.chat:
        check_chat_id(options.chat)


def _working_token(enrolment: Enrolment, options: Options) -> tuple[str, str, str]:
    """The token as it is to be written, and the bot's name and link."""
    old = enrolment.old_token

    def checked(token: str) -> tuple[str, str, str]:
        return token, *asyncio.run(enrolment.identify(token))

    if options.token_env:
        return checked("$" + options.token_env.removeprefix("$"))
    if options.token_stdin:
        return checked(documents.decode(sys.stdin.buffer.read(_MOST_OF_A_TOKEN)).strip())
    if not can_ask():
        if old:
            return checked(old)
        raise Refused("There is no terminal to ask for the token in. Give --token-stdin or --token-env VARIABLE.")
    say(WHERE_TOKENS_COME_FROM[enrolment.name])
    question = "The bot's token (hidden; Enter keeps the one you have)" if old else "The bot's token (hidden)"
    while True:
        try:
            return checked(click.prompt(question, default=old or None, show_default=False, hide_input=True).strip())
        except Refused as refusal:
            warn(str(refusal))


def _pair(enrolment: Enrolment, token: str, link: str, seconds: float) -> str:
    code, told = pairing.new_code(), set[str]()

    def invite() -> None:
        if sending := enrolment.link_that_sends(link, code):
            say(f"\nOpen this link and press Start:\n\n  {sending}\n\nOr send the bot this code:")
        else:
            say(f"\nInvite the bot to a server of yours:\n\n  {link}\n\nThen send it this code in a direct message:")
        say(f"\n  {code}\n\nWhoever sends it controls your assistant. Waiting for up to {text.duration(seconds)}…")

    def tell(cause: str) -> None:
        if cause not in told:
            warn(f"{cause} Trying again…")
        told.add(cause)

    return asyncio.run(enrolment.pair(token, code, seconds, invite, tell))
