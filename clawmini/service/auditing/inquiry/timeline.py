"""The events that match a filter, oldest first."""

import contextlib
import functools
import re
from collections import deque
from collections.abc import AsyncGenerator

import msgspec

from clawmini.config.validation import suggestion
from clawmini.core import limits
from clawmini.core.errors import Refused, Unavailable
from clawmini.core.events import KINDS, Actor
from clawmini.core.streams import stream_named
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.auditing.inquiry.wording import Json, texts_in
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Entry, Flaw
from clawmini.store.log import PAGE

_WAIT_SECONDS = 30
_PROGRESS_AFTER = 5000


class Query(msgspec.Struct, frozen=True):
    """An event must pass each filter that is given, and any one of its `kinds` and `actors`. A `last` of 0 is all.

    With `progress`, a line of `done` and `total` comes whenever many events in a row have given nothing to print.
    """

    chat: str | None = None
    kinds: tuple[str, ...] = ()
    actors: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    grep: str = ""
    last: int = 0
    follow: bool = False
    progress: bool = False


class Page(msgspec.Struct):
    """`events` are newest first. `older` is the `before` for the next page, or 0 if all has been `searched`."""

    events: list[Json]
    older: int
    searched: int


def families() -> list[str]:
    return sorted({re.sub(r"(?<=.)[A-Z].*", "", kind.__name__).lower() for kind in KINDS})


def _kinds_named(typed: str) -> list[type]:
    """A name, or how some begin: `request` is RequestOpened, RequestApproved and the rest."""
    kinds = {kind.__name__: kind for kind in KINDS}
    start = re.sub(r"[-_ ]", "", typed).lower()
    for spelling in filter(None, (start, start.removesuffix("s"))):
        if found := [kind for name, kind in kinds.items() if name.lower().startswith(spelling)]:
            return found
    meant = suggestion(start[:80], [*kinds, *families()])
    fix = f"Did you mean {meant!r}?" if meant else f"Give a kind's name, or its first word: {', '.join(families())}."
    raise Refused(f"There is no kind of event {typed[:80]!r}. {fix}")


def _names_of(actor: Actor) -> set[str]:
    own = (actor.id, f"{actor.kind}:{actor.id}", f"{actor.door}:{actor.id}") if actor.id else ()
    return {name.lower() for name in (actor.kind, actor.door, f"{actor.kind}:{actor.door}", *own)}


class _Timeline:
    def __init__(self, reading: Reading, query: Query) -> None:
        self._reading = reading
        self._query = query
        self._done = self._total = self._quiet = 0
        self._kinds = tuple(kind for typed in query.kinds for kind in _kinds_named(typed))
        self._actors = {actor.lower() for actor in query.actors}
        self._wanted = query.grep.casefold()
        self._last: Entry | Flaw | None = None

    def _shown(self, item: Entry | Flaw) -> Json | None:
        """Damage passes every filter, since nobody can say what stood there. A damaged archive file shows once."""
        before, self._last = self._last, item
        if isinstance(item, Flaw):
            is_same_file = isinstance(before, Flaw) and before.what == item.what and not stream_named(item.stream)
            return None if is_same_file else self._reading.described(item)
        if self._kinds and not isinstance(item.record.event, self._kinds):
            return None
        if self._actors and not self._actors & _names_of(item.record.actor):
            return None
        shown = self._reading.described(item)
        searched = texts_in([shown["summary"], shown["event"], shown["content"]])
        return shown if not self._wanted or any(self._wanted in said.casefold() for said in searched) else None

    def _progress(self, *, printed: bool) -> Json | None:
        self._done, self._quiet = self._done + 1, 0 if printed else self._quiet + 1
        is_due = self._query.progress and self._quiet and self._quiet % _PROGRESS_AFTER == 0
        return {"done": self._done, "total": self._total} if is_due else None

    async def page(self, after: int, until: int) -> Page:
        count, end, stretch = self._query.last, until, self._query.last
        found: list[tuple[int, Json]] = []
        floor = max(after, until - limits.TIMELINE_PAGE_SEARCH)
        while len(found) < count and end > floor:
            start = max(floor, end - stretch)
            read = [(at, shown) async for at, item in self._reading.read(start, end) if (shown := self._shown(item))]
            found, end, stretch = found + read[::-1], start, 2 * stretch
        end = found[count - 1][0] - 1 if len(found) > count else end
        return Page([shown for _, shown in found[:count]], end + 1 if end > after else 0, until - end)

    async def events(self, after: int, until: int) -> AsyncGenerator[Json, None]:
        count, end, stretch, self._total = self._query.last, until, PAGE, until - after
        # Look back for the last ones in ever longer stretches, so that the cost follows the answer and not the history.
        while count and end > after:
            start = max(after, end - stretch)
            found: deque[int] = deque(maxlen=count)
            async for number, item in self._reading.read(start, end):
                if self._shown(item):
                    found.append(number)
                if progress := self._progress(printed=False):
                    yield progress
            after = found[0] - 1 if len(found) == count else after
            count, end, stretch = count - len(found), start, 2 * stretch
        self._last, self._done, self._total = None, 0, until - after
        async for _, item in self._reading.read(after, until):
            shown = self._shown(item)
            if line := self._progress(printed=bool(shown)) or shown:
                yield line
        after, log = max(after, until), self._reading.runtime.log
        if self._query.progress:
            yield {"done": self._total, "total": self._total}
        while self._query.follow:
            head = await runs.persistently(log.feed_head)
            with contextlib.suppress(Unavailable):
                async for number, item in self._reading.read(after, await self._reading.end()):
                    after = number
                    if shown := self._shown(item):
                        yield shown
            await runs.persistently(functools.partial(log.links, head, 1, _WAIT_SECONDS))


async def events(runtime: Runtime, query: Query) -> AsyncGenerator[Json, None]:
    """A query that makes no sense is refused here, before the first event."""
    if query.follow and query.until:
        raise Refused("Following has no end, so it does not go with `until`. Use one of them.")
    reading = await Reading.of(runtime, query.chat)
    timeline = _Timeline(reading, query)
    return timeline.events(*await reading.between(query.since, query.until))


async def page(runtime: Runtime, query: Query, before: int = 0) -> Page:
    """The `last` that match, among a bounded number of events, so that a rare filter costs no more on a long log."""
    reading = await Reading.of(runtime, query.chat)
    timeline = _Timeline(reading, query)
    after, until = await reading.between(query.since, query.until)
    return await timeline.page(after, min(until, before - 1) if before else until)
