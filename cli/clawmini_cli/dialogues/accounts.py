"""The steps and the commands that `clawmini calendar` and `clawmini mail` share."""

import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import click

from clawmini.core.errors import Refused
from clawmini_cli.client import Client, route
from clawmini_cli.commands.observers import observer_line
from clawmini_cli.output import json_option, say, show_json, show_list, warn

_NOBODY = "none"

readers_option = click.option(
    "-a",
    "--agent",
    "readers",
    multiple=True,
    metavar="ID",
    help=f"Let this agent read it without asking, or '{_NOBODY}'. Repeatable.",
)


def answer_to(question: str, flag: str, default: str | None = None) -> str:
    """Ask for what a flag did not give."""
    if not sys.stdin.isatty():
        if default is None:
            raise Refused(f"{flag} is missing. Give it, or run this on a terminal to be asked.")
        return default
    return str(click.prompt(question, default=default, show_default=bool(default), err=True)).strip()


def checked(given: str | None, question: str, flag: str, fault: Callable[[str], str | None]) -> str:
    """What the flag gave, or else an answer. A typo is refused before any password, and a question is asked again."""
    while problem := fault(answer := given or answer_to(question, flag)):
        if given:
            raise Refused(f"{flag.split()[0]}: {problem}")
        warn(f"That will not do: {problem}")
    return answer


def secret(question: str) -> str:
    """Never from a flag, which other users of the machine could see. A script gives it as a line of standard input."""
    typed = click.prompt(question, hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not (value := str(typed).lstrip("\ufeff").strip("\r\n")):
        raise Refused(f"{question} is missing. Give it as a line of standard input, or run this on a terminal.")
    return value


def choose_readers(key: str, given: tuple[str, ...]) -> list[str]:
    """Call it first: it also refuses a name that is taken. A script that names no agent grants nothing."""
    client, readers = Client(), [agent for agent in given if agent != _NOBODY]
    client.post(route("/api/accounts/{}/check", key) + "?" + urlencode({"reader": readers}, doseq=True))
    if given or not sys.stdin.isatty():
        return readers
    agents = [agent["id"] for agent in client.get("/api/agents")]
    usual = next((chat["agent"] for chat in client.get("/api/chats") if chat["isDefault"]), None) or "default"
    warn(f"An agent that may read {key} shows what it reads to its model's provider. Any other must ask you first.")
    choices = click.Choice(list(dict.fromkeys([usual, *agents, _NOBODY])))
    chosen = click.prompt(f"Which agent may read {key}?", type=choices, default=usual, err=True)
    return [] if chosen == _NOBODY else [chosen]


def _described(account: dict[str, Any]) -> str:
    readers = ", ".join(account["readers"]) or "no agent. Each asks you, until readGrants in the settings names it"
    lines = [observer_line(account), f"  May read it without asking: {readers}"]
    for action, words in (("deny", "Denied"), ("ask", "Asks first")):
        names = [tool["name"] for tool in account["tools"] if tool["action"] == action]
        lines += [f"  {words}: {', '.join(names)}"] if names else []
    return "\n".join(lines)


def _connect(path: str, body: dict[str, Any], as_json: bool) -> None:
    if sys.stderr.isatty():
        warn("Testing the connection...")
    account = Client().post(path, body)
    show_json(account) if as_json else say("\n".join([*account["found"], _described(account)]))


def add_account(
    key: str, kind: str, settings: dict[str, Any], login: dict[str, str], readers: list[str], as_json: bool
) -> None:
    """`login` has the secrets, and `settings` the rest."""
    settings = {name: value for name, value in settings.items() if value is not None}
    body = {"key": key, "kind": kind, "settings": settings, "login": login, "readers": readers}
    _connect("/api/accounts", body, as_json)


def log_in_again(key: str, login: dict[str, str], as_json: bool, settings: dict[str, Any] | None = None) -> None:
    _connect(route("/api/accounts/{}/login", key), {"login": login, "settings": settings or {}}, as_json)


def named(kind: str, key: str | None) -> dict[str, Any]:
    """The account of that name, or else the only one."""
    known = {account["name"]: account for account in Client().get(f"/api/accounts?kind={kind}")}
    if key in known or (key is None and len(known) == 1):
        return dict(known[key or next(iter(known))])
    fix = f"Name one of: {', '.join(known)}." if known else f"Add one with `clawmini {kind} add`."
    raise Refused(f"There is no {kind} account {key!r}. {fix}" if key else f"Which {kind} account? {fix}")


def add_shared_commands(group: click.Group, kind: str) -> None:
    @group.command()
    @json_option
    def status(as_json: bool) -> None:
        """Show each account's health, and who may read it."""
        found = Client().get(f"/api/accounts?kind={kind}")
        show_list(found, as_json, _described, f"There is none. Add one with `clawmini {kind} add`.")

    @group.command()
    @click.argument("name")
    def remove(name: str) -> None:
        """Forget an account, with its login and its read grants. Nothing changes on its server."""
        Client().call("DELETE", route("/api/accounts/{}", named(kind, name)["name"]))
        say(f"{name} is removed.")
