"""Deciding past tool calls and commands again, through the guard's one decision. No server is started for it."""

import contextlib
import functools
import shlex
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from clawmini.agents import tool_calls
from clawmini.core import events as e
from clawmini.core import guard, tool_lists
from clawmini.core.content import Guarded, ToolCall
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from clawmini.core.streams import INTEGRATIONS
from clawmini.core.tool_lists import Integrations, Known, Lists, Setup
from clawmini.core.tools import Tool
from clawmini.service.auditing.inquiry.judges import ALLOWED, ASK, REFUSED, Case, Judge, Lacking, Ruling, Trial
from clawmini.service.guard import guarding
from clawmini.store.entries import Entry
from clawmini.store.log import Lost

_OUTCOMES: dict[e.GuardAction, str] = {"allow": ALLOWED, "ask": ASK, "stage": "staged", "deny": REFUSED}


def _ruling(event: e.GuardDecided, verdict: guard.Verdict) -> Ruling:
    return Ruling(_OUTCOMES[verdict.action], "" if verdict.action == event.action else f"that is by: {verdict.rule}")


def _decide_command(trial: Trial, chat: Chat, record: e.Record, event: e.GuardDecided, asked: Guarded) -> Ruling:
    from clawmini.guard import commands, shell

    reading, key = shell.read(asked.name), "".join(event.granted[:1])
    findings = [match.finding(key) for match in commands.matches(trial.agent(event.agent).permissions, reading)]
    return _ruling(event, guard.decide(commands.call(reading), findings, event.restrictions, event.granted))


def _lists_now(trial: Trial, key: str, tool: str, then: Lists) -> Lists:
    """What was new then is new here too. A tool counts as destructive if a starter list has named it."""
    entry = trial.settings.integrations[key]
    known = trial.integrations.known.get(key, Known("", ()))
    marked = {*then.starter, *known.starter}
    tools = tuple(Tool(name, destructive=name in marked) for name in dict.fromkeys((*known.tools, *then.new, tool)))
    denied = None if entry.denied_tools is None else tuple(entry.denied_tools)
    lists = (denied, tuple(entry.ask_tools), tuple(entry.sensitive_tools))
    setup = Setup(key, known.server, tools, *lists, entry.kind, is_delegated=bool(entry.delegated_backend))
    never_stored = Decision(INTEGRATIONS, Integrations({key: known}), 0, trial.runtime.actor, 0)
    return replace(tool_lists.meet(never_stored, setup), new=then.new)


def _decide_tool(trial: Trial, chat: Chat, record: e.Record, event: e.GuardDecided, asked: Guarded) -> Ruling:
    key, _, tool = asked.name.partition("__")
    if key not in trial.settings.integrations:
        return Ruling(REFUSED, "there is no such integration")
    then = msgspec.convert(trial.rules_then(event.rules).get("integrations", {}).get(key, {}), Lists)
    now = _lists_now(trial, key, tool, then)
    reads = key if now.is_sensitive(tool) else "" if then.is_sensitive(tool) else event.reads
    findings = now.findings(tool)
    if event.action == "ask" and event.rule != guard.SENSITIVE and not then.findings(tool):
        findings.append(guard.Finding("ask", event.rule))  # The integration itself asked, whatever its lists say.
    turn = chat.turns.get(event.turn)
    held = guarding.held_by(turn, chat, trial.settings, record.time) if turn else set()
    call = guard.Call("tool", (asked.name,), event.changes, reads)
    return _ruling(event, guard.decide(call, findings, event.restrictions, {*held, *event.granted}))


def _lacking(fact: str) -> Ruling:
    raise Lacking(fact)


def _cases(subject: e.GuardSubject, trial: Trial, chat: Chat, entry: Entry) -> Iterable[Case]:
    event = entry.record.event
    if not isinstance(event, e.GuardDecided) or event.subject != subject:
        return
    before = _OUTCOMES[event.action]
    try:
        asked = trial.runtime.log.content(entry, Guarded)
    except Lost as lost:
        yield Case(subject, "", event.agent, before, functools.partial(_lacking, lost.flaw.what))
        return
    decide = _decide_command if subject == "command" else _decide_tool
    again = functools.partial(decide, trial, chat, entry.record, event, asked)
    if asked.is_cut and subject == "command":
        again = functools.partial(_lacking, "the command was too long to log whole")
    pinned = msgspec.json.encode(asked.name if subject == "command" else asked.arguments)
    yield Case(subject, asked.name, event.agent, before, again, pinned if event.action in ("ask", "stage") else b"")


def bare(command: str) -> str:
    """Codex tells its hook the command, and reports the shell that it ran that with."""
    with contextlib.suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", inner] if shell.startswith("/") and shell.endswith("sh"):
                return inner
    return command


def _decide_reported(trial: Trial, agent: str, command: str) -> Ruling:
    from clawmini.guard import commands, shell

    match = commands.deciding(trial.agent(agent).permissions, shell.read(command))
    if match is None or match.action == "allow":
        return Ruling(ALLOWED)
    return Ruling(_OUTCOMES[match.action], f"that is by: {match.name}")


def _reported_cases(trial: Trial, chat: Chat, entry: Entry) -> Iterable[Case]:
    """A command as a CLI reported it. It counts only if the guard logged no verdict on it: see what_if.py."""
    event = entry.record.event
    if not isinstance(event, e.ToolUsed) or event.turn not in chat.turns:
        return
    agent = chat.turns[event.turn].agent
    with contextlib.suppress(Lost, Refused):
        used = trial.runtime.log.content(entry, ToolCall)
        for cli in tool_calls.shells_named(used.name)[:1]:
            if isinstance(used.payload, str):
                yield Case("command", "", agent, ALLOWED, functools.partial(_lacking, "it was too long to log whole"))
            elif command := tool_calls.shell_command(cli, tool_calls.ToolCall(used.name, used.payload)):
                written = bare(command.text)
                yield Case(
                    "command", written, agent, ALLOWED, functools.partial(_decide_reported, trial, agent, written)
                )


GUARD_JUDGES = (
    Judge("permissions", e.ToolUsed, _reported_cases),
    Judge("permissions", e.GuardDecided, functools.partial(_cases, "command")),
    Judge("integrations", e.GuardDecided, functools.partial(_cases, "tool")),
)
