"""What a turn does on the way, as one quiet message that is edited as it grows."""

import contextlib
import functools
import time
from dataclasses import dataclass, field

import structlog

from clawmini.adapters.kit.courier import Courier
from clawmini.adapters.kit.ledger import Ledger, Superseded
from clawmini.adapters.platform import Declined, Fatal, Platform, Post
from clawmini.core import events as e
from clawmini.core import text
from clawmini.core.adapters import Posted
from clawmini.core.bounded import with_newest
from clawmini.core.streams import chat_stream

_TURNS_KEPT = 50
_MOST_WAITING = 200

logger = structlog.get_logger()


@dataclass
class _Log:
    """`place` is unknown until the first entry is posted, and None if this turn's activity goes nowhere."""

    channel: str
    anchor: str | None
    is_placed: bool = False
    place: str | None = None
    message: str | None = None
    shown: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)


class Activity:
    """The adapter's position must not move while entries wait here. After a restart, a new message begins."""

    def __init__(self, ledger: Ledger, platform: Platform, courier: Courier) -> None:
        self._ledger = ledger
        self._platform = platform
        self._courier = courier
        self._limits = ledger.settings.file.visibility.thread_log
        self._logs: dict[tuple[str, str], _Log] = {}
        self._anchors: dict[tuple[str, str], Posted] = {}
        self._due: float | None = None

    @property
    def seconds_left(self) -> float | None:
        """Until what waits should be posted, or None if nothing waits."""
        return None if self._due is None else max(0, self._due - time.monotonic())

    def may_hang_from(self, chat: str, turn: str, posted: Posted) -> None:
        if (chat, turn) not in self._anchors:
            self._anchors = with_newest(self._anchors, (chat, turn), posted, _TURNS_KEPT)

    async def add(self, chat: str, turn: str, channel: str, entry: str) -> None:
        adapter = await self._ledger.state()
        if not self._ledger.settings.file.visibility.threads:
            return
        if adapter.channels.get(channel, e.Binding()).threads_disabled:
            return
        if (log := self._logs.get((chat, turn))) is None:
            if len(self._logs) >= _TURNS_KEPT and next(iter(self._logs.values())).waiting:
                await self.flush()
            origin = adapter.origin_of(f"{chat_stream(chat).name}/{turn}") or self._anchors.get((chat, turn))
            log = _Log(channel, origin.message if origin and channel in ("", origin.channel) else None)
            self._logs = with_newest(self._logs, (chat, turn), log, _TURNS_KEPT)
        if log.place or not log.is_placed:
            log.waiting.append(text.shorten(f"• {entry}", self._limits.max_log_message_chars - 2))
            self._due = self._due or time.monotonic() + self._limits.edit_debounce_ms / 1000
        if len(log.waiting) >= _MOST_WAITING:
            self._due = time.monotonic()

    async def flush(self) -> None:
        for (chat, _), log in self._logs.items() if self._due else ():
            if log.waiting:
                try:
                    await self._post(chat, log)
                except Declined:
                    pass
                except (Fatal, Superseded):
                    raise
                except Exception:  # It must not hold up the replies and cards behind it.
                    logger.exception("activity_not_shown", adapter=self._ledger.settings.name, chat=chat)
                    log.message, log.shown = None, []
                log.waiting.clear()
        self._due = None

    def _fits(self, entries: list[str]) -> bool:
        joined = "\n".join(entries)
        return len(joined) <= self._limits.max_log_message_chars and len(self._platform.split(joined, "literal")) == 1

    async def _post(self, chat: str, log: _Log) -> None:
        if not log.is_placed:
            log.is_placed, channel = True, await self._courier.resolved(log.channel)
            placing = functools.partial(self._platform.activity_channel, channel, log.anchor, f"Activity in {chat}")
            log.place = await self._courier.insist(placing)
        if log.place is None:
            return
        has_news = False
        for entry in log.waiting:
            if self._platform.continues_activity and log.shown and not self._fits([*log.shown, entry]):
                if has_news:
                    await self._show(log.place, log)
                log.message, log.shown = None, []
            log.shown.append(entry)
            has_news = True
            while len(log.shown) > 1 and not self._fits(log.shown):
                del log.shown[0]
        await self._show(log.place, log)

    async def _show(self, place: str, log: _Log) -> None:
        post = Post(self._platform.split("\n".join(log.shown), "literal")[0], "literal", quiet=True)
        if log.message:
            with contextlib.suppress(Declined):  # The user has deleted it.
                await self._courier.insist(functools.partial(self._platform.edit, place, log.message, post))
                return
        log.message = await self._courier.insist(functools.partial(self._platform.send, place, post))
