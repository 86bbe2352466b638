"""Trying a decision again after an outage, when its append may have landed and only the answer was lost."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.json import encode

from clawmini.core.decision import Decision, State, Stream
from clawmini.core.errors import Unavailable
from clawmini.core.events import Actor, Record
from clawmini.store.entries import Entry
from clawmini.store.journal import Journal, Transaction

Outcome = TypeVar("Outcome")

_DOUBTS_KEPT = 100


def deciding(
    journal: Journal, stream: Stream[State], actor: Actor, rule: Callable[[Decision[State]], Outcome]
) -> Callable[[], Awaitable[Outcome]]:
    """`journal.decide`, as a call that can be repeated until it returns. Its events are stored once."""

    async def plan(decision: Decision[State], _: Transaction) -> Outcome:
        return rule(decision)

    return transacting(journal, stream, actor, plan)


def transacting(
    journal: Journal,
    stream: Stream[State],
    actor: Actor,
    plan: Callable[[Decision[State], Transaction], Awaitable[Outcome]],
) -> Callable[[], Awaitable[Outcome]]:
    """The same for `journal.transact`, with a plan that adds to `stream` whenever it adds to any.

    Each try looks for the events of those before it, up to the version that its own append checks. So even an
    append that was still on its way cannot be repeated.
    """
    doubts: deque[tuple[Record, Outcome]] = deque(maxlen=_DOUBTS_KEPT)
    sent: list[tuple[Record, Outcome]] = []

    async def unless_stored(decision: Decision[State], transaction: Transaction) -> Outcome:
        sent.clear()
        for seq in {record.seq for record, _ in doubts if record.seq <= decision.seq}:
            found = await journal.log.page(stream.name, seq, seq)
            stored = [encode(item.record) for item in found if isinstance(item, Entry)]
            for record, outcome in doubts:
                if encode(record) in stored:
                    return outcome
        outcome = await plan(decision, transaction)
        sent.extend((record, outcome) for record, _ in decision.emitted[:1])
        return outcome

    async def attempt() -> Outcome:
        sent.clear()
        if doubts:  # While Redis is away, this keeps a try from adding another doubt.
            await journal.state(stream)
        try:
            return await journal.transact(stream, actor, unless_stored)
        except (Unavailable, OSError):
            doubts.extend(sent)
            raise

    return attempt
