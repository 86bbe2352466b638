"""One adapter's own stream, as the process that runs the adapter reads and writes it."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from clawmini.config.adapters import AdapterSettings
from clawmini.core import events as e
from clawmini.core.adapters import Adapter
from clawmini.core.content import Text
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged
from clawmini.core.streams import adapter_stream
from clawmini.service import once
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime

Outcome = TypeVar("Outcome")

_DAMAGE_SECONDS = 2


class Superseded(Exception):
    """Another process has taken the adapter over."""


class Ledger:
    """Its calls wait out an outage, and damage to this stream."""

    def __init__(self, runtime: Runtime, settings: AdapterSettings) -> None:
        self.runtime = runtime
        self.settings = settings
        self.stream = adapter_stream(settings.name)
        self.title = settings.name.title()

    @property
    def home(self) -> str:
        return self.settings.home(self.runtime.settings.last().default_chat)

    def user(self) -> e.Actor:
        return e.Actor("user", self.settings.name, self.settings.user)

    def text(self, said: str) -> Text:
        return Text(known_secrets(self.runtime, self.runtime.settings.last()).redact(said))

    async def patiently(self, attempt: Callable[[], Awaitable[Outcome]]) -> Outcome:
        while True:
            try:
                return await runs.persistently(attempt)
            except Damaged as damage:
                if damage.stream != self.stream.name:
                    raise
                await asyncio.sleep(_DAMAGE_SECONDS)

    async def state(self) -> Adapter:
        """As this process knows it, which is all there is to know while it holds the adapter."""
        return await self.patiently(lambda: self.runtime.journal.state_at(self.stream, 0))

    async def fresh_state(self) -> Adapter:
        return await self.patiently(lambda: self.runtime.journal.state(self.stream))

    async def decide(self, rule: Callable[[Decision[Adapter]], Outcome], actor: e.Actor | None = None) -> Outcome:
        journal = self.runtime.journal
        return await self.patiently(once.deciding(journal, self.stream, actor or self.runtime.actor, rule))

    async def record(self, event: e.Event, said: str = "") -> None:
        """Append as the adapter's holder, or raise Superseded. That is what keeps two copies from posting twice."""
        await self.decide(functools.partial(self._as_holder, event, said))

    async def check_holder(self) -> None:
        if (await self.fresh_state()).worker != self.runtime.worker:
            raise Superseded

    def _as_holder(self, event: e.Event, said: str, adapter: Decision[Adapter]) -> None:
        if adapter.state.worker != self.runtime.worker:
            raise Superseded
        adapter.emit(event, self.text(said) if said else None)

    def destination(self, adapter: Adapter, chat: str) -> str | None:
        """The channel that shows a chat: empty for the user's direct messages, and None if it is not shown."""
        return adapter.channel_of(chat) or ("" if chat == self.home else None)
