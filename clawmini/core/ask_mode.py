"""Ask mode: a chat in which the agent reads and answers, and changes nothing."""

import difflib

from clawmini.core.commands import Command
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden
from clawmini.core.events import AskModeSwitched
from clawmini.core.state import Chat

WORDS = ("on", "off", "toggle", "status", "help")

# Some agents run their message as a shell command, so each line of these is a comment to a shell.
REMINDER = """\
# Ask mode is on for this message, and for no message that comes without this note. Read, explain and plan.
# Your directory is read-only, and requests, jobs and tools that change anything are refused. Do not work around that.
# If something should change, say what you would do. The user can then send /implement."""
_IMPLEMENT = "# Ask mode is off, so you may change things. Carry out what we discussed, and say what you did."


def word_meant(argument: str) -> str | None:
    """None for a prompt. A slip such as `stauts` is none, or it would turn the mode off."""
    word = argument.lower().rstrip(".") or "status"
    is_one_word = word.isalpha() and len(word) <= max(map(len, WORDS)) + 1
    return next(iter(difflib.get_close_matches(word, WORDS, 1, 0.75)), None) if is_one_word else None


def prompt_of(command: Command) -> str | None:
    """What a command sends to the agent, if it is one of ours that sends something."""
    if command.name == "implement":
        return f"{_IMPLEMENT}\n\n{command.argument}".rstrip()
    return command.argument if command.name == "ask" and word_meant(command.argument) is None else None


def switch(chat: Decision[Chat], *, on: bool, cause: int) -> None:
    if chat.actor.kind != "user":
        raise Forbidden("Only the user can turn ask mode on or off.")
    if chat.state.ask_mode != on:
        chat.emit(AskModeSwitched(on), cause=cause)
