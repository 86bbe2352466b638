"""Adding, listing and removing integrations, and moving their tools between the lists.

The file changes before the log does, so a crash between the two never leaves more allowed than the user said.
"""

import asyncio
import contextlib
import shutil
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from clawmini.config import documents, integrations
from clawmini.config.changing import changing
from clawmini.config.integrations import IntegrationEntry
from clawmini.config.jsonc import KeyPath
from clawmini.config.validation import did_you_mean
from clawmini.core import events as e
from clawmini.core import guard, text
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, NeedsConfirmation, Refused, Unavailable
from clawmini.core.streams import INTEGRATIONS
from clawmini.core.tool_lists import Integrations, Known, Setup
from clawmini.core.tools import check_pattern, first_match, matches, starter_list
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.tools import accounts, gateway

_one_at_a_time = asyncio.Lock()


class Moves(msgspec.Struct, rename="camel"):
    """Patterns, by where their tools go. `confirmed` is the user's yes to a deny list that denies nothing."""

    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    sensitive: list[str] = []
    insensitive: list[str] = []
    deny_nothing: bool = False
    confirmed: bool = False


class Adding(Moves, kw_only=True):
    key: str
    settings: dict[str, Any]
    replace: bool = False


def _denies_nothing(key: str) -> NeedsConfirmation:
    return NeedsConfirmation(
        f"This would deny no tool of {key}, now or after a change of its server, so an agent could send or delete "
        "with it. That needs a confirmation (--yes)."
    )


def _without(setup: Setup, patterns: Iterable[str], lifted: list[str]) -> list[str]:
    """The list, less what `lifted` names. A wider pattern makes way for the names of its other tools."""
    kept = []
    for pattern in patterns:
        if first_match(lifted, pattern):
            continue
        if not any(matches(pattern, other) for other in lifted):
            kept.append(pattern)
        elif setup.tools is None:
            raise Refused(
                f"{pattern!r} covers that too, and the other tools of {setup.key} are not known. Lift it first."
            )
        else:
            kept += [name for name in setup.names if matches(pattern, name) and not first_match(lifted, name)]
    return kept


def _moved(setup: Setup, moves: Moves) -> tuple[Setup, bool]:
    """The lists after the moves, and whether the user has thereby chosen to deny nothing."""
    denied = setup.denied or ()
    lifted = [it for it in (*moves.allow, *moves.insensitive) if it in (*denied, *setup.asked, *setup.sensitive)]
    for pattern in (*moves.allow, *moves.ask, *moves.deny, *moves.sensitive, *moves.insensitive):
        if setup.stale([check_pattern(pattern)]) and pattern not in lifted:
            raise Refused(f"{setup.key} has no tool {pattern!r}. {did_you_mean(pattern.rstrip('*'), setup.names)}")
    now_denied = [*_without(setup, () if moves.deny_nothing else denied, [*moves.allow, *moves.ask]), *moves.deny]
    asked = [it for it in (*_without(setup, setup.asked, moves.allow), *moves.ask) if not first_match(moves.deny, it)]
    if moves.deny_nothing:  # What was denied does not go straight to running freely.
        asked += [it for it in _without(setup, denied, moves.allow) if not setup.stale([it])]
    sensitive = [*_without(setup, setup.sensitive, moves.insensitive), *moves.sensitive]
    is_emptied = (moves.deny_nothing or setup.denies_something(denied)) and not setup.denies_something(now_denied)
    return replace(
        setup,
        denied=() if is_emptied else tuple(dict.fromkeys(now_denied)) or (setup.denied and ()),
        asked=tuple(dict.fromkeys(asked)),
        sensitive=tuple(dict.fromkeys(sensitive)),
    ), is_emptied


def _lists_of(setup: Setup) -> dict[str, Any]:
    """As the file has them. A deny list that was never set stays out, since an empty one is a choice."""
    lists = {"deniedTools": setup.denied, "askTools": setup.asked or None, "sensitiveTools": setup.sensitive or None}
    return {name: documents.REMOVE if patterns is None else list(patterns) for name, patterns in lists.items()}


def _written(runtime: Runtime) -> dict[str, IntegrationEntry]:
    """The file's entries. A broken file is refused, though its last good form is in force."""
    document = documents.read(runtime.workspace.integrations_file)
    return integrations.entries_in(document) if document else {}


async def _write(runtime: Runtime, key: str, old: IntegrationEntry | None, changes: dict[KeyPath, Any]) -> None:
    """`old` is the entry that the changes were worked out from. Starting its server since then may have taken long."""

    def write() -> None:
        with changing(runtime.workspace, runtime.workspace.integrations_file):
            if _written(runtime).get(key) != old:
                raise Conflict(f"The settings of {key} have changed meanwhile, so nothing was saved. Try again.")
            documents.edit(runtime.workspace.integrations_file, changes)

    await asyncio.to_thread(write)


async def _log(runtime: Runtime, actor: e.Actor, events: Iterable[e.Event | None]) -> None:
    def rule(log: Decision[Integrations]) -> None:
        for event in filter(None, events):
            log.emit(event)

    await runtime.journal.decide(INTEGRATIONS, actor, rule)


def _with_starter(setup: Setup, known: Known) -> tuple[Setup, tuple[str, ...]]:
    """The lists for a new server, and the starter list if it went into them. A new tool that may write asks."""
    denied = setup.denied or ()
    starter: tuple[str, ...] = ()
    if (setup.tools is None or not setup.denies_something(denied)) and (denied or not known.is_waived):
        starter = starter_list(setup.kind, setup.tools)
        denied = tuple(dict.fromkeys([*(denied if setup.tools is None else ()), *starter]))
        setup = replace(setup, denied=denied or None)
    decided = [*denied, *setup.asked, *known.tools]
    unmarked = [tool.name for tool in setup.tools or () if not tool.read_only and not first_match(decided, tool.name)]
    return replace(setup, asked=(*setup.asked, *unmarked)), starter


async def add(runtime: Runtime, actor: e.Actor, adding: Adding) -> dict[str, Any]:
    """Start the server, look at its tools, and write its entry with a starter deny list."""
    key, entry = adding.key, integrations.new_entry(adding.key, adding.settings)
    async with _one_at_a_time, contextlib.AsyncExitStack() as on_failure:
        old = _written(runtime).get(key)
        if old and not adding.replace:
            raise Conflict(f"There is an integration {key} already. To change its server, use --replace.")
        if old:
            lists = {name: getattr(old, name) for name in ("denied_tools", "ask_tools", "sensitive_tools")}
            entry = replace(entry, kind=entry.kind or old.kind, **lists)
        logged = (await runtime.journal.state(INTEGRATIONS)).known.get(key)
        known = logged if old and logged else Known("", ())
        if integration := gateway.make(runtime, key, entry):
            on_failure.push_async_callback(integration.close)
        setup, starter = _with_starter(await gateway.setup_of(key, entry, integration), known)
        setup, is_emptied = _moved(setup, adding)
        if is_emptied and not (adding.confirmed or known.is_waived):
            raise _denies_nothing(key)
        lists = {name: it for name, it in _lists_of(setup).items() if it is not documents.REMOVE}
        await _write(runtime, key, old, {("integrations", key): msgspec.to_builtins(entry.without_lists()) | lists})
        trigger: e.Trigger = "backend_swap_stale" if old else "first_delegated"
        events = [
            e.IntegrationRemoved(key) if logged and not old else None,  # That was done by hand.
            e.ToolsKnown(key, setup.server, setup.names),
            e.StarterListApplied(key, trigger, starter) if starter and not is_emptied else None,
            e.DenyListWaived(key) if is_emptied else None,
        ]
        await _log(runtime, actor, events)
        await gateway.end_outdated(runtime)
        if integration and key not in runtime.integrations:
            runtime.integrations[key] = entry.without_lists(), integration
            on_failure.pop_all()
    return await show(runtime, key)


async def move(runtime: Runtime, actor: e.Actor, key: str, moves: Moves) -> dict[str, Any]:
    """The starter list in force, and what a slip stood for, go into the file with the change."""
    async with _one_at_a_time:
        old = _written(runtime).get(key)
        view = await gateway.view(runtime, key, for_listing=True)
        lists, setup = view.lists, view.setup
        in_force = replace(
            setup,
            denied=() if moves.deny_nothing and setup.denied == () else tuple(lists.denied) or setup.denied,
            asked=tuple(lists.meant(setup.asked)),
            sensitive=tuple(lists.meant(setup.sensitive)),
        )
        setup, is_emptied = _moved(in_force, moves)
        if is_emptied and not (moves.confirmed or view.known.is_waived):
            raise _denies_nothing(key)
        await _write(
            runtime, key, old, {("integrations", key, name): value for name, value in _lists_of(setup).items()}
        )
        decided = [*moves.allow, *moves.ask, *moves.deny]
        known = tuple(name for name in setup.names if name not in lists.new or first_match(decided, name))
        events = [e.ToolsKnown(key, setup.server, known), e.DenyListWaived(key) if is_emptied else None]
        await _log(runtime, actor, events)
    return await show(runtime, key)


async def set_paused(runtime: Runtime, key: str, *, paused: bool) -> None:
    """While it is paused its server is ended, and no call reaches it. Its lists and its login stay."""
    async with _one_at_a_time:
        old = _written(runtime).get(key)
        gateway.entry_of(runtime, key)
        await _write(runtime, key, old, {("integrations", key, "paused"): paused or documents.REMOVE})
        await gateway.end_outdated(runtime)


async def remove(runtime: Runtime, actor: e.Actor, key: str) -> None:
    async with _one_at_a_time:
        old = _written(runtime).get(key)
        account = gateway.entry_of(runtime, key).account
        await _write(runtime, key, old, {("integrations", key): documents.REMOVE})
        await _log(runtime, actor, [e.IntegrationRemoved(key)])
        if account:
            await accounts.forget(runtime, actor, key, account)
        await asyncio.to_thread(shutil.rmtree, runtime.workspace.connector_home(key), ignore_errors=True)
        await gateway.end_outdated(runtime)


def _warnings(view: gateway.View) -> list[str]:
    setup, lists, key = view.setup, view.lists, view.setup.key
    warnings = [
        f"{pattern!r} names no tool"
        + (f", so it counts as {lists.slips[pattern]!r}." if pattern in lists.slips else ".")
        for pattern in setup.stale([*lists.denied_tools, *setup.asked, *setup.sensitive])
    ]
    if lists.starter:
        fix = f"To deny nothing, confirm that (`clawmini integrations deny {key} --nothing`)."
        warnings.append(f"The starter deny list applies, because deniedTools names no tool that is known. {fix}")
    if setup.tools is None:
        warnings.append("The connector's tools are not known, so no name can be checked. Name them under `tools`.")
    return warnings


async def show(runtime: Runtime, key: str) -> dict[str, Any]:
    """Its lists, and what would happen to a call of each tool. If its server fails, `problem` says how."""
    entry = gateway.entry_of(runtime, key)
    server = (
        entry.account.place if entry.account else entry.url or text.command_line([entry.command or "", *entry.args])
    )
    shown: dict[str, Any] = {
        "key": key,
        "server": None if entry.delegated_backend else server,
        "delegatedBackend": entry.delegated_backend,
        "deniedTools": entry.denied_tools or [],
        "askTools": entry.ask_tools,
        "sensitiveTools": entry.sensitive_tools,
        "tools": [],
        "warnings": [],
        "problem": None,
    }
    try:
        view = await gateway.view(runtime, key, for_listing=True)
    except Unavailable:
        raise
    except Refused as problem:
        shown["problem"] = str(problem)
    else:
        shown |= {"deniedTools": view.lists.denied, "warnings": _warnings(view)}
        for tool in view.setup.tools or ():
            verdict = guard.decide(guard.Call("tool", (tool.name,)), view.lists.findings(tool.name))
            marks = {"readOnly": tool.read_only, "sensitive": view.lists.is_sensitive(tool.name)}
            shown["tools"].append({"name": tool.name, "action": verdict.action, "rule": verdict.rule, **marks})
    return dict(known_secrets(runtime, runtime.settings.current()).redact_within(shown))


async def listing(runtime: Runtime) -> list[dict[str, Any]]:
    return list(await asyncio.gather(*(show(runtime, key) for key in _written(runtime))))
