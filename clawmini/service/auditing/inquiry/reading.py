"""What every question needs: finding an event by what the user typed, and reading a stretch of the log."""

from collections.abc import AsyncGenerator
from typing import Any

from clawmini.config.timing import user_zone
from clawmini.core import text
from clawmini.core.errors import Damaged, NotFound, Refused
from clawmini.core.events import event_id
from clawmini.core.state import Request
from clawmini.core.streams import chat_of, chat_stream
from clawmini.service.approvals import requests
from clawmini.service.auditing.inquiry import wording
from clawmini.service.auditing.inquiry.places import is_event_id, place_of
from clawmini.service.auditing.inquiry.times import Span, parse_time
from clawmini.service.auditing.inquiry.wording import Json
from clawmini.service.runtime import Runtime
from clawmini.service.talk import chats
from clawmini.store.entries import Entry, Flaw
from clawmini.store.log import Lost


class Reading:
    """One question's view of the log. Its events are numbered by the feed or, for one chat, by that chat's stream."""

    def __init__(self, runtime: Runtime, chat_id: str | None = None) -> None:
        self.runtime = runtime
        self.zone = user_zone(runtime.settings.current().file)
        self._stream = chat_stream(chat_id).name if chat_id else None

    @classmethod
    async def of(cls, runtime: Runtime, chat_id: str | None) -> "Reading":
        """Refuse a chat that there never was. A deleted one still has its events."""
        if chat_id and not await runtime.log.last_seq(chat_stream(chat_id).name):
            await chats.require(runtime, chat_id)
        return cls(runtime, chat_id)

    def content(self, entry: Entry) -> tuple[Json | None, str | None]:
        """The content, or why it is gone."""
        try:
            return (self.runtime.log.content(entry, dict[str, Any]) if entry.envelope.content else None), None
        except Lost as lost:
            return None, lost.flaw.what

    def described(self, item: Entry | Flaw) -> Json:
        if isinstance(item, Flaw):
            return wording.describe_gap(item.stream, item.first, item.what)
        return {**wording.describe(item.record, *self.content(item), self.zone), "seal": item.seal.decode()}

    def span(self, typed: str) -> Span:
        return parse_time(typed, self.runtime.clock(), self.zone)

    async def entry(self, typed: str) -> Entry:
        stream, seq = place_of(typed)
        last = await self.runtime.log.last_seq(stream)
        if not 0 < seq <= last:
            has = f"ends at {last}" if last else "has no events"
            name = text.visible(event_id(stream[:100], seq))
            raise NotFound(
                f"There is no event {name}: that stream {has}. The timeline has the ids (`clawmini audit log`)."
            )
        return await self.runtime.log.entry(stream, seq)

    async def request(self, request_id: str, stream: str) -> Request:
        try:
            return await requests.find_request(self.runtime, request_id, chat_of(stream))
        except Damaged:  # That is just when one wants to look.
            await self.runtime.views.catch_up()
            for request in await self.runtime.views.requests([request_id]):
                return request
            raise

    async def position_of(self, entry: Entry) -> int:
        position = await self.runtime.history.position_of(entry.record.stream, entry.record.seq)
        if position is None:
            raise Lost(Flaw(entry.record.stream, entry.record.seq, entry.record.seq, "missing from the feed"))
        return position

    async def end(self) -> int:
        log = self.runtime.log
        return await (log.last_seq(self._stream) if self._stream else log.feed_head())

    async def _bound(self, typed: str, *, is_start: bool) -> int:
        history = self.runtime.history
        if is_event_id(typed):
            position = await self.position_of(await self.entry(typed)) - is_start
        else:
            span = self.span(typed)
            position = await history.position_at(span.first - 1 if is_start else span.last)
        return (await history.heads_at(position)).get(self._stream, 0) if self._stream else position

    async def between(self, since: str | None, until: str | None) -> tuple[int, int]:
        """The number before the first event and that of the last. Each bound is a time or an event, and is included."""
        after = 0 if since is None else await self._bound(since, is_start=True)
        last = await (self.end() if until is None else self._bound(until, is_start=False))
        if since and until and after > last:
            raise Refused(f"The start, {since!r}, is later than the end, {until!r}. Swap them.")
        return after, last

    async def read(self, after: int, until: int) -> AsyncGenerator[tuple[int, Entry | Flaw], None]:
        if self._stream is None:
            async for position, item in self.runtime.history.read(after, until):
                yield position, item
            return
        while after < until and (page := await self.runtime.log.page(self._stream, after + 1, until)):
            for item in page:
                first, last = (item.first, item.last) if isinstance(item, Flaw) else (item.record.seq,) * 2
                if first > after + 1:
                    yield first - 1, self.runtime.log.missing(self._stream, after + 1, first - 1)
                yield (after := last), item
        if after < until:
            yield until, self.runtime.log.missing(self._stream, after + 1, until)
