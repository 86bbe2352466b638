"""/permissions: showing, trying and changing the rules for shell commands."""

import re

from clawmini.config.agents import Agent
from clawmini.config.permissions import STRICTNESS, RuleEntry
from clawmini.config.validation import suggestion
from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini.service.commands import Call, Handling, saying
from clawmini.service.guard import enforcement, permissions
from clawmini.service.runtime import Runtime

_USAGE = """\
/permissions [global]                     Show the rules of this agent, or those for all
/permissions [global] ACTION COMMAND      Set a rule for all that begins with COMMAND
/permissions [global] remove COMMAND      Remove it
/permissions [global] dynamic ACTION      For a program that is known only at run time
/permissions [global] check COMMAND       Show what would happen
ACTION is allow, ask, stage or deny. `unless` adds an exception: /permissions ask npm publish unless --dry-run"""
_VERBS = (*STRICTNESS, "remove", "dynamic", "check", "list", "global")
_WORDS = re.compile(r"(global(?:\s+|$))?(?:add\s+)?(\S*)\s*(global\s+)?(.*)", re.DOTALL)
_PLAIN_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")


async def handling(runtime: Runtime, call: Call) -> Handling:
    """The file is changed at once, and not after the answer is stored: a crash must not lose a denial."""
    found = _WORDS.fullmatch(call.argument)
    assert found is not None
    try:
        agent = None if found[1] or found[3] else runtime.settings.current().agent(call.agent_id)
        answer = _carry_out(runtime, agent, found[2].lower(), found[4])
    except Refused as refusal:
        return saying(f"Nothing was changed. {refusal}")
    here = runtime.settings.last().agents.get(call.agent_id)
    if here and enforcement.runs_a_command(here):
        answer += f"\nNo rule is enforced for {here.id}: it runs a plain command, which has no hook."
    return saying(answer)


def _unwrapped(typed: str) -> str:
    """People put a whole command in quotes or backticks, and phones curl the quotes and join two hyphens."""
    typed = typed.translate(_PLAIN_QUOTES).replace("\u2014", "--").strip()
    wrapped = re.fullmatch(r"""(["'`])((?:(?!\1).)*)\1""", typed)
    return wrapped[2] if wrapped else typed


def _carry_out(runtime: Runtime, agent: Agent | None, verb: str, rest: str) -> str:
    workspace, who = runtime.workspace, agent.id if agent else "every agent"
    if verb in ("", "list", "status") and not rest:
        return f"Shell commands of {who}:\n{permissions.in_words(permissions.in_force(workspace, agent))}"
    if verb == "check" and rest:
        checked = permissions.check(permissions.in_force(workspace, agent), _unwrapped(rest))
        return f"{checked.action}, by {checked.reason}."
    if verb == "dynamic" and rest in STRICTNESS:
        permissions.set_dynamic(workspace, agent, rest)
        return f"For {who}, what is known only at run time is now: {rest}."
    if verb in ("remove", "rm") and rest:
        permissions.remove_rule(workspace, agent, _unwrapped(rest))
        return f"Removed that rule for {who}."
    if verb not in STRICTNESS or not rest:
        meant = suggestion(verb, _VERBS) if verb not in _VERBS else None
        return f"Nothing was changed. Did you mean {meant!r}?\n{_USAGE}" if meant else _USAGE
    command, *passthrough = map(_unwrapped, re.split(r"\sunless\s", rest))
    permissions.set_rule(workspace, agent, RuleEntry(command, verb, list(passthrough)))
    answer = f"For {who}, `{text.visible(command)}` is now: {verb}."
    now = permissions.in_force(workspace, agent and runtime.settings.current().agent(agent.id))
    checked = permissions.check(now, command)
    return answer if checked.action == verb else f"{answer} It still gets {checked.action}, by {checked.reason}."
