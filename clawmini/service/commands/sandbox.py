"""/sandbox: showing and changing what an agent's sandbox lets through."""

import contextlib
import dataclasses
import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast, get_args

from clawmini.agents.providers import provision
from clawmini.config import access_edits
from clawmini.config.access import FIXED_VARIABLES
from clawmini.config.access_edits import Kind
from clawmini.config.agents import Agent
from clawmini.config.territory import Territory, access_problem, protected_paths
from clawmini.core import grants, network, text
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.runtime import Runtime

IS_OFF = (
    "The sandbox is OFF for what you type in this session. The agent has all of your rights: it can read your keys "
    "and approve its own requests, and hooks that it wrote while confined now run too. /sandbox on puts it back."
)
_USAGE = """\
/sandbox                             Show what is in force
/sandbox [global] allow WHAT...      Allow something, for this agent or for all
/sandbox [global] remove WHAT...     Take that back
/sandbox on|off|toggle|status        For what you type in this session
WHAT is a domain (example.com, *.example.com, 127.0.0.1:11434), a path to read (~/notes), `write PATH`, or a \
variable's name (EDITOR)."""
_ANY_PORT = 65535  # Stands in where an entry names none, so that only a pattern without a port covers it.
_KIND_WORDS = {"domains": "domain", "path": "read", "variable": "env", "var": "env", "--write": "write"}
_LABELS = {"domain": "reach", "read": "read", "write": "write", "env": "see the variable"}


async def handling(runtime: Runtime, call: Call) -> Handling:
    agent = runtime.settings.current().agent(call.agent_id)
    try:
        words = shlex.split(call.argument)
    except ValueError:
        return saying("A quote is not closed. Close it, and send the command again.")
    is_global = "global" in words[:2]
    try:
        match [word for word in words if word != "global"]:
            case [] | ["status"]:
                return Handling(lambda chat, _: _in_force(runtime, agent, chat.state, call.session_of(chat.state)))
            case ["on" | "off" | "toggle" as word] if not is_global:
                return Handling(lambda chat, message: _switch(agent, call.session_of(chat.state), word, chat, message))
            case ["allow", *what] if entries := _entries(runtime, what):
                return _allow(runtime, agent, None if is_global else agent.directory, entries)
            case ["remove", *what] if entries := _entries(runtime, what):
                return _remove(runtime, agent, None if is_global else agent.directory, entries, call.session_of)
    except Refused as refusal:
        return saying(f"Nothing was changed. {refusal}")
    return saying(_USAGE)


def _switch(agent: Agent, session: str, word: str, chat: Decision[Chat], message: int) -> str:
    if not agent.is_confined:
        return f"The settings give {agent.id} no sandbox. Run `clawmini environments enable bubblewrap` on the server."
    on = word == "on" or (word == "toggle" and chat.state.grants_of(agent.id, session).sandbox_is_off)
    grants.switch_sandbox(chat, agent.id, session, on=on, cause=message)
    goes_on = " A turn that is running stays as it began, unless you /stop it." if chat.state.running else ""
    if not on and chat.state.ask_mode:
        return "The sandbox stays on while ask mode is. After that it is OFF, unless you send /sandbox on."
    return ("The sandbox is on." if on else IS_OFF) + goes_on


def _noting_absence(path: Path) -> str:
    return str(path) if os.path.lexists(path) else f"{path} (missing)"


def _in_force(runtime: Runtime, agent: Agent, chat: Chat, session: str) -> str:
    granted, access = chat.grants_of(agent.id, session), agent.access
    if not agent.is_confined:
        return f"The settings give {agent.id} no sandbox. It has all of your rights, and can approve its own requests."
    heading = f"The sandbox is on: {agent.id} runs in the environment {agent.environment.name}."
    provided = provision(agent, runtime.host_variables)
    rows: dict[str, Iterable[object]] = {
        "Provider": provided.domains,
        "Domains": access.domains,
        "This session": granted.allowed,
        "Rejected": (name for name in granted.rejected if not any(_covers("domain", d, name) for d in access.domains)),
        "Request policies": (policy.destination for policy in access.request_policies),
        "Secrets": (f"{secret.name} for {' and '.join(secret.hosts)}" for secret in provided.credentials),
        "Write": (agent.directory, *map(_noting_absence, access.write)),
        "Read": map(_noting_absence, access.read),
        "Variables": (*FIXED_VARIABLES, *access.variables),
    }
    shown = {
        label: ", ".join(text.visible(str(item)) for item in dict.fromkeys(items)) for label, items in rows.items()
    }
    lines = [f"{label + ':':<18}{items or 'none'}" for label, items in shown.items() if items or label == "Domains"]
    if chat.ask_mode:
        lines.append("Ask mode is on, so none of these paths can be written.")
    if not agent.environment.has_proxy:
        lines.append("This environment has no proxy, so the rules for the network are not enforced.")
    return "\n".join([IS_OFF if granted.sandbox_is_off and not chat.ask_mode else heading, *lines])


def _entries(runtime: Runtime, words: list[str]) -> list[tuple[Kind, str]]:
    entries: list[tuple[Kind, str]] = []
    named: Kind | None = None
    for word in words:
        if (kind_word := _KIND_WORDS.get(word, word)) in get_args(Kind):
            named = cast(Kind, kind_word)
            continue
        guessed: Kind = "read" if word[:1] in "/~." else "env" if re.match(r"[A-Z_][A-Z0-9_]*(=|$)", word) else "domain"
        if not word or not word.isprintable():
            raise Refused(f"{text.quote(word)} cannot be allowed. Write a domain, a path or a variable's name.")
        entries.append((named or guessed, access_edits.plain(runtime.workspace, named or guessed, word)))
    return entries


def _check_paths(runtime: Runtime, directory: Path | None, entries: list[tuple[Kind, str]]) -> None:
    """Find now what would make the settings wrong, since they are edited only after the answer is stored."""
    read, write = (tuple(Path(entry) for kind, entry in entries if kind == wanted) for wanted in ("read", "write"))
    if missing := [path for path in (*read, *write) if not path.exists()]:
        raise Refused(f"{missing[0]} does not exist. Check the path, or make it first.")
    everyone = []
    for agent in runtime.settings.current().agents.values():
        access = dataclasses.replace(agent.access, read=agent.access.read + read, write=agent.access.write + write)
        everyone.append(dataclasses.replace(agent, access=access) if directory in (None, agent.directory) else agent)
    workspace = runtime.workspace
    territory, protected = Territory.of(workspace, everyone), protected_paths(workspace, ())
    for agent in everyone:
        if wrong := access_problem(agent, everyone, territory, protected, workspace):
            raise Refused(f"{wrong[0]}: {wrong[1]}")


def allow_in_settings(runtime: Runtime, directory: Path | None, kind: Kind, written: str) -> None:
    """For a door that has no chat. A `directory` of None stands for every agent."""
    if not (entries := _entries(runtime, [kind, written])):
        raise Refused(f"{text.quote(written)} cannot be allowed. Write a domain, a path or a variable's name.")
    _check_paths(runtime, directory, entries)
    access_edits.allow(runtime.workspace, directory, kind, [entries[0][1]])


def _allow(runtime: Runtime, agent: Agent, directory: Path | None, entries: list[tuple[Kind, str]]) -> Handling:
    workspace = runtime.workspace
    _check_paths(runtime, directory, entries)
    access_edits.listed(workspace, directory, "domain")  # A broken file is refused now.

    def edit() -> None:
        for kind, entry in entries:
            access_edits.allow(workspace, directory, kind, [entry])

    who = agent.id if directory else "Every agent"
    lines = [f"{who} may now {_LABELS[kind]} {entry}." for kind, entry in entries]
    unset = (entry for kind, entry in entries if kind == "env" and entry not in runtime.host_variables)
    lines += [f"The server has no {name} now. Set it, and start clawmini again." for name in unset]
    return saying("\n".join(lines), edit)


def _remove(
    runtime: Runtime,
    agent: Agent,
    directory: Path | None,
    entries: list[tuple[Kind, str]],
    session_of: Callable[[Chat], str],
) -> Handling:
    workspace = runtime.workspace
    both: tuple[Kind, ...] = ("read", "write")
    wanted = [(kind, entry) for given, entry in entries for kind in (both if given == "read" else (given,))]
    removed: set[str] = set()
    for kind, entry in wanted:  # At once, and not after the answer is stored: a crash must not leave it allowed.
        if covered := [
            other for other in access_edits.listed(workspace, directory, kind) if _covers(kind, entry, other)
        ]:
            access_edits.remove(workspace, directory, kind, covered)
            removed.add(entry)
    for_all = {entry for kind, entry in wanted if directory and entry in access_edits.listed(workspace, None, kind)}

    remaining = [name for place in (directory, None) for name in access_edits.listed(workspace, place, "domain")]

    def decide(chat: Decision[Chat], message: int) -> str:
        session, lines = session_of(chat.state), []
        for kind, entry in entries:
            granted = chat.state.grants_of(agent.id, session).allowed if kind == "domain" else ()
            revoked = [name for name in granted if _covers(kind, entry, name)]
            grants.revoke(chat, agent.id, session, revoked, cause=message)
            lines += [f"Removed {entry}."] if revoked or entry in removed else []
            if entry in for_all:
                lines.append(f"{entry} is allowed for every agent. Use /sandbox global remove for that.")
            elif wider := [other for other in remaining if kind == "domain" and _covers(kind, other, entry)]:
                lines.append(f"{entry} is still allowed, by {wider[0]}.")
            elif not revoked and entry not in removed:
                lines.append(f"{entry} is not on that list. /sandbox shows what is in force.")
        return "\n".join(lines)

    return Handling(decide)


def _covers(kind: Kind, entry: str, other: str) -> bool:
    """Removing a host removes it on each port, as an answer to a card has stored it."""
    if kind == "domain" and entry != other:
        with contextlib.suppress(Refused):
            return network.matches(entry, network.parse_destination(other, _ANY_PORT))
    return entry == other
