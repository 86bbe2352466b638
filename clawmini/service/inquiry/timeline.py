"""The events that match a filter, oldest first."""

import contextlib
import functools
import re
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from typing import Any, get_args

import msgspec

from clawmini.config.validation import suggestion
from clawmini.core.errors import Refused, Unavailable
from clawmini.core.events import Actor, AnyEvent
from clawmini.core.streams import stream_named
from clawmini.service import runs
from clawmini.service.inquiry.reading import Reading
from clawmini.service.inquiry.wording import Json
from clawmini.service.runtime import Runtime
from clawmini.store.entries import Entry, Flaw
from clawmini.store.log import PAGE

_WAIT_SECONDS = 30


class Query(msgspec.Struct, frozen=True):
    """An event must pass each filter that is given, and any one of its `kinds` and `actors`. A `last` of 0 is all."""

    chat: str | None = None
    kinds: tuple[str, ...] = ()
    actors: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    grep: str = ""
    last: int = 0
    follow: bool = False


def _kinds_named(typed: str) -> list[type]:
    """A name, or how some begin: `request` is RequestOpened, RequestApproved and the rest."""
    kinds = {kind.__name__: kind for kind in get_args(AnyEvent)}
    start = re.sub(r"[-_ ]", "", typed).lower()
    for spelling in filter(None, (start, start.removesuffix("s"))):
        if found := [kind for name, kind in kinds.items() if name.lower().startswith(spelling)]:
            return found
    families = sorted({re.sub(r"(?<=.)[A-Z].*", "", name).lower() for name in kinds})
    meant = suggestion(start[:80], [*kinds, *families])
    fix = f"Did you mean {meant!r}?" if meant else f"Give a kind's name, or its first word: {', '.join(families)}."
    raise Refused(f"There is no kind of event {typed[:80]!r}. {fix}")


def _names_of(actor: Actor) -> set[str]:
    own = (actor.id, f"{actor.kind}:{actor.id}", f"{actor.door}:{actor.id}") if actor.id else ()
    return {name.lower() for name in (actor.kind, actor.door, f"{actor.kind}:{actor.door}", *own)}


def _texts(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list | tuple):
            waiting += item.values() if isinstance(item, dict) else item


class _Timeline:
    def __init__(self, reading: Reading, query: Query) -> None:
        self._reading = reading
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
        searched = _texts([shown["summary"], shown["event"], shown["content"]])
        return shown if not self._wanted or any(self._wanted in said.casefold() for said in searched) else None

    async def start_of_last(self, count: int, after: int, until: int) -> int:
        """Look back in ever longer stretches, so that the cost follows the answer and not the history."""
        stretch = PAGE
        while until > after:
            start = max(after, until - stretch)
            found: deque[int] = deque(maxlen=count)
            async for number, item in self._reading.read(start, until):
                if self._shown(item):
                    found.append(number)
            if len(found) == count:
                return found[0] - 1
            count, until, stretch = count - len(found), start, 2 * stretch
        return after

    async def events(self, after: int, until: int, follow: bool) -> AsyncGenerator[Json, None]:
        self._last = None
        async for _, item in self._reading.read(after, until):
            if shown := self._shown(item):
                yield shown
        after, log = max(after, until), self._reading.runtime.log
        while follow:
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
    after, until = await reading.between(query.since, query.until)
    if query.last:
        after = await timeline.start_of_last(query.last, after, until)
    return timeline.events(after, until, query.follow)
