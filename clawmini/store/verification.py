"""Checking the whole log: seals, order, content, blobs, erasures, the archive, checkpoints and the feed."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from clawmini.core.events import ContentErased, LossAccepted
from clawmini.core.streams import PATTERNS, SYSTEM, stream_named
from clawmini.store.archive import Archive, Ranges
from clawmini.store.archive_file import name_for
from clawmini.store.blobs import Blobs
from clawmini.store.checkpoints import Head
from clawmini.store.entries import WAS_MOVED, Chain, Entry, Flaw, open_flat
from clawmini.store.journal import Journal
from clawmini.store.log import PAGE, Link, seq_of
from clawmini.store.states import note

_SOUND_BLOBS_REMEMBERED = 1024
_LINKS_AT_ONCE = 1000


@dataclass
class Findings:
    events: int = 0
    streams: int = 0
    accepted_losses: int = 0
    erasures: int = 0
    flaws: list[Flaw] = field(default_factory=list)


@dataclass
class _Proof:
    """What is known of one stream so far. `linked` is the last of its events that the feed has named."""

    chain: Chain
    witnesses: dict[int, set[bytes]]
    erased: Ranges
    head: int = 0
    linked: int = 0
    accepted: Ranges = field(default_factory=list)
    flaws: list[Flaw] = field(default_factory=list)


class Inspection:
    """The checks that need no Redis. Without `blobs`, the stored files are only named, to `on_blob`."""

    def __init__(
        self,
        archive: Archive,
        blobs: Blobs | None,
        witnesses: Callable[[str], list[Head]],
        progress: Callable[[int], None],
        on_blob: Callable[[str], None] | None = None,
    ) -> None:
        archive.forget()
        self.proofs: dict[str, _Proof] = {}
        self.feed_flaws: list[Flaw] = []
        self._archive = archive
        self._blobs = blobs
        self._witnesses = witnesses
        self._progress = progress
        self._on_blob = on_blob
        self._erasures = archive.erasures()
        self._is_erasing = archive.erasing.exists()
        self._sound: set[str] = set()
        self._unchecked: list[tuple[Entry, str]] = []
        self._findings = Findings()

    def proof(self, stream: str) -> _Proof:
        if stream not in self.proofs:
            witnesses: dict[int, set[bytes]] = {}
            for head in self._witnesses(stream):
                witnesses.setdefault(head.seq, set()).add(head.seal)
            chain = Chain(stream, Head(), self._archive.why_missing)
            self.proofs[stream] = _Proof(chain, witnesses, self._erasures.get(stream, []))
        return self.proofs[stream]

    async def read_archive(self) -> None:
        sealer = self._archive.sealer
        for lines in self._archive.every_block():
            for line in lines:
                proof = self.proofs.get(line.stream) or self.proof(line.stream)
                self.take(proof, line.open(sealer))
                if line.position and line.seq == proof.linked + 1:
                    proof.linked = line.seq
                elif line.position:
                    self.link(line.stream, line.seq)
            await self.pause()

    def take(self, proof: _Proof, item: Entry | Flaw) -> None:
        for flaw in proof.chain.flaws_at(item):
            note(proof.flaws, flaw)
        if type(item) is not Entry:  # This runs for every event, and `isinstance` is slow to say no.
            return
        self._findings.events += 1
        record, envelope = item.record, item.envelope
        seq = proof.head = record.seq
        if seq in proof.witnesses and proof.witnesses[seq] != {item.seal}:
            self._fault(item, "it is not the event that was checkpointed")
        if type(record.event) is LossAccepted:
            proof.accepted += record.event.ranges
        elif type(record.event) is ContentErased:
            self._findings.erasures += 1
        if item.erased or (proof.erased and envelope.content):
            is_ordered = any(first <= seq <= last for first, last in proof.erased)
            if item.erased and not is_ordered:
                self._fault(item, "its content was removed, and no erasure is logged")
            elif is_ordered and not item.erased and not self._is_erasing:
                self._fault(item, f"its content was erased, and is back. Run `clawmini audit erase {record.id}`")
        if envelope.blobs or (item.content is None and envelope.content):
            self._unchecked += [(item, digest) for digest in item.needed_blobs() if digest not in self._sound]

    def _fault(self, entry: Entry, what: str) -> None:
        stream, seq = entry.record.stream, entry.record.seq
        note(self.proofs[stream].flaws, Flaw(stream, seq, seq, what))

    async def pause(self) -> None:
        """Between two pages: check the blobs that were met, and let other work run."""
        unchecked, self._unchecked = self._unchecked, []
        for entry, digest in unchecked:
            if self._on_blob:
                self._on_blob(digest)
            if digest in self._sound or not self._blobs or await asyncio.to_thread(self._blobs.is_sound, digest):
                self._sound.add(digest)
            else:
                what = "its content" if digest == entry.envelope.content else f"its stored file {digest}"
                self._fault(entry, f"{what} is missing or was changed")
        if len(self._sound) > _SOUND_BLOBS_REMEMBERED:
            self._sound.clear()
        self._progress(self._findings.events)
        await asyncio.sleep(0)

    def link(self, stream: str, seq: int) -> None:
        """The feed must link each event once, in its stream's order."""
        proof = self.proof(stream)
        if seq <= proof.linked:
            note(self.feed_flaws, Flaw(stream, seq, seq, "the feed links it twice, or out of order"))
            return
        if seq > proof.linked + 1:
            note(self.feed_flaws, Flaw(stream, proof.linked + 1, seq - 1, "missing from the feed"))
        proof.linked = seq

    def reach_end(self, stream: str, promised: int = 0) -> None:
        proof = self.proof(stream)
        reached = max([proof.head, *(flaw.last for flaw in proof.flaws)])
        promised = max(promised, self._archive.head(stream), *proof.witnesses)
        if reached < promised:
            what = self._archive.why_missing(stream, reached + 1) or "missing from the end of the stream"
            proof.flaws.append(Flaw(stream, reached + 1, promised, what))

    def conclude(self) -> Findings:
        found = self._findings
        for stream, proof in sorted(self.proofs.items()):
            found.streams += bool(proof.head or proof.flaws)
            found.accepted_losses += len(proof.accepted)
            found.flaws += [flaw for flaw in proof.flaws if not flaw.is_within(proof.accepted)]
            if proof.linked < proof.head:
                self.feed_flaws.append(Flaw(stream, proof.linked + 1, proof.head, "missing from the feed"))
        for flaw in self.feed_flaws:
            proof = self.proof(flaw.stream)
            if not flaw.is_within([*((known.first, known.last) for known in proof.flaws), *proof.accepted]):
                found.flaws.append(flaw)
        return found


class Verification:
    def __init__(self, journal: Journal, progress: Callable[[int], None]) -> None:
        self._journal = journal
        self._log = journal.log
        self._progress = progress

    async def run(self) -> Findings:
        log = self._log
        async with log.archive.held():
            checkpoints = await asyncio.to_thread(self._journal.checkpoints.all)
            remembered = self._journal.states.remembered_heads()

            def witnesses(name: str) -> list[Head]:
                return [checkpoints.get(name, Head()), remembered.get(name, Head())]

            inspection = Inspection(log.archive, log.blobs, witnesses, self._progress)
            await inspection.read_archive()
            names = {*checkpoints, *remembered, *inspection.proofs, *log.archive.heads()}
            for pattern in PATTERNS:
                names |= await log.redis.names(pattern)
            for name in filter(stream_named, sorted(names)):
                await self._read_stream(inspection, name)
            await self._read_feed(inspection)
            return await self._naming_a_lost_file(inspection.conclude())

    async def _read_stream(self, inspection: Inspection, name: str) -> None:
        log, proof = self._log, inspection.proof(name)
        promised, archived, start = await log.last_seq(name), log.archive.head(name), "-"
        while raw := await log.redis.call("XRANGE", log.redis.key(name), start, "+", "COUNT", PAGE, as_sent=True):
            for entry in raw:
                item = open_flat(log.sealer, name, entry)
                if type(item) is not Entry or item.record.seq > archived:  # The rest are copies that await their trim.
                    inspection.take(proof, item)
            await inspection.pause()
            if len(raw) < PAGE:
                break
            start = f"({raw[-1][0].decode()}"
        inspection.reach_end(name, promised)

    async def _read_feed(self, inspection: Inspection) -> None:
        """Nearly every link is, to the byte, the next one that its stream is due. Only the others are taken apart."""
        log, seal = self._log, self._log.sealer.seal_link
        named = {stream.encode(): (stream, proof) for stream, proof in inspection.proofs.items()}
        position, end = log.archive.end(), await log.feed_head()
        while position < end and (entries := await log.flat_links(position, _LINKS_AT_ONCE)):
            for entry_id, flat in entries:
                if (known := named.get(name := flat[1])) and entry_id[-2:] == b"-0":
                    stream, proof = known
                    seq = proof.linked + 1
                    due = [b"stream", name, b"seq", b"%d" % seq, b"seal", seal(entry_id, stream, seq)]
                    if flat == due and seq <= proof.head:
                        proof.linked = seq
                        continue
                await self._take_link(inspection, *log.checked([(entry_id, flat)])[0])
            position = seq_of(entries[-1][0].decode())

    async def _take_link(self, inspection: Inspection, link: Link, is_in_place: bool) -> None:
        position, stream, seq = link
        if not is_in_place and stream in inspection.proofs:
            note(inspection.feed_flaws, Flaw(stream, seq, seq, WAS_MOVED))
        if stream not in inspection.proofs and stream_named(stream) is None:
            note(inspection.feed_flaws, Flaw(SYSTEM.name, 0, 0, f"entry {position} of the feed names no event"))
        elif seq > inspection.proof(stream).head and not await self._log.page(stream, seq, seq):
            note(inspection.feed_flaws, Flaw(stream, seq, seq, "the feed links it, but it is missing"))
        else:
            inspection.link(stream, seq)

    async def _naming_a_lost_file(self, found: Findings) -> Findings:
        """No later file tells of the newest one. It shows as a gap between the archive and Redis's feed."""
        archive, redis = self._log.archive, self._log.redis
        if not found.flaws:
            return found
        oldest = await redis.call("XRANGE", redis.key("feed"), "-", "+", "COUNT", 1)
        gone = seq_of(oldest[0][0].decode()) - 1 if oldest else await self._log.last_seq("feed")
        if gone > archive.end():
            what = f"the archive file {name_for(archive.end() + 1, gone)} is missing"
            found.flaws = [
                flaw._replace(what=what)
                if flaw.what in ("missing", "missing from the end of the stream")
                and flaw.first == archive.head(flaw.stream) + 1
                else flaw
                for flaw in found.flaws
            ]
        return found
