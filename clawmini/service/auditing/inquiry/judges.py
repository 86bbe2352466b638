"""Deciding one past event again under other settings, with the functions that decide such things live.

To have another kind of rule tried on the past, add a judge for its event to JUDGES.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from clawmini.agents.drivers import DRIVERS
from clawmini.config.agents import Agent
from clawmini.config.policies import Policy
from clawmini.config.settings import Settings
from clawmini.core import events as e
from clawmini.core import network, requests, subagents, text
from clawmini.core.content import HttpRequest
from clawmini.core.decision import Decision
from clawmini.core.errors import Forbidden, NotFound, Refused
from clawmini.core.network import Destination, RequestPolicy, Rules
from clawmini.core.state import Chat
from clawmini.core.streams import chat_of, chat_stream
from clawmini.core.tool_lists import Integrations
from clawmini.sandbox.egress import gate
from clawmini.sandbox.secrets import REDACTED
from clawmini.service.agent_side import agent_requests
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import egress
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Entry
from clawmini.store.log import Lost

ASK, UNASKED, NO_POLICY, ALLOWED, REFUSED = "ask", "unasked", "no_such_policy", "allowed", "refused"
UNKNOWN = "unknown"

_PROVIDERS_HOSTS = {
    host for driver in DRIVERS.values() for each in driver.providers for host in (*each.hosts, *each.login_hosts)
}


class Lacking(Exception):
    """The log does not have a fact that the rule needs."""


class Ruling(NamedTuple):
    """With a `note`, it counts as a difference even if the outcome is the same."""

    outcome: str
    note: str = ""
    was_rejected: bool = False


class Case(NamedTuple):
    """What was decided, and how to decide it again, which may raise Lacking.

    If a request may have followed from it, `pinned` is some JSON that the request's content has.
    """

    kind: str
    subject: str
    agent: str
    before: str
    again: Callable[[], Ruling]
    pinned: bytes = b""


class Trial:
    """The settings that are being tried, and the rules that were in force instead."""

    def __init__(self, runtime: Runtime, settings: Settings, integrations: Integrations) -> None:
        self.runtime = runtime
        self.integrations = integrations
        self.settings = settings
        self._secrets = known_secrets(runtime, settings)
        self.rules_then = functools.lru_cache(maxsize=64)(self._rules_then)
        self.network_now = functools.lru_cache(maxsize=64)(self._network_now)

    def agent(self, agent_id: str) -> Agent:
        if agent_id not in self.settings.agents:
            raise Lacking(f"the agent {agent_id} is gone or broken, and the log does not have its settings")
        return self.settings.agents[agent_id]

    def _network_now(self, agent_id: str, granted: tuple[str, ...]) -> Rules:
        return egress.rules_of(self.runtime, self.agent(agent_id), granted)

    def _rules_then(self, digest: str) -> Any:
        try:
            return msgspec.json.decode(self.runtime.blobs.get(digest))
        except NotFound:
            raise Lacking("the stored copy of the rules of that time is missing") from None

    def as_stored(self, rules: object) -> Any:
        """Rules in the form that the log keeps, so that they can be compared with those."""
        return msgspec.json.decode(msgspec.json.encode(self._secrets.redact_within(msgspec.to_builtins(rules))))


# Policies


def _other_command(trial: Trial, filed: e.RequestOpened, policy: Policy) -> str:
    try:
        then = trial.rules_then(filed.rules).get("policies", {}).get(filed.name)
    except Lacking:
        return ""
    now = trial.as_stored(policy)
    if not then or all(then[key] == now[key] for key in ("command", "args", "environment")):
        return ""
    return f"the policy now runs {text.command_line([now['command'], *now['args']])} ({now['environment']})"


def _decide_policy(trial: Trial, chat: Chat, record: e.Record, filed: e.RequestOpened) -> Ruling:
    policy = trial.agent(filed.agent).policies.get(filed.name)
    if policy is None:
        return Ruling(NO_POLICY)
    try:
        rule = agent_requests.rule_for(policy, wants_help=filed.rule == "allowHelp")
        if chat.exists and any(turn.id == filed.turn for turn in chat.running):  # An imported request has no turn.
            trying = Decision(chat_stream(chat_of(record.stream)), chat, record.seq - 1, record.actor, record.time)
            requests.file(trying, replace(filed, rule=rule), None)
    except Forbidden as refusal:
        return Ruling(REFUSED, str(refusal).partition(". ")[0])
    return Ruling(ASK if rule == "ask" else UNASKED, _other_command(trial, filed, policy))


def _policy_request(trial: Trial, chat: Chat, entry: Entry) -> Iterable[Case]:
    filed = entry.record.event
    if isinstance(filed, e.RequestOpened) and filed.kind == "policy":
        again = functools.partial(_decide_policy, trial, chat, entry.record, filed)
        yield Case("request", filed.name, filed.agent, ASK if filed.rule == "ask" else UNASKED, again)


# The network


def _destination(written: str) -> Destination:
    try:
        return network.parse_destination(written)
    except Refused:
        raise Lacking("the host's name held a secret, so it was not logged") from None


def _local_addresses(rules: Rules, port: int) -> set[str]:
    """Those that a name may lead to at this port, because they are listed themselves."""
    hosts = (pattern.removesuffix(f":{port}").strip("[]") for pattern in rules.domains if pattern.endswith(f":{port}"))
    return {host for host in hosts if (address := network.address_of(host)) and network.is_local(address)}


def _is_reachable(rules: Rules, destination: Destination) -> bool:
    """As far as that can be told without looking a name up."""
    known = network.without_lookup(destination.host)
    listed = network.allowing(rules.domains, destination) is not None
    return listed and (not known or bool(network.usable(rules, destination, known)))


def _blind_to_headers(policies: Iterable[RequestPolicy], known: list[network.RequestRule]) -> list[RequestPolicy]:
    """The rules that are not among the `known`, as if any headers would do."""
    return [replace(p, allow=[replace(rule, headers=None) for rule in p.allow if rule not in known]) for p in policies]


def _passes_policies(
    trial: Trial, entry: Entry, event: e.ConnectionDecided, now: list[RequestPolicy], then: Rules
) -> bool:
    before = network.policies_for(then, _destination(event.destination))
    old_rules = [rule for policy in before for rule in policy.allow]
    new_rules = [msgspec.convert(trial.as_stored(rule), network.RequestRule) for policy in now for rule in policy.allow]
    if entry.envelope.content is None:
        if before and event.allowed:  # This only opened a tunnel. Each request within it has an event of its own.
            return True
        if not new_rules or network.RequestRule() in new_rules:
            return bool(new_rules)
        raise Lacking("a request policy needs the method and the path, which are logged only where one applied")
    if event.allowed and old_rules[int(event.rule.removeprefix("allow[").removesuffix("]"))] in new_rules:
        return True
    if not event.allowed and all(rule in old_rules for rule in new_rules):
        return False
    try:
        asked = trial.runtime.log.content(entry, HttpRequest)
    except Lost as lost:
        raise Lacking(f"a request policy needs the method and the path, but {lost.flaw.what}") from None
    if REDACTED in asked.path or asked.path.endswith("…"):
        raise Lacking("a request policy needs the path, which was too long to log whole, or held a secret")
    path = network.normalise_path(asked.path)
    # If a rule fitted and it was refused all the same, then its headers were ambiguous, and no rule passes that.
    if path is None or (not event.allowed and network.permitting(before, asked.method, path, {}) is not None):
        return False
    if network.permitting(now, asked.method, path, {}) is not None:
        return True
    if network.permitting(_blind_to_headers(now, [] if event.allowed else old_rules), asked.method, path, {}) is None:
        return False
    raise Lacking("a rule needs the request's headers, which are never logged")


def _decide_connection(trial: Trial, chat: Chat, entry: Entry, event: e.ConnectionDecided) -> Ruling:
    if event.rule in (gate.OWN_LISTENER, gate.WRONG_HOST):  # No setting changes these.
        return Ruling(REFUSED)
    turn = chat.turns.get(event.turn)
    if turn is None:
        raise Lacking("its turn is lost, and with it the session whose grants counted")
    grants = chat.grants_of(turn.agent, subagents.users_session(chat, turn))
    destination = _destination(event.destination)
    rules = trial.network_now(turn.agent, grants.allowed)
    if not _is_reachable(rules, destination):
        if event.allowed and event.rule in _PROVIDERS_HOSTS:
            raise Lacking("a provider's host is allowed by the model in use, and that turn's may not be today's")
        return Ruling(REFUSED)
    then = msgspec.convert(trial.rules_then(event.rules).get("network", {}), Rules)
    if not network.without_lookup(destination.host):
        local_then, local_now = (_local_addresses(each, destination.port) for each in (then, rules))
        if event.rule == gate.LOCAL_ADDRESS and local_now <= local_then:
            return Ruling(REFUSED)
        if event.rule == gate.LOCAL_ADDRESS or (event.allowed and local_then - local_now):
            raise Lacking("it depends on the address that the name led to, which is not logged")
    policies = network.policies_for(rules, destination)
    if policies and not _passes_policies(trial, entry, event, policies, then):
        return Ruling(REFUSED)
    return Ruling(ALLOWED, was_rejected=event.destination in grants.rejected and not event.allowed)


def _connection(trial: Trial, chat: Chat, entry: Entry) -> Iterable[Case]:
    event = entry.record.event
    if isinstance(event, e.ConnectionDecided):
        subject = event.destination
        if entry.envelope.content:
            try:
                asked = trial.runtime.log.content(entry, HttpRequest)
                subject = f"{asked.method} {event.destination}{asked.path}"
            except Lost:
                pass  # The ruling says so, if it needs them.
        again = functools.partial(_decide_connection, trial, chat, entry, event)
        yield Case("connection", subject, entry.record.actor.id or "", ALLOWED if event.allowed else REFUSED, again)


def _decide_card(trial: Trial, filed: e.RequestOpened, written: str) -> Ruling:
    """A card is shown for what is not listed. The session had no grant for it, or there would have been none."""
    rules, destination = trial.network_now(filed.agent, ()), _destination(written)
    if network.allowing(rules.domains, destination) is None:
        return Ruling(ASK)
    if not _is_reachable(rules, destination):
        return Ruling(REFUSED)
    return Ruling(UNASKED, "within its request policy" if network.policies_for(rules, destination) else "")


def _domain_request(trial: Trial, chat: Chat, entry: Entry) -> Iterable[Case]:
    filed = entry.record.event
    if isinstance(filed, e.RequestOpened):
        for name in filed.destinations:
            yield Case("request", name, filed.agent, ASK, functools.partial(_decide_card, trial, filed, name))


class Judge(NamedTuple):
    """It is heard when the settings file `file` is being tried, and is given the chat as it was before the event."""

    file: str
    event: type[e.Event]
    cases: Callable[[Trial, Chat, Entry], Iterable[Case]]


JUDGES = (
    Judge("policies", e.RequestOpened, _policy_request),
    Judge("sandbox", e.RequestOpened, _domain_request),
    Judge("sandbox", e.ConnectionDecided, _connection),
)
