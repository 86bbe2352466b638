"""Reading chat commands out of what the user typed."""

import re
from collections.abc import Callable
from typing import NamedTuple

# name: (arguments, what it does)
COMMANDS = {
    "new": ("[TEXT]", "Start a fresh session, with TEXT as its first message"),
    "stop": ("", "End this chat's turns and subagents, and empty its queue"),
    "interrupt": ("[TEXT]", "Stop the turn and start again, with the waiting messages and TEXT added"),
    "retry": ("", "Run the last turn that failed, crashed or was stopped again"),
    "ask": ("[on|off|PROMPT]", "Let the agent read and answer, and change nothing; `/ask help` has more"),
    "implement": ("[TEXT]", "Leave ask mode, and have the agent carry out what was discussed"),
    "pending": ("", "List the open requests"),
    "approve": ("ID [SCOPE]", "Approve a request; a scope is session, always or a time such as 2h"),
    "reject": ("ID [REASON]", "Reject a request"),
    "edit": ("ID COMMAND", "Run your own command in place of a staged one, or of a commit"),
    "commit": ("[FOLDER]", "Stage the agent's changes and offer a commit; `/commit help` has more"),
    "grants": ("[revoke NAME]", "List what has been granted, or take it back"),
    "subagents": ("[[stop] ID]", "List this chat's subagents, or open or stop one"),
    "model": ("[NAME]", "Show or change the agent's model; `/model help` has more"),
    "sandbox": ("[...]", "Show or change what the sandbox allows; `/sandbox help` has more"),
    "playwright": ("[on|off]", "Let the agent drive a browser in this session, or show whether it may"),
    "permissions": ("[...]", "Show or change the rules for shell commands; `/permissions help` has more"),
    "capture-request": ("[...]", "Save the next request to the model, and report what fills its context"),
    "usage": ("[DAYS] [AGENT]", "Show tokens, cost, budgets and what is left of subscriptions"),
    "status": ("", "Show the health of the whole system"),
    "help": ("", "Show this list"),
}
UNSUPPORTED = ("restart", "shutdown", "upgrade")

_COMMAND = re.compile(r"\s*/([a-z-]+)(?:\s+(.*))?", re.DOTALL)
_EXPANDABLE = re.compile(r"(?<!\S)/([A-Za-z0-9_:.-]+)(?!\S)")


class Command(NamedTuple):
    name: str
    argument: str


class Parsed(NamedTuple):
    new_session: bool
    command: Command | None
    text: str


def _is_built_in(name: str) -> bool:
    return name in COMMANDS or name in UNSUPPORTED


def _command(text: str) -> Command | None:
    found = _COMMAND.fullmatch(text)
    return Command(found[1], (found[2] or "").strip()) if found and _is_built_in(found[1]) else None


def parse(text: str, expansion: Callable[[str], str | None]) -> Parsed:
    """Take off a leading /new, expand each /name once, and find the built-in command that the rest starts with."""
    first = _command(text)
    new_session = first is not None and first.name == "new"
    if first and new_session:
        text = first.argument

    if (written := _command(text)) and written.name == "edit":  # In a shell command, /name is a path.
        return Parsed(new_session, written, text)

    def expand(found: re.Match[str]) -> str:
        replacement = None if _is_built_in(found[1]) else expansion(found[1])
        return found[0] if replacement is None else replacement

    text = _EXPANDABLE.sub(expand, text)
    command = _command(text)
    return Parsed(new_session, command if command and command.name != "new" else None, text)
