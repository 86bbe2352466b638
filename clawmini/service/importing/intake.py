"""What every part of an import shares: the way into the log, or past it in a dry run, and the counts."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from clawmini.core import chats
from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.events import ItemImported
from clawmini.core.imports import IMPORTER
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime

Outcome = TypeVar("Outcome")


class Skip(NamedTuple):
    file: str
    line: int | None
    reason: str

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.reason}"


def without_path(refusal: Refused, path: Path) -> str:
    """A skip names the file itself."""
    return str(refusal).removeprefix(str(path)).lstrip(":, ")


class Counts(msgspec.Struct, rename="camel"):
    """`failed` counts the skips that a later import can make good, once their cause is mended."""

    chats: int = 0
    lines: int = 0
    sessions: int = 0
    requests: int = 0
    jobs: int = 0
    channels: int = 0
    dropped_timeouts: int = 0
    skipped: int = 0
    failed: int = 0
    notes: list[str] = []


class Intake:
    """In a dry run, the rules work on states in memory. Without `has_log`, those start empty."""

    def __init__(self, runtime: Runtime, on_skip: Callable[[Skip], None], *, dry_run: bool, has_log: bool) -> None:
        self.runtime = runtime
        self.workspace = runtime.workspace
        self.settings = runtime.settings.checked()
        self.secrets = known_secrets(runtime, self.settings)
        self.counts = Counts()
        self.dry_run = dry_run
        self.has_log = has_log
        self._on_skip = on_skip
        self._imagined: dict[str, Chat] = {}

    def skip(self, path: Path, reason: str, line: int | None = None) -> None:
        self.counts.skipped += 1
        self._on_skip(Skip(self.workspace.relative(path), line, reason))

    def fail(self, path: Path, reason: str) -> None:
        self.counts.failed += 1
        self.skip(path, reason)

    async def state(self, chat_id: str) -> Chat:
        if chat_id in self._imagined or not self.has_log:
            return self._imagined.get(chat_id, Chat())
        return await self.runtime.journal.state(chat_stream(chat_id))

    async def decide(self, chat_id: str, rule: Callable[[Decision[Chat]], Outcome]) -> Outcome:
        def in_a_chat(chat: Decision[Chat]) -> Outcome:
            chats.create(chat)
            return rule(chat)

        if not self.dry_run:
            return await self.runtime.journal.decide(chat_stream(chat_id), IMPORTER, in_a_chat)
        decision = Decision(chat_stream(chat_id), await self.state(chat_id), 0, IMPORTER, self.runtime.clock())
        outcome = in_a_chat(decision)
        self._imagined[chat_id] = decision.state
        return outcome

    async def once(self, chat_id: str, item: ItemImported, rule: Callable[[Decision[Chat], int], object]) -> bool:
        """Apply a rule together with the mark that it was applied, whose number it gets. Return whether that is new."""

        def marked(chat: Decision[Chat]) -> bool:
            if is_new := not chat.state.imported.has(item):
                chat.state.imported.check_room()
                rule(chat, chat.emit(item))
            return is_new

        return await self.decide(chat_id, marked)
