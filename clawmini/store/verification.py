"""Checking the whole log: seals, order, content, blobs, checkpoints and the feed."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from clawmini.core.streams import PATTERNS, SYSTEM, stream_named
from clawmini.store.entries import Entry, Flaw
from clawmini.store.journal import Journal
from clawmini.store.log import PAGE
from clawmini.store.states import note


@dataclass
class Findings:
    events: int = 0
    streams: int = 0
    accepted_losses: int = 0
    flaws: list[Flaw] = field(default_factory=list)


class Verification:
    def __init__(self, journal: Journal, progress: Callable[[int], None]) -> None:
        self._journal = journal
        self._log = journal.log
        self._progress = progress
        self._is_sound = functools.lru_cache(maxsize=1024)(journal.log.blobs.is_sound)
        self._findings = Findings()
        self._heads: dict[str, int] = {}
        self._accepted: dict[str, tuple[tuple[int, int], ...]] = {}

    async def run(self) -> Findings:
        names = set(await asyncio.to_thread(self._journal.checkpoints.all))
        for pattern in PATTERNS:
            names |= await self._log.redis.names(pattern)
        for stream in filter(None, map(stream_named, sorted(names))):
            loaded, flaws = await self._journal.states.examine(stream, self._inspect)
            self._heads[stream.name], self._accepted[stream.name] = loaded.head.seq, loaded.accepted
            self._findings.streams += 1
            self._findings.accepted_losses += len(loaded.accepted)
            self._findings.flaws += flaws
        named = self._findings.flaws.copy()
        for flaw in await self._feed_flaws():
            explained = [(known.first, known.last) for known in named if known.stream == flaw.stream]
            if not flaw.is_within([*explained, *self._accepted.get(flaw.stream, ())]):
                self._findings.flaws.append(flaw)
        return self._findings

    async def _inspect(self, entry: Entry) -> Flaw | None:
        self._findings.events += 1
        if self._findings.events % PAGE == 0:
            self._progress(self._findings.events)
        stream, seq = entry.record.stream, entry.record.seq
        spilled = entry.envelope.content if entry.content is None else None
        if spilled and not await asyncio.to_thread(self._is_sound, spilled):
            return Flaw(stream, seq, seq, "its content is missing or was changed")
        for digest in entry.envelope.blobs:
            if not await asyncio.to_thread(self._is_sound, digest):
                return Flaw(stream, seq, seq, f"its stored file {digest} is missing or was changed")
        return None

    async def _feed_flaws(self) -> list[Flaw]:
        """The feed must link each event once, in its stream's order, and nothing else."""
        flaws: list[Flaw] = []
        linked: dict[str, int] = {}
        position, end = 0, await self._log.feed_head()
        while position < end and (links := await self._log.links(position)):
            for position, stream, seq in links:
                last = linked.get(stream, 0)
                if stream_named(stream) is None:
                    note(flaws, Flaw(SYSTEM.name, 0, 0, f"entry {position} of the feed names no event"))
                elif seq <= last:
                    note(flaws, Flaw(stream, seq, seq, "the feed links it twice, or out of order"))
                elif seq > self._heads.get(stream, 0) and not await self._log.page(stream, seq, seq):
                    note(flaws, Flaw(stream, seq, seq, "the feed links it, but it is missing"))
                else:
                    if seq > last + 1:
                        note(flaws, Flaw(stream, last + 1, seq - 1, "missing from the feed"))
                    linked[stream] = seq
        for stream, head in self._heads.items():
            if linked.get(stream, 0) < head:
                flaws.append(Flaw(stream, linked.get(stream, 0) + 1, head, "missing from the feed"))
        return flaws
