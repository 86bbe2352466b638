"""Nothing breaks in silence: each failure is told once, through a door that still works, and so is its end."""

import asyncio
import contextlib
import functools
import shutil
from typing import NamedTuple

import structlog

from clawmini.core import chats, limits, text
from clawmini.core import events as e
from clawmini.core.adapters import Adapter
from clawmini.core.content import Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Refused
from clawmini.core.roles import ADAPTERS, ROLES
from clawmini.core.streams import HEALTH, Health, adapter_stream, chat_stream
from clawmini.service.backups import nightly
from clawmini.service.monitoring import status
from clawmini.service.monitoring.status import Status
from clawmini.service.runtime import Runtime
from clawmini.service.times import is_quiet
from clawmini.store.journal import Transaction

_LOOK_SECONDS = 10  # A look is the dearest thing that an idle server does.
_ROOM_TO_RECOVER = 1.2
_DAMAGED_TOLD = 5  # One lost file of the archive can damage hundreds of streams.

logger = structlog.get_logger()


class Condition(NamedTuple):
    """One that `may_pass` by itself, as while roles start one by one, is told only once it has lasted."""

    cause: str
    may_pass: bool = False


def _recovery(name: str) -> str:
    kind, _, which = name.partition(":")
    return {
        "adapter": f"{which.title()} is no longer down.",
        "channel": f"{which.title()} no longer refuses to post.",
        "role": f"The role {which} is running again.",
        "reader": f"The {which} is moving again.",
        "observer": f"The observer {which} is no longer failing.",
        "disk": "The disk has room again.",
        "memory": "Redis has room again.",
        "damage": f"The log is sound again in {which}, or its loss has been accepted.",
        "backup": "Backups are no longer overdue.",
    }.get(kind, f"The trouble with {name} is over.")


def _mark_removed(adapter: Decision[Adapter]) -> None:
    if adapter.state.worker and not adapter.state.removed_at:
        adapter.emit(e.AdapterRemoved())


class Monitor:
    """Every process has one, since any role may be the one that dies. Of the living, the first by id looks."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._since: dict[str, int] = {}
        self._positions: dict[str, int] = {}
        self._absent: set[str] = set()
        self._pinged_at = 0
        self._ping_failed = False

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with contextlib.suppress(Refused):  # Without the log nothing can be told, and the pings stop.
                await self.look()

    async def look(self) -> None:
        runtime = self._runtime
        if any(report.id < runtime.worker for report in await status.living(runtime)):
            self._since.clear()
            self._positions.clear()
            self._absent.clear()
            return
        found = await status.vitals(runtime)
        if not found.roles:
            return
        await self._note_removals(set(ADAPTERS) - found.adapters.keys())
        told, now = (await runtime.journal.state(HEALTH)).failing, runtime.clock()
        conditions = await self._conditions(found, told)
        self._since = {name: self._since.get(name, now) for name in conditions}
        news = [(name, False, _recovery(name)) for name in told if name not in conditions]
        for name, condition in conditions.items():
            has_lasted = now - self._since[name] >= limits.FAILURE_BEFORE_NOTICE_SECONDS * 1000
            if name not in told and (has_lasted or not condition.may_pass):
                news.append((name, True, condition.cause))
        if news and not is_quiet(runtime):
            for name, is_failing, said in news:
                plan = functools.partial(self._tell, found, e.HealthChanged(name, is_failing), Text(said))
                await runtime.journal.transact(HEALTH, runtime.actor, plan)
        if all(condition.may_pass and self._since[name] == now for name, condition in conditions.items()):
            await self._ping(now, found)

    async def _note_removals(self, absent: set[str]) -> None:
        """Here, because no process need have the role of an adapter that is gone."""
        for name in absent - self._absent:
            with contextlib.suppress(Damaged):
                await self._runtime.journal.decide(adapter_stream(name), self._runtime.actor, _mark_removed)
        self._absent = absent

    async def _conditions(self, found: Status, told: tuple[str, ...]) -> dict[str, Condition]:
        conditions = {}
        for name, adapter in found.adapters.items():
            if adapter.problem or (adapter.state == "starting" and f"adapter:{name}" in told):
                cause = f"{name.title()} is down. {adapter.problem}"
                conditions[f"adapter:{name}"] = Condition(cause, may_pass=adapter.state != "failed")
            if adapter.refusal:
                conditions[f"channel:{name}"] = Condition(f"{name.title()}: {adapter.refusal}")
        for role in ROLES:
            if not found.roles[role].healthy:
                conditions[f"role:{role}"] = Condition(status.missing_role(role), may_pass=True)
        for name, reader in found.readers.items():
            has_role = found.roles["scheduler" if name == status.DISPATCHER else name].healthy
            is_told = f"reader:{name}" in told  # Then only a move that was seen ends it.
            before = self._positions.get(name, reader.position if is_told else None)
            if (has_role or is_told) and reader.lag and before == reader.position:
                cause = f"The {name} has stalled, {text.count(reader.lag, 'event')} behind. See `clawmini logs`."
                conditions[f"reader:{name}"] = Condition(cause, may_pass=True)
            self._positions[name] = reader.position
        for name, problem in found.failing_observers.items():
            conditions[f"observer:{name}"] = Condition(f"The observer {name} is failing. {problem}", may_pass=True)
        for stream in sorted(found.damaged, key=lambda stream: f"damage:{stream}" not in told)[:_DAMAGED_TOLD]:
            rest = f" In all, {len(found.damaged)} streams are damaged." if len(found.damaged) > _DAMAGED_TOLD else ""
            conditions[f"damage:{stream}"] = Condition(f"{Damaged(stream, found.damaged[stream])}{rest}")
        free = shutil.disk_usage(self._runtime.workspace.state).free
        if free < limits.LOW_DISK_BYTES * (_ROOM_TO_RECOVER if "disk" in told else 1):
            conditions["disk"] = Condition(status.low_disk(free))
        for shortage in await self._runtime.redis.memory_warnings():
            conditions["memory"] = Condition(shortage, may_pass=True)
        try:
            if cause_and_fix := await nightly.overdue(self._runtime):
                conditions["backup"] = Condition(cause_and_fix, may_pass=True)
        except Damaged:  # That is told, and what was told of the backups stands.
            conditions |= {name: Condition("") for name in told if name == "backup"}
        return conditions

    async def _tell(
        self, found: Status, change: e.HealthChanged, said: Text, health: Decision[Health], transaction: Transaction
    ) -> None:
        """With no adapter that works, it goes into the default chat: the terminal shows that, and later an adapter."""
        if (change.condition in health.state.failing) == change.failing:
            return
        health.emit(change, said)
        working = [name for name, adapter in found.adapters.items() if adapter.state == "connected"]
        for name in sorted(working, key=lambda name: bool(found.adapters[name].refusal)):
            if (door := await transaction.open(adapter_stream(name))).state.reaches_user:
                door.emit(e.NoticeQueued(), said)
                return
        if (stream := chat_stream(found.default_chat)).name not in found.damaged:
            chat = await transaction.open(stream)
            chats.create(chat)
            chat.emit(change, said)

    async def _ping(self, now: int, found: Status) -> None:
        url = self._runtime.settings.last().file.healthcheck_url
        if not url or not found.healthy or 0 <= now - self._pinged_at < limits.HEALTHCHECK_SECONDS * 1000:
            return
        import aiohttp

        self._pinged_at = now
        timeout = aiohttp.ClientTimeout(limits.PROXY_CONNECT_SECONDS)
        try:
            async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session, session.get(url) as answer:
                cause = "" if answer.ok else f"it answered {answer.status}"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = type(error).__name__  # Its text has the address, which is a secret.
        if cause and not self._ping_failed:
            logger.warning("healthcheck_not_pinged", cause=cause)
        self._ping_failed = bool(cause)
