"""A turn's network: the rules that its proxy goes by, the record of what it decides, and the cards that follow."""

import asyncio
import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import structlog

from clawmini.agents.providers import provision, server_of
from clawmini.config.agents import Agent
from clawmini.config.credentials import Credential
from clawmini.core import events as e
from clawmini.core import grants, limits, subagents, text
from clawmini.core.content import HttpRequest
from clawmini.core.decision import Decision, Stream
from clawmini.core.errors import Full, Refused, SettingsError
from clawmini.core.network import Destination, Rules
from clawmini.core.state import Chat
from clawmini.core.streams import SYSTEM, chat_stream
from clawmini.sandbox.confinement import Network
from clawmini.sandbox.egress.gate import NOT_LISTED, Front, Gate, Verdict
from clawmini.sandbox.runner import Run
from clawmini.sandbox.secrets import REDACTED, Secrets
from clawmini.service import once, web_address
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.approvals import filing
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime

if TYPE_CHECKING:
    from clawmini.sandbox.egress.tap import Tap

_BURST_SECONDS = 1
_LONGEST_BURST_SECONDS = 5
_PATH_CHARACTERS = 2000
_ASKED = "The user is being asked whether to allow it. Do not retry: end your turn, and the answer comes as a message."

logger = structlog.get_logger()


def rules_of(runtime: Runtime, agent: Agent, granted: Iterable[str] = ()) -> Rules:
    domains = (*provision(agent, runtime.host_variables).domains, *agent.access.domains, *granted)
    return Rules(tuple(dict.fromkeys(domains)), agent.access.request_policies)


def without_keys(runtime: Runtime, agent: Agent) -> Network:
    """For what runs as the agent outside a turn: no proxy, and none of the keys that a proxy would keep from it."""
    credentials = provision(agent, runtime.host_variables).credentials
    return Network(keys=dict.fromkeys(credential.name for credential in credentials))


def _own_listeners(runtime: Runtime) -> list[Destination]:
    found = [*runtime.listeners, *web_address.destinations(runtime.workspace)]
    if origin := runtime.settings.last().file.web.public_origin:
        with contextlib.suppress(SettingsError):  # No agent could name it either.
            found.append(Front(*server_of(origin)))
    return found


def _holds_a_secret(secrets: Secrets, destination: Destination) -> bool:
    return any(value.lower() in destination.host for value in secrets.values)


class _Record:
    """Each kind of decision goes into the log before it first takes effect. Its repeats are only counted."""

    def __init__(self, runtime: Runtime, stream: Stream[Any], turn: int, agent: Agent, secrets: Secrets) -> None:
        self.actor = e.Actor("agent", "proxy", agent.id)
        self._runtime = runtime
        self._stream = stream
        self._turn = turn
        self._secrets = secrets
        self._numbers: dict[tuple[object, ...], int] = {}
        self._firsts: dict[tuple[object, ...], int] = {}
        self._repeats: Counter[int] = Counter()
        self._stored_rules: tuple[Rules, str] | None = None
        self._writing = asyncio.Lock()

    async def digest(self, rules: Rules) -> str:
        if self._stored_rules is None or self._stored_rules[0] != rules:
            plain = {"network": self._secrets.redact_within(msgspec.to_builtins(rules))}
            self._stored_rules = rules, await asyncio.to_thread(filing.store_rules, self._runtime, plain)
        return self._stored_rules[1]

    async def add(self, verdict: Verdict) -> None:
        kind = (verdict.destination, verdict.allowed, verdict.rule)
        path = text.shorten(self._secrets.redact(verdict.path), _PATH_CHARACTERS)
        async with self._writing:
            # Half of the room is kept for destinations, so that many paths at one cannot hide another.
            is_crowded = len(self._numbers) >= limits.LOGGED_CONNECTIONS // 2
            if number := self._numbers.get((*kind, verdict.method, path)) or (is_crowded and self._firsts.get(kind)):
                self._repeats[number] += 1
                return
            if len(self._numbers) >= limits.LOGGED_CONNECTIONS:
                raise Full("This turn has tried too many destinations to record. End it, and go on in another.")
            is_secret = _holds_a_secret(self._secrets, verdict.destination)
            destination = str(verdict.destination._replace(host=REDACTED) if is_secret else verdict.destination)
            rules = await self.digest(verdict.rules)
            event = e.ConnectionDecided(self._turn, destination, verdict.allowed, verdict.rule, rules)
            content = HttpRequest(verdict.method, path) if verdict.method else None
            number = await self._runtime.journal.decide(
                self._stream, self.actor, lambda decision: decision.emit(event, content, cause=self._turn)
            )
            self._numbers[(*kind, verdict.method, path)] = number
            self._firsts.setdefault(kind, number)

    async def close(self) -> None:
        if self._repeats:
            event = e.ConnectionsRepeated(self._turn, tuple(sorted(self._repeats.items())))

            def count(decision: Decision[Any]) -> None:
                decision.emit(event, cause=self._turn)

            await runs.persistently(once.deciding(self._runtime.journal, self._stream, self.actor, count))


class _PlainGate:
    """Fixed rules, and nobody to ask."""

    def __init__(self, runtime: Runtime, record: _Record, rules: Rules, credentials: Sequence[Credential]) -> None:
        self.credentials = credentials
        self._runtime = runtime
        self._record = record
        self._rules = rules

    @property
    def own_listeners(self) -> Sequence[Destination]:
        return _own_listeners(self._runtime)

    async def rules(self) -> Rules:
        return self._rules

    async def record(self, verdict: Verdict) -> str:
        await self._record.add(verdict)
        return ""


class _TurnGate:
    def __init__(self, runtime: Runtime, caller: Caller, credentials: Sequence[Credential]) -> None:
        self.credentials = credentials
        self._runtime = runtime
        self._caller = caller
        self._stream = chat_stream(caller.chat)
        self._record = _Record(runtime, self._stream, caller.turn.id, caller.agent, caller.secrets)
        self._blocked: dict[str, Rules] = {}
        self._gathering: asyncio.Task[None] | None = None
        self._is_over = asyncio.Event()
        self._cards = 0

    @property
    def own_listeners(self) -> Sequence[Destination]:
        return _own_listeners(self._runtime)

    async def _chat(self) -> Chat:
        return await self._runtime.journal.state_as_heard(self._stream)

    async def rules(self) -> Rules:
        turn, chat = self._caller.turn, await self._chat()
        agent = self._runtime.settings.current().agent(turn.agent)
        if turn.subagent or self._caller.delegation:  # Its own model may have another provider.
            agent = dataclasses.replace(agent, file=self._caller.agent.file)
        return rules_of(self._runtime, agent, chat.grants_of(turn.agent, subagents.users_session(chat, turn)).allowed)

    async def record(self, verdict: Verdict) -> str:
        await self._record.add(verdict)
        destination, turn = str(verdict.destination), self._caller.turn
        if verdict.rule != NOT_LISTED or _holds_a_secret(self._caller.secrets, verdict.destination):
            return ""
        if turn.restrictions and turn.restrictions.no_filing:
            return "This turn may not ask for more destinations. Do not retry."
        chat = await self._chat()
        if destination in chat.grants_of(turn.agent, subagents.users_session(chat, turn)).rejected:
            return "The user has rejected it for this session. Do not retry."
        if destination in self._blocked or grants.pending_for(chat, turn.agent, destination):
            return _ASKED
        if self._cards >= limits.DOMAIN_CARDS or len(self._blocked) >= limits.DESTINATIONS_ON_A_CARD:
            return "The user has been asked about enough destinations in this turn. Tell them what you need."
        self._blocked[destination] = verdict.rules
        if self._gathering is None or self._gathering.done():
            self._gathering = asyncio.create_task(self._ask_after_each_burst())
        return _ASKED

    async def _ask_after_each_burst(self) -> None:
        while self._blocked:
            for _ in range(_LONGEST_BURST_SECONDS // _BURST_SECONDS):
                before = len(self._blocked)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._is_over.wait(), _BURST_SECONDS)
                if len(self._blocked) == before:
                    break
            burst = dict(self._blocked)
            self._cards += 1
            try:
                await self._ask(burst)
            except Refused as refusal:
                logger.warning("card_refused", cause=str(refusal))
            self._blocked = {name: rules for name, rules in self._blocked.items() if name not in burst}

    async def _ask(self, burst: dict[str, Rules]) -> None:
        turn, runtime = self._caller.turn, self._runtime
        digest = await runs.persistently(functools.partial(self._record.digest, [*burst.values()][-1]))

        def draft(request_id: str, chat: Chat) -> e.RequestOpened | None:
            session = subagents.users_session(chat, turn)
            destinations = grants.unasked(chat, turn.agent, session, burst)
            running = chat.turns.get(turn.id)
            if not destinations or running is None or running.stop:
                return None
            return e.RequestOpened(
                request=request_id,
                kind="domain",
                name="network",
                agent=turn.agent,
                session=session,
                turn=turn.id,
                expires_at=runtime.clock() + limits.REQUEST_SECONDS * 1000,
                rule="ask",
                rules=digest,
                destinations=destinations,
            )

        await filing.file(runtime, self._record.actor, self._caller.chat, draft)

    async def close(self) -> None:
        self._is_over.set()
        if self._gathering:
            await self._gathering
        await self._record.close()


@contextlib.asynccontextmanager
async def _behind(
    runtime: Runtime, agent: Agent, folder: Path, gate: Gate, tap: "Tap | None" = None
) -> AsyncIterator[Network]:
    from clawmini.sandbox.egress.proxy import serving

    tcp = agent.environment.kind != "bubblewrap"
    async with serving(runtime.workspace, folder, gate, tcp=tcp, tap=tap) as egress:
        placeholders = {credential.name: credential.placeholder for credential in gate.credentials}
        yield Network(egress, {**without_keys(runtime, agent).keys, **placeholders})


def _capturing(runtime: Runtime, caller: Caller, armed: int) -> contextlib.AbstractAsyncContextManager["Tap | None"]:
    if not armed or caller.turn.subagent or not caller.turn.converses:
        return contextlib.nullcontext()
    from clawmini.service.context.capturing import capturing

    return capturing(runtime, caller, armed)


@contextlib.asynccontextmanager
async def for_turn(runtime: Runtime, caller: Caller, run: Run, capture: int = 0) -> AsyncIterator[Network]:
    """Without a proxy to put a secret in, its variable has the real value. `capture` is the chat's."""
    credentials = provision(caller.agent, runtime.host_variables).credentials
    if not caller.agent.environment.has_proxy:
        async with _capturing(runtime, caller, capture):
            yield Network(keys={credential.name: credential.value for credential in credentials})
        return
    gate = _TurnGate(runtime, caller, credentials)
    try:
        async with (
            _capturing(runtime, caller, capture) as tap,
            _behind(runtime, caller.agent, run.folder, gate, tap) as network,
        ):
            yield network
    finally:
        await gate.close()


@contextlib.asynccontextmanager
async def for_login(runtime: Runtime, agent: Agent, folder: Path, domains: Iterable[str]) -> AsyncIterator[Network]:
    """A login belongs to no chat, so its connections go into the system's stream, as turn 0. It is given no key."""
    if not agent.environment.has_proxy:
        yield without_keys(runtime, agent)
        return
    record = _Record(runtime, SYSTEM, 0, agent, runs.secrets_of(runtime, agent))
    gate = _PlainGate(runtime, record, rules_of(runtime, agent, domains), ())
    try:
        async with _behind(runtime, agent, folder, gate) as network:
            yield network
    finally:
        await record.close()
