"""The guard's decision for a running turn: made with its grants, and in the log before it takes effect."""

import asyncio
from collections.abc import Iterable

import msgspec

from clawmini.config.settings import Settings
from clawmini.core import events as e
from clawmini.core import grants, guard, limits, requests, subagents, text, turns
from clawmini.core.content import Guarded
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, Full
from clawmini.core.state import Chat, Turn
from clawmini.core.streams import chat_stream
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import filing
from clawmini.service.runtime import Runtime


def held_by(turn: Turn, chat: Chat, settings: Settings, now: int) -> set[str]:
    """The keys of all grants that the turn has, from the chat and from the settings."""
    readable = settings.file.read_grants.get(turn.agent, ())
    return {*grants.held(chat, turn.agent, subagents.users_session(chat, turn), now), *map(guard.read_key, readable)}


def held(runtime: Runtime, caller: Caller, chat: Chat) -> set[str]:
    return held_by(caller.turn, chat, runtime.settings.current(), runtime.clock())


async def held_now(runtime: Runtime, caller: Caller) -> set[str]:
    return held(runtime, caller, await runtime.journal.state(chat_stream(caller.chat)))


async def rules_digest(runtime: Runtime, caller: Caller, name: str, rules: object) -> str:
    """Keep `{name: rules}` as a blob. Passing the same object again in a turn costs nothing."""
    known = caller.stored_rules.get(name)
    if known is None or (known[0] is not rules and known[0] != rules):
        plain = {name: caller.secrets.redact_within(msgspec.to_builtins(rules))}
        known = caller.stored_rules[name] = rules, await asyncio.to_thread(filing.store_rules, runtime, plain)
    return known[1]


def _for_the_log(caller: Caller, content: Guarded) -> Guarded:
    redacted = msgspec.convert(caller.secrets.redact_within(msgspec.to_builtins(content)), Guarded)
    size = len(msgspec.json.encode(redacted))
    if size > limits.MESSAGE_BYTES:
        beginning = msgspec.json.encode(redacted.arguments)[: limits.OUTPUT_IN_LOG_BYTES].decode(errors="ignore")
        name = text.shorten(redacted.name, limits.OUTPUT_IN_LOG_BYTES)
        redacted, size = Guarded(name, beginning, is_cut=True), 2 * limits.OUTPUT_IN_LOG_BYTES
    caller.spend(size, posts=0)
    return redacted


async def judge(
    runtime: Runtime, caller: Caller, call: guard.Call, findings: Iterable[guard.Finding], rules: str, content: Guarded
) -> guard.Verdict:
    """Decide and log, in one append. `rules` comes from `rules_digest`. If this raises, the call must not go on."""
    caller.decisions += 1
    if caller.decisions > limits.GUARD_DECISIONS:
        raise Full(f"One turn may run {limits.GUARD_DECISIONS:,} tools and commands. End it, and go on in another.")
    found, logged = list(findings), _for_the_log(caller, content)

    def rule(chat: Decision[Chat]) -> guard.Verdict:
        turn = turns.speaking(chat.state, caller.turn.id)
        restrictions = caller.turn.restrictions
        verdict = guard.decide(call, found, restrictions, held(runtime, caller, chat.state))
        event = e.GuardDecided(
            turn=turn.id,
            agent=turn.agent,
            subject=call.subject,
            action=verdict.action,
            rule=caller.secrets.redact(verdict.rule),
            rules=rules,
            changes=call.changes,
            reads=call.reads,
            granted=verdict.granted,
            restrictions=restrictions,
            subagent=turn.subagent,
        )
        chat.emit(event, logged, cause=turn.id)
        return verdict

    return await caller.decide(runtime, rule)


async def note_reading(runtime: Runtime, caller: Caller, route: str, tier: str) -> None:
    """A route that only reads leaves no event of its own, so its first use in a turn gets this one."""
    if route in caller.routes_read:
        return
    turn = caller.turn
    event = e.GuardDecided(turn.id, turn.agent, "route", "allow", tier, "", subagent=turn.subagent)
    await caller.decide(runtime, lambda chat: chat.state.exists and chat.emit(event, Guarded(route), cause=turn.id))
    caller.routes_read.add(route)


async def require_read(runtime: Runtime, caller: Caller, resource: str) -> None:
    """Return if the caller has a read grant. If not, ask the user for one, once, and raise with words for the agent.

    `resource` is a name of ours, such as an integration's key, and never an agent's text.
    """
    key, agent = guard.read_key(resource), caller.agent.id
    chat = await runtime.journal.state(chat_stream(caller.chat))
    if key in held(runtime, caller, chat):
        return
    turns.check_may_file(chat, caller.turn.id)
    requests.check_room(chat)
    rules = await rules_digest(runtime, caller, "readGrants", runtime.settings.last().file.read_grants)
    asked: list[str] = []

    def draft(request_id: str, chat: Chat) -> e.RequestOpened | None:
        asked[:] = [it.id for it in chat.pending if it.filed.agent == agent and key in it.filed.grants] or [request_id]
        if asked != [request_id]:
            return None
        session, expiry = subagents.users_session(chat, caller.turn), runtime.clock() + limits.REQUEST_SECONDS * 1000
        return e.RequestOpened(
            request_id, "read", resource, agent, session, caller.turn.id, expiry, "ask", rules, grants=(key,)
        )

    await filing.file(runtime, caller.actor, caller.chat, draft)
    raise Forbidden(
        f"Reading {resource} needs a read grant, and the user is being asked for one in request {asked[0]}. "
        "Do not retry: end your turn, and the answer comes as a message."
    )
