"""An agent's use of the integrations' tools. Each call is decided, and in the log, before it is sent."""

import asyncio
import contextlib
import posixpath
from typing import Any

import msgspec

from clawmini.config.agents import Agent
from clawmini.config.validation import did_you_mean
from clawmini.core import events as e
from clawmini.core import guard, limits, requests, text
from clawmini.core.content import Guarded, ToolUse
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, NotFound, Refused, TooLarge
from clawmini.core.integration import Answer, FileAnswer, Integration, Interrupted, before_effect
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.core.tools import Tool
from clawmini.sandbox.files import Confined
from clawmini.sandbox.secrets import Secrets
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import filing
from clawmini.service.guard import guarding
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime
from clawmini.service.tools import gateway
from clawmini.service.tools.gateway import View

_UNKNOWN = "The call may or may not have taken effect. It was not repeated: check before you make it again."


class Calling(msgspec.Struct):
    integration: str
    tool: str
    arguments: dict[str, Any] = {}


class Asked(Answer, frozen=True):
    request: str = ""


def _call(view: View, tool: Tool, is_sensitive: bool = False) -> guard.Call:
    key = view.setup.key
    reads = key if is_sensitive or view.lists.is_sensitive(tool.name) else ""
    return guard.Call("tool", (f"{key}__{tool.name}",), changes=not tool.read_only, reads=reads)


async def _offered(runtime: Runtime, caller: Caller, view: View) -> list[dict[str, Any]]:
    grants = guarding.held(runtime, caller, await runtime.journal.state(chat_stream(caller.chat)))
    offered = []
    for tool in view.setup.tools or ():
        verdict = guard.decide(_call(view, tool), view.lists.findings(tool.name), caller.turn.restrictions, grants)
        if verdict.action != "deny":
            asks = verdict.action == "ask"
            offered.append(
                {
                    "integration": view.setup.key,
                    "name": tool.name,
                    "description": tool.description + (" (The user is asked first.)" if asks else ""),
                    "inputSchema": tool.input_schema or {"type": "object"},
                    "readOnly": tool.read_only,
                    "asks": asks,
                }
            )
    return offered


async def listing(runtime: Runtime, caller: Caller) -> Any:
    """One server that is broken or slow to start does not hide the others' tools."""
    settings = runtime.settings.current()
    problems = []

    async def offered(key: str) -> list[dict[str, Any]]:
        try:
            async with asyncio.timeout(limits.TOOL_LISTING_SECONDS):
                return await _offered(runtime, caller, await gateway.view(runtime, key, for_listing=True))
        except (Refused, TimeoutError) as problem:
            problems.append(str(problem) or f"The server of {key} is still starting. Try again shortly.")
            return []

    keys = [key for key, it in settings.integrations.items() if not it.delegated_backend]
    found = await asyncio.gather(*map(offered, keys))
    tools = [tool for some in found for tool in some]
    return known_secrets(runtime, settings).redact_within({"tools": tools, "integrations": keys, "problems": problems})


def _saved(file: FileAnswer, agent: Agent, secrets: Secrets) -> Answer:
    if secrets.appear_in(file.data):
        raise Refused("That file holds a configured secret, so it was not saved.")
    name = text.safe_file_name(file.name).lstrip(".")
    # The prefix keeps a stranger's AGENTS.md from being read as instructions.
    path = Confined(agent.directory).add(posixpath.join(agent.file.files, "saved", f"file-{name}"), file.data)
    return Answer.saying(f"Saved as {path} ({text.size(len(file.data))}). {file.text}")


async def perform(
    integration: Integration, tool: str, arguments: dict[str, Any], secrets: Secrets, agent: Agent
) -> tuple[e.ActionOutcome, Answer]:
    try:
        answer = await integration.call(tool, arguments)
        if isinstance(answer, FileAnswer):
            await before_effect()
            answer = await asyncio.to_thread(_saved, answer, agent, secrets)
    except Interrupted as interruption:
        return "unknown", Answer.saying(secrets.redact(f"{interruption} {_UNKNOWN}"), is_error=True)
    except Refused as refusal:
        answer = Answer.saying(str(refusal), is_error=True)
    return "failed" if answer.is_error else "succeeded", Answer(secrets.redact_within(answer.content), answer.is_error)


async def call(runtime: Runtime, caller: Caller, calling: Calling) -> Answer:
    key, name, arguments = calling.integration, calling.tool, calling.arguments
    view = await gateway.view(runtime, key)
    if view.integration is None:
        raise Refused(f"{key} is delegated to a backend. Use `clawmini-lite integrations exec {key} TASK`.")
    tool = view.tool(name)
    if tool is None:
        names = [offered["name"] for offered in await _offered(runtime, caller, view)]
        raise NotFound(f"{key} has no tool {name[:128]!r}. {did_you_mean(name[:128], names)}")
    concern = view.integration.concern(name, arguments, caller.turn.source)
    findings = view.lists.findings(name) + ([guard.Finding("ask", concern.asks)] if concern.asks else [])
    rules = await guarding.rules_digest(runtime, caller, "integrations", {key: view.lists})
    judged = _call(view, tool, concern.is_sensitive)
    verdict = await guarding.judge(runtime, caller, judged, findings, rules, Guarded(judged.names[0], arguments))
    if verdict.action == "deny":
        raise Forbidden(f"{name} of {key} is denied ({verdict.rule}). Do not try another way: tell the user.")
    if verdict.missing:
        await guarding.require_read(runtime, caller, key)
        return await call(runtime, caller, calling)  # The grant came just now.
    secrets = known_secrets(runtime, runtime.settings.current())
    if verdict.action != "allow":
        account, card = gateway.account_of(runtime, view.entry), view.integration.card(name, arguments)
        return await _ask(runtime, caller, ToolUse(key, name, arguments, account, card), rules)
    # If the agent goes away meanwhile, the outcome is still logged, and a server that hangs is still found out.
    return await asyncio.shield(_run(runtime, caller, view.integration, calling, secrets))


async def _run(
    runtime: Runtime, caller: Caller, integration: Integration, calling: Calling, secrets: Secrets
) -> Answer:
    outcome, answer = await perform(integration, calling.tool, calling.arguments, secrets, caller.agent)

    def rule(chat: Decision[Chat]) -> None:
        if chat.state.exists:
            ended = e.ToolCallEnded(caller.turn.id, calling.integration, calling.tool, outcome, caller.turn.subagent)
            chat.emit(ended, cause=caller.turn.id)

    with contextlib.suppress(Refused):  # An agent that lost the answer over this would make the call again.
        await caller.decide(runtime, rule)
    return answer


async def _ask(runtime: Runtime, caller: Caller, use: ToolUse, rules: str) -> Asked:
    plain, secrets = msgspec.to_builtins(use), known_secrets(runtime, runtime.settings.current())
    if len(msgspec.json.encode(use.arguments)) > limits.ALL_ARGUMENTS_BYTES:
        raise TooLarge(f"A call that asks may have {text.size(limits.ALL_ARGUMENTS_BYTES)} of arguments. Send less.")
    if secrets.redact_within(plain) != plain:
        raise Refused("The arguments hold a configured secret, which may not enter the log. Leave it out.")
    agent, turn = caller.agent.id, caller.turn
    requests.check_room(await runtime.journal.state(chat_stream(caller.chat)))

    def draft(request_id: str, _: Chat) -> e.RequestOpened:
        name, expiry = f"{use.integration}__{use.tool}", runtime.clock() + limits.REQUEST_SECONDS * 1000
        return e.RequestOpened(request_id, "tool", name, agent, turn.session, turn.id, expiry, "ask", rules)

    filed = await filing.file(runtime, caller.actor, caller.chat, draft, use)
    assert filed is not None
    said = (
        f"Nothing has run yet. The user has been asked.\nRequest ID: {filed.request}\n"
        "Do not poll, or call it again. End your turn: the outcome will come as a message."
    )
    return Asked(Answer.saying(said).content, request=filed.request)
