"""The agent's side of requests: seeing the policies, asking, waiting and withdrawing."""

import asyncio
from typing import Any

import msgspec

from clawmini.config.policies import Policy
from clawmini.config.territory import unasked_problem
from clawmini.config.validation import did_you_mean
from clawmini.core import limits, requests, turns
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, NotFound, Refused
from clawmini.core.events import RequestOpened, Rule
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.sandbox.files import Confined
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import filing
from clawmini.service.approvals.pinning import Pinner
from clawmini.service.approvals.requests import closed, find_request, normal_id
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.service.talk.outcomes import Outcome, outcome_of


class Asking(msgspec.Struct, forbid_unknown_fields=True):
    """`directory` is where the agent stands, as it sees it."""

    policy: str
    args: list[str] = []
    files: dict[str, str] = {}
    directory: str = "."
    then: str | None = None
    wait: bool = False
    help: bool = False


class Filed(msgspec.Struct):
    """`unasked` says that it runs without the user's answer."""

    id: str
    unasked: bool


def policies(runtime: Runtime, caller: Caller) -> dict[str, Policy]:
    return runtime.settings.current().agent(caller.agent.id).policies


def _policy(runtime: Runtime, caller: Caller, name: str) -> Policy:
    offered = policies(runtime, caller)
    if name not in offered:
        raise NotFound(f"There is no policy {name[:80]!r}. {did_you_mean(name[:80], offered)}")
    return offered[name]


async def show_policy(runtime: Runtime, caller: Caller, name: str) -> dict[str, Any]:
    policy = _policy(runtime, caller, name)
    shown: dict[str, Any] = {"policy": caller.secrets.redact_within(msgspec.to_builtins(policy))}
    path = (runtime.workspace.root / policy.command).resolve()
    if "/" not in policy.command or not path.is_relative_to(runtime.workspace.policy_scripts) or not path.is_file():
        return shown
    if path.stat().st_size > limits.MESSAGE_BYTES:
        return {**shown, "note": "The script is too large to show."}
    script = caller.secrets.redact(path.read_text(errors="replace"))
    if len(script.encode()) <= limits.INLINE_RESULT_CHARACTERS or caller.is_read_only:
        return {**shown, "script": script}
    copy = f"tmp/policy-script-{name}{path.suffix}"
    await asyncio.to_thread(Confined(caller.agent.directory).write, copy, script.encode())
    return {**shown, "note": f"The script is long, so it is in ./{copy}"}


def rule_for(policy: Policy, *, wants_help: bool) -> Rule:
    if not wants_help:
        return "autoApprove" if policy.auto_approve else "ask"
    if not policy.allow_help:
        raise Forbidden(f"The policy {policy.name!r} does not allow --help. Try `requests show {policy.name}`.")
    return "allowHelp"


async def ask(runtime: Runtime, caller: Caller, asking: Asking) -> Filed:
    chat = await runtime.journal.state(chat_stream(caller.chat))
    turns.check_may_file(chat, caller.turn.id)
    if asking.then is not None and (asking.wait or not asking.then.strip()):
        raise Refused("--then needs a command, and does not go with --wait. Use one of them.")
    settings, workspace = runtime.settings.current(), runtime.workspace
    policy = _policy(runtime, caller, asking.policy)
    rule = rule_for(policy, wants_help=asking.help)
    if rule != "ask" and (problem := unasked_problem(policy, workspace, settings.territory)):
        raise Refused(f"The policy {policy.name!r} cannot run: {problem}")
    if asking.help:
        asking = Asking(asking.policy, ["--help"], directory=asking.directory)
    requests.check_room(chat)
    caller.spend(sum(map(len, asking.args)))
    pinner = Pinner(runtime, caller.agent, caller.secrets, lambda size: caller.spend(size, posts=0))
    action = await asyncio.to_thread(pinner.pin, policy, rule, asking.args, asking.files, asking.directory, asking.then)
    in_force = caller.secrets.redact_within(msgspec.to_builtins(settings.agent(caller.agent.id).policies))
    rules = await asyncio.to_thread(filing.store_rules, runtime, {"policies": in_force})

    def draft(request_id: str, _: Chat) -> RequestOpened:
        return RequestOpened(
            request=request_id,
            kind="policy",
            name=policy.name,
            agent=caller.agent.id,
            session=caller.turn.session,
            turn=caller.turn.id,
            expires_at=runtime.clock() + int(policy.expires_after * 1000),
            rule=rule,
            rules=rules,
            waits=asking.wait,
            has_callback=asking.then is not None,
        )

    event = await filing.file(runtime, caller.actor, caller.chat, draft, action)
    assert event is not None
    return Filed(event.request, unasked=rule != "ask")


async def wait(runtime: Runtime, caller: Caller, typed_id: str) -> Outcome:
    """Wait for the outcome of one of the caller's requests. It then needs no turn of its own."""
    request_id = normal_id(typed_id)
    found = await find_request(runtime, request_id, caller.chat)
    requests.check_own(await runtime.journal.state_at(chat_stream(caller.chat), found.opened), found, caller.turn.id)

    async def take() -> Outcome:
        request = await closed(runtime, caller.chat, request_id)
        outcome = await outcome_of(runtime, await runtime.log.entry(request.stream, request.last), caller.agent)

        def deliver(chat: Decision[Chat]) -> None:
            turns.speaking(chat.state, caller.turn.id)  # A connection that outlives its turn must not take the outcome.
            if not request.filed.has_callback:
                turns.deliver(chat, request.last, to=caller.turn.id)

        await caller.decide(runtime, deliver)
        return outcome

    return await runs.persistently(take)


async def withdraw(runtime: Runtime, caller: Caller, typed_id: str) -> None:
    await caller.decide(runtime, lambda chat: requests.withdraw(chat, normal_id(typed_id), caller.turn.id))
