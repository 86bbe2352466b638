"""`clawmini integrations`."""

import os
import shlex
import sys
from typing import Any

import click

from clawmini.core.driver_names import DRIVER_NAMES
from clawmini.core.errors import Refused
from clawmini_cli.client import ApiError, Client, route
from clawmini_cli.output import json_option, say, show_json, show_list, warn

_NONE = "There are no integrations. Add one with `clawmini integrations add`."
_WORDS = {"deny": "denied", "ask": "asks", "allow": "runs freely"}

_yes = click.option("-y", "--yes", is_flag=True, help="Confirm a deny list that denies nothing.")
_key = click.argument("key")
_patterns = click.argument("patterns", nargs=-1, required=True, metavar="PATTERN...")


def _described(found: dict[str, Any]) -> str:
    lines = [f"- {found['key']}: {found['server'] or 'delegated to ' + found['delegatedBackend']}"]
    width = max((len(tool["name"]) for tool in found["tools"]), default=0)
    for tool in sorted(found["tools"], key=lambda tool: list(_WORDS).index(tool["action"])):
        notes = [", with a read grant"] * (tool["sensitive"] and tool["action"] != "deny")
        notes += [" (new: decide with deny, ask or allow)"] * (tool["rule"] == "new tool")
        lines.append(f"    {tool['name']:<{width}}  {_WORDS[tool['action']]}{''.join(notes)}")
    if not found["tools"]:
        lists = ("deniedTools", "askTools", "sensitiveTools")
        lines += [f"    {name}: {', '.join(found[name])}" for name in lists if found[name]]
    lines += [f"  Warning: {warning}" for warning in found["warnings"]]
    return "\n".join([*lines, f"  FAILING: {found['problem']}"] if found["problem"] else lines)


def _call(method: str, path: str, body: dict[str, Any] | None = None) -> Any:
    """On a terminal, say why it is slow, and ask for a confirmation that is needed."""
    notes = ["Waiting for the MCP server..."] if sys.stderr.isatty() else []
    try:
        return Client().call(method, path, body, lambda: warn(notes.pop()) if notes else None)
    except ApiError as refusal:
        if not (body and refusal.code == "needs_confirmation" and sys.stdin.isatty()):
            raise
        click.confirm(f"{refusal} Go on?", abort=True, err=True)
    return _call(method, path, {**body, "confirmed": True})


def _move(key: str, as_json: bool, **moves: Any) -> None:
    changed = _call("POST", route("/api/integrations/{}/lists", key), moves)
    show_json(changed) if as_json else say(_described(changed))


def _from_here(word: str) -> str:
    is_path = os.path.isfile(word) or ("/" in word and os.path.isdir(word))
    return os.path.abspath(word) if is_path else word


def _server(words: list[str]) -> dict[str, Any]:
    program = _from_here(words[0]) if "/" in words[0] else words[0]
    return {"command": program, "args": list(map(_from_here, words[1:]))}


def _ask_for_pairs(what: str) -> dict[str, str]:
    pairs = {}
    while name := click.prompt(f"{what} (Enter for no more)", default="", show_default=False, err=True).strip():
        pairs[name] = click.prompt(f"Value of {name}", hide_input=True, err=True).strip()
    return pairs


def _ask_for_server() -> dict[str, Any]:
    typed = click.prompt("The command that starts its MCP server, or that server's URL", err=True).strip()
    if typed.startswith(("http://", "https://")):
        return {"url": typed, "headers": _ask_for_pairs("A header that it needs, such as Authorization")}
    try:
        server = _server([os.path.expanduser(word) for word in shlex.split(typed)])
    except (ValueError, IndexError):
        raise Refused("That command is empty, or a quote in it is not closed. Try again.") from None
    return {**server, "env": _ask_for_pairs("A variable that it needs, such as API_TOKEN")}


@click.group()
def integrations() -> None:
    """Give agents the tools of MCP servers, under lists that you set. A PATTERN is a tool's name, 'prefix*' or '*'."""


@integrations.command()
@click.argument("key", required=False)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "-e",
    "--env",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="A variable for the server. With no value, it gets clawmini's. Repeatable.",
)
@click.option("--url", help="Reach the server over HTTP, in place of a command.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header for --url. ${NAME} in it is a variable. Repeatable.",
)
@click.option("--delegate", type=click.Choice(DRIVER_NAMES), help="Use this backend's own connector instead.")
@click.option("--connector", metavar="NAME", help="That backend's name for it, if not KEY.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="A tool of that connector. Repeatable.")
@click.option("--kind", type=click.Choice(["mail", "calendar"]), help="Which starter deny list. By default, both.")
@click.option("--timeout", metavar="LENGTH", help="For one call, such as 5m.")
@click.option("--deny", multiple=True, metavar="PATTERN", help="Deny these tools too. Repeatable.")
@click.option("--ask", multiple=True, metavar="PATTERN", help="Have these tools wait for your approval. Repeatable.")
@click.option("--allow", multiple=True, metavar="PATTERN", help="Let these tools run freely. Repeatable.")
@click.option("--sensitive", multiple=True, metavar="PATTERN", help="Have these tools need a read grant. Repeatable.")
@click.option("--deny-nothing", is_flag=True, help="Do without a deny list, for good.")
@click.option("--replace", is_flag=True, help="Change the server of KEY, and keep its lists.")
@_yes
@json_option
def add(key: str | None, command: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Add an integration, with a starter deny list. On a terminal, it asks for what you leave out."""
    if any(":" not in header for header in given["headers"]):
        raise Refused("A header needs a name and a value, as in: --header 'Authorization: Bearer ${MAIL_TOKEN}'")
    settings = {
        **(_server(list(command)) if command else {}),
        **{name: given[name] for name in ("url", "connector", "tools", "kind", "timeout")},
        "delegatedBackend": given["delegate"],
        "env": {name: value if equals else True for name, equals, value in (it.partition("=") for it in given["env"])},
        "headers": {name.strip(): value.strip() for name, _, value in (it.partition(":") for it in given["headers"])},
    }
    has_server = command or given["url"] or given["delegate"]
    if not (key and has_server) and not sys.stdin.isatty():
        raise Refused("Give a name and a server: `clawmini integrations add KEY -- COMMAND...`, or use --url.")
    key = key or click.prompt("A short name for it, such as mail", err=True)
    for name, value in ({} if has_server else _ask_for_server()).items():
        settings[name] = {**settings[name], **value} if isinstance(value, dict) else value
    moves = {name: given[name] for name in ("deny", "ask", "allow", "sensitive", "replace")}
    moves |= {"denyNothing": given["deny_nothing"], "confirmed": given["yes"]}
    settings = {name: value for name, value in settings.items() if value}
    added = _call("POST", "/api/integrations", {"key": key, "settings": settings, **moves})
    advice = f"Change that with `clawmini integrations deny|ask|allow|sensitive {key} PATTERN`."
    show_json(added) if as_json else say(f"{_described(added)}\n{advice}")


@integrations.command("list")
@click.argument("key", required=False)
@json_option
def list_integrations(key: str | None, as_json: bool) -> None:
    """Show what each tool may do. This starts the servers."""
    found = [_call("GET", route("/api/integrations/{}", key))] if key else _call("GET", "/api/integrations")
    show_list(found, as_json, _described, _NONE)


@integrations.command()
@_key
@click.argument("words", nargs=-1, metavar="[-- ARGUMENTS...]")
@click.option("-a", "--agent", metavar="ID", help="Use this agent's sandbox, and not that of the default chat's.")
def login(key: str, words: tuple[str, ...], agent: str | None) -> None:
    """Log in to a delegated integration's backend, in a home of its own. ARGUMENTS replace the CLI's login command."""
    from clawmini.config.workspace import find_workspace
    from clawmini_cli.dialogues.login import log_in_connector

    log_in_connector(find_workspace().require(), key, agent, words)


@integrations.command()
@_key
def remove(key: str) -> None:
    """Remove an integration, with its lists and credentials."""
    _call("DELETE", route("/api/integrations/{}", key))
    say(f"The integration {key} is removed.")


@integrations.command()
@_key
@click.argument("patterns", nargs=-1, metavar="PATTERN...")
@click.option("--nothing", is_flag=True, help="Empty the deny list, for good. What it held then asks.")
@_yes
@json_option
def deny(key: str, patterns: tuple[str, ...], nothing: bool, yes: bool, as_json: bool) -> None:
    """Hide these tools from agents, and refuse every call."""
    if nothing == bool(patterns):
        raise Refused("Give either the tools to deny, or --nothing.")
    _move(key, as_json, deny=patterns, denyNothing=nothing, confirmed=yes)


@integrations.command()
@_key
@_patterns
@_yes
@json_option
def ask(key: str, patterns: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Have each call of these tools wait for your approval."""
    _move(key, as_json, ask=patterns, confirmed=yes)


@integrations.command()
@_key
@_patterns
@_yes
@json_option
def allow(key: str, patterns: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Let these tools run freely."""
    _move(key, as_json, allow=patterns, confirmed=yes)


@integrations.command()
@_key
@_patterns
@click.option("--off", is_flag=True, help="Have them need none.")
@json_option
def sensitive(key: str, patterns: tuple[str, ...], off: bool, as_json: bool) -> None:
    """Have these tools need a read grant."""
    _move(key, as_json, **{"insensitive" if off else "sensitive": patterns})
