"""A shell command that an agent is about to run: judging it, waiting for a yes, or handing it to the user."""

import asyncio
import contextlib

from clawmini.agents.tool_calls import ShellCommand
from clawmini.config.permissions import Permissions
from clawmini.core import events as e
from clawmini.core import guard, limits, requests, subagents, text
from clawmini.core.content import Content, Guarded
from clawmini.core.errors import Refused
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.guard import commands, shell
from clawmini.service.agent_side import agent_requests
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import filing
from clawmini.service.approvals.kinds import pinned_by, staged
from clawmini.service.approvals.requests import closed
from clawmini.service.guard import guarding
from clawmini.service.runtime import Runtime
from clawmini.service.talk.outcomes import outcome_of

_SHORT_CHARACTERS = 1000
_LATE_EXPIRY_SECONDS = 10
_NO_WAY_ROUND = "Do not try another way to do the same."


def _grant_key(runtime: Runtime, caller: Caller, command: ShellCommand) -> str:
    """It covers what the card shows: this text, in this directory, in the sandbox or on the host.

    It is a seal, so an erased command cannot be guessed from it.
    """
    return "command:" + runtime.log.sealer.wrap("command grant", (command, caller.agent.is_confined))[:32].decode()


def _permissions(runtime: Runtime, caller: Caller) -> Permissions:
    return runtime.settings.current().agent(caller.agent.id).permissions


async def objection(runtime: Runtime, caller: Caller, command: ShellCommand, permissions: Permissions) -> str | None:
    """Why the agent may not run it now, or None. Where a rule asks, this waits for the user."""
    if len(command.text) <= _SHORT_CHARACTERS:
        reading = shell.read(command.text)
    else:
        reading = await asyncio.to_thread(shell.read, command.text)
    call, found = commands.call(reading), commands.matches(permissions, reading)
    if not found and guard.decide(call, (), caller.turn.restrictions).action == "allow":
        return None
    if caller.shell_only_reads and all(match.action == "allow" for match in found):  # It is this CLI's tool to read.
        return None
    key = _grant_key(runtime, caller, command)
    rules = await guarding.rules_digest(runtime, caller, "permissions", permissions.as_written)
    content = Guarded(command.text, directory=command.directory)
    verdict = await guarding.judge(runtime, caller, call, [match.finding(key) for match in found], rules, content)
    match = next((match for match in found if match[:2] == verdict[:2]), None)
    if verdict.action == "allow":
        return None
    if match is None:
        return f"Not run: this turn may not run it ({verdict.rule}). Say in your reply what is needed."
    reason = caller.secrets.redact(match.reason)
    if verdict.action == "deny":
        return f"Not run: it is denied by {reason}. {_NO_WAY_ROUND} Tell the user what you need."
    try:
        if verdict.action == "stage":
            return await _stage(runtime, caller, command, reason, rules)
        if refusal := await _ask(runtime, caller, command, reason, rules):
            return f"Not run: it needs the user's yes, by {reason}. {refusal} {_NO_WAY_ROUND}"
    except Refused as refusal:
        return f"Not run: it is for the user to decide, by {reason}, and they could not be asked. {refusal}"
    now = commands.deciding(_permissions(runtime, caller), reading)
    if now and now.action in ("stage", "deny"):
        return "Not run: the rules became stricter while it waited. Run it again to learn how."
    return None


async def _file(
    runtime: Runtime, caller: Caller, kind: e.RequestKind, content: Content, rules: str, key: str | None = None
) -> str:
    turn, seconds = caller.turn, limits.COMMAND_ANSWER_SECONDS if key else limits.REQUEST_SECONDS

    def draft(request_id: str, chat: Chat) -> e.RequestOpened:
        return e.RequestOpened(
            request=request_id,
            kind=kind,
            name="shell",
            agent=turn.agent,
            session=subagents.users_session(chat, turn) if key else turn.session,
            turn=turn.id,
            expires_at=runtime.clock() + seconds * 1000,
            rule="ask",
            rules=rules,
            waits=bool(key),
            grants=(key,) if key else (),
        )

    event = await filing.file(runtime, caller.actor, caller.chat, draft, content)
    assert event is not None
    return event.request


async def _ask(runtime: Runtime, caller: Caller, command: ShellCommand, reason: str, rules: str) -> str | None:
    """What became of the request, unless it was approved."""
    size = len(command.text.encode()) + len(command.directory.encode())
    if size > limits.MESSAGE_BYTES:
        raise Refused(f"A card shows up to {text.size(limits.MESSAGE_BYTES)}. Use a shorter command.")
    caller.spend(size)
    facts = {"reason": reason, "confined": caller.agent.is_confined}
    content = Guarded(caller.secrets.redact(command.text), facts, caller.secrets.redact(command.directory))
    request_id = await _file(runtime, caller, "command", content, rules, _grant_key(runtime, caller, command))
    caller.waits_begun += 1
    request = None
    try:
        with contextlib.suppress(TimeoutError):  # The scheduler expires it, unless that is down.
            async with asyncio.timeout(limits.COMMAND_ANSWER_SECONDS + _LATE_EXPIRY_SECONDS):
                request = await closed(runtime, caller.chat, request_id)
    finally:
        caller.waits_ended += 1
        if request is None:  # Nobody waits any more, so a yes would do nothing.
            with contextlib.suppress(Refused):
                await agent_requests.withdraw(runtime, caller, request_id)
    if request is None:
        return f"Request {request_id} was not answered in time."
    outcome = await outcome_of(runtime, await runtime.log.entry(request.stream, request.last))
    return None if outcome.status == "approved" else outcome.verdict.removesuffix(".") + "."


async def _stage(runtime: Runtime, caller: Caller, command: ShellCommand, reason: str, rules: str) -> str:
    chat = await runtime.journal.state(chat_stream(caller.chat))
    action = await asyncio.to_thread(staged.pin, runtime, caller.agent.id, command.text, command.directory, reason)
    own = (it for it in chat.pending if (it.filed.kind, it.filed.agent) == ("staged", caller.agent.id))
    same = [request.id for request in own if await pinned_by(runtime, request) == action]
    if not same:
        requests.check_room(chat)
        caller.spend(len(command.text) + sum(map(len, action.git_settings.values())))
    request_id = same[0] if same else await _file(runtime, caller, "staged", action, rules)
    place = "your directory" if command.directory == "." else f"the directory {text.quote(command.directory)}"
    return (
        f"Not run, not even in part: it is staged by {reason}. The user has the whole command as request "
        f"{request_id}, to run on the host, in {place}. Do not retry. {_NO_WAY_ROUND} "
        "Go on with other work or end your turn, and the outcome comes as a message."
    )
