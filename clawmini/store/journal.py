"""Load, decide, append: the one way in which anything comes to have happened."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

from clawmini.core.decision import Decision, State, Stream
from clawmini.core.errors import Damaged, Refused, Unavailable
from clawmini.core.events import Actor, LossAccepted, RequestApproved, RequestRejected
from clawmini.store.blobs import writing_to_disk
from clawmini.store.changes import Changes
from clawmini.store.checkpoints import Checkpoints, Head
from clawmini.store.connection import RETRY_SECONDS
from clawmini.store.entries import Entry, Flaw, seal_entry
from clawmini.store.log import PAGE, Log, Moved, Write, seq_of
from clawmini.store.states import Loaded, States

Outcome = TypeVar("Outcome")
Other = TypeVar("Other")

_CACHE_EVERY = 64
_CHECKPOINT_DELAY_SECONDS = 0.5
_CHECKPOINTED_AT_ONCE = (RequestApproved, RequestRejected)


class Transaction:
    """The streams that one decision looks at. Nothing is appended unless all of them are still as it saw them."""

    def __init__(self, states: States, actor: Actor, now: int, *, fresh: bool) -> None:
        self._states = states
        self._actor = actor
        self._now = now
        self._fresh = fresh
        self.parts: list[tuple[Loaded[Any], Decision[Any]]] = []

    async def open(self, stream: Stream[Other]) -> Decision[Other]:
        """A stream has one decision, however often it is opened: two would give their events the same numbers."""
        for _, opened in self.parts:
            if opened.stream.name == stream.name:
                return opened
        loaded = await self._states.load(stream, at_least=None if self._fresh else 0)
        decision = Decision(stream, loaded.state, loaded.head.seq, self._actor, self._now)
        self.parts.append((loaded, decision))
        return decision


class Journal:
    def __init__(self, log: Log, checkpoints: Checkpoints, clock: Callable[[], int]) -> None:
        self.log = log
        self.checkpoints = checkpoints
        self.states = States(log, checkpoints)
        self.changes = Changes(log)
        self._clock = clock
        self._turnstiles: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._unchecked: dict[str, Head] = {}
        self._has_unchecked = asyncio.Event()

    async def state(self, stream: Stream[State]) -> State:
        return (await self.states.load(stream)).state

    async def state_at(self, stream: Stream[State], seq: int | None) -> State:
        """A state that has come as far as `seq`."""
        await self._own_append(stream.name)
        return (await self.states.load(stream, at_least=seq)).state

    async def state_as_heard(self, stream: Stream[State]) -> State:
        """Mostly without a read. It may be a moment behind, so an append must check whatever follows from it."""
        return await self.state_at(stream, self.changes.newest(stream.name))

    async def _own_append(self, stream: str) -> None:
        """The feed can tell of this process's own append before it returns. Waiting for that spares a read."""
        if turnstile := self._turnstiles.get(stream):
            async with turnstile:
                pass

    async def decide(
        self,
        stream: Stream[State],
        actor: Actor,
        rule: Callable[[Decision[State]], Outcome],
        idempotency_key: str | None = None,
    ) -> Outcome:
        """Append what `rule` emits. It may be called again, on newer state, so it must have no other effect."""

        async def plan(decision: Decision[State], _: Transaction) -> Outcome:
            return rule(decision)

        return await self.transact(stream, actor, plan, idempotency_key)

    async def transact(
        self,
        stream: Stream[State],
        actor: Actor,
        plan: Callable[[Decision[State], Transaction], Awaitable[Outcome]],
        idempotency_key: str | None = None,
    ) -> Outcome:
        """Like `decide`, for a rule that opens other streams too.

        The first try uses remembered state, since the append checks it. A refusal, or a decision to do nothing,
        meets no such check, and so counts only on state that was just read.
        """
        async with self._turnstiles.setdefault(stream.name, asyncio.Lock()):
            fresh = False
            while True:
                transaction = Transaction(self.states, actor, self._clock(), fresh=fresh)
                try:
                    outcome = await plan(await transaction.open(stream), transaction)
                except Refused as refusal:
                    if fresh or isinstance(refusal, Unavailable | Damaged):
                        raise
                else:
                    if any(decision.emitted for _, decision in transaction.parts):
                        if await self._append(transaction, idempotency_key):
                            return outcome
                    elif fresh:
                        return outcome
                fresh = True

    def _sealed(self, loaded: Loaded[State], decision: Decision[State]) -> tuple[Write, Loaded[State]]:
        write = Write(decision.stream.name, f"{loaded.head.seq}-0", loaded.head.seal, [])
        head, accepted = loaded.head, loaded.accepted
        for record, content in decision.emitted:
            write.entries.append(seal_entry(self.log.sealer, record, content, head.seal))
            head = write.entries[-1][0].head
            if isinstance(record.event, LossAccepted):
                accepted += record.event.ranges
        after = Loaded(decision.state, head, accepted)
        if head.seq // _CACHE_EVERY > loaded.head.seq // _CACHE_EVERY or accepted != loaded.accepted:
            write.cached_state = self.states.for_cache(decision.stream, after)
        return write, after

    async def _append(self, transaction: Transaction, idempotency_key: str | None) -> bool:
        sealed = [self._sealed(*part) for part in transaction.parts]
        try:
            self.changes.note_own(await self.log.append([write for write, _ in sealed], idempotency_key))
        except Moved as moved:
            before, decision = next(part for part in transaction.parts if part[1].stream.name == moved.stream)
            if (await self.states.load(decision.stream)).head == before.head:  # It moved, and not forwards.
                await self.states.reload(decision.stream)
            return False
        for (_, decision), (write, after) in zip(transaction.parts, sealed, strict=True):
            if write.entries:
                self._appended(decision.stream, after)
            if any(isinstance(record.event, _CHECKPOINTED_AT_ONCE) for record, _ in decision.emitted):
                with contextlib.suppress(Unavailable):  # The answer stands, and its run waits for the disk.
                    await self.checkpoint_now(decision.stream.name, after.head)
        return True

    def _appended(self, stream: Stream[State], loaded: Loaded[State]) -> None:
        self.states.remember(stream, loaded)
        self.checkpoint_soon(stream.name, loaded.head)
        self.changes.announce(stream.name, loaded.head.seq)

    async def accept_loss(
        self, stream: Stream[State], actor: Actor, flaws: list[Flaw], recover: Callable[[Decision[State], int], None]
    ) -> None:
        """Go on past `flaws`, from the state that the sound events give. `recover` closes what may have been lost."""
        self.log.forget_recent()  # Or this process could still read an event that is lost.
        last_id = await self.log.last_id(stream.name)
        loaded, _ = await self.states.examine(stream)
        ranges = {(flaw.first, flaw.last) for flaw in flaws}
        seq = max(loaded.head.seq, seq_of(last_id), *(last for _, last in ranges))
        if seq > loaded.head.seq:  # The acceptance takes a number beyond all that any flaw names.
            ranges.add((loaded.head.seq + 1, seq))
        decision = Decision(stream, loaded.state, seq, actor, self._clock())
        recover(decision, decision.emit(LossAccepted(tuple(sorted(ranges)))))
        write, after = self._sealed(loaded, decision)
        write.expected_id = last_id
        try:
            await self.log.append([write])
        except Moved:
            raise Refused(f"{stream.name} changed meanwhile. Run `clawmini audit accept-loss` again.") from None
        self._appended(stream, after)
        await self.flush()

    def witness(self, stream: Stream[State]) -> None:
        """Checkpoint what this process has read, in case its writer died or never heard that it was stored."""
        if (loaded := self.states.remembered(stream)) and loaded.head.seq:
            self.checkpoint_soon(stream.name, loaded.head)

    def checkpoint_soon(self, stream: str, head: Head) -> None:
        self._unchecked[stream] = max(head, self._unchecked.get(stream, head))
        self._has_unchecked.set()

    async def checkpoint_now(self, stream: str, head: Head) -> None:
        """Checkpoint `head`, and prove that it and the checkpoint before lie on one chain.

        Somebody who can write Redis could take back one worker's claim so that a second worker makes another.
        The two claims then meet here, and the later one fails.
        """
        with writing_to_disk():
            before = await asyncio.to_thread(self.checkpoints.advance, stream, head)
        low, high = sorted((before, head))
        reached = low
        for entry in self.log.recent(stream, low.seq + 1, high.seq) or ():
            if entry.previous == reached.seal:
                reached = entry.head
        if reached.seq < high.seq:
            async for item in self.log.walk(stream, reached):
                if isinstance(item, Flaw) or reached.seq == high.seq:
                    break
                reached = item.head
        if reached != high:
            await self.states.report(Flaw(stream, high.seq, high.seq, "it does not follow from the checkpoint"))

    async def flush(self) -> None:
        """Write the checkpoints that are due."""
        heads = dict(self._unchecked)
        with writing_to_disk():
            await asyncio.to_thread(lambda: [self.checkpoints.advance(*due) for due in heads.items()])
        self._unchecked = {stream: head for stream, head in self._unchecked.items() if heads.get(stream) != head}

    async def keep_checkpoints(self) -> None:
        while True:
            await self._has_unchecked.wait()
            await asyncio.sleep(_CHECKPOINT_DELAY_SECONDS)
            self.log.forget_recent()
            with contextlib.suppress(Unavailable):
                await self.flush()
            if not self._unchecked:
                self._has_unchecked.clear()

    async def until(self, stream: Stream[State], condition: Callable[[State], object]) -> State:
        """Wait, through any outage, for the stream's state to meet `condition`."""
        hint = self.changes.newest(stream.name)
        while True:
            seen = self.changes.newest(stream.name)
            try:
                state = await self.state_at(stream, hint)
            except (Unavailable, OSError):
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if condition(state):
                return state
            hint = self.changes.newest(stream.name) if await self.changes.wait(stream.name, seen) else None

    async def follow(self, stream: str, after: int, *, ends_at_damage: bool = False) -> AsyncGenerator[Entry, None]:
        """The sound entries after `after`, for ever. It reads only as it is consumed, so it delays nobody."""
        while True:
            await self._own_append(stream)
            seen = self.changes.newest(stream)
            page: Sequence[Entry | Flaw] | None = self.log.recent(stream, after + 1, seen or 0)
            try:
                page = page or await self.log.page(stream, after + 1)
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            for item in page:
                after = max(after, item.last if isinstance(item, Flaw) else item.record.seq)
                if isinstance(item, Entry):
                    yield item
            if len(page) < PAGE and not await self.changes.wait(stream, seen) and ends_at_damage:
                with contextlib.suppress(Unavailable):
                    if finding := (await self.log.damage()).get(stream):
                        raise Damaged(stream, finding)
