"""The product without one of its safeguards, to show that the checker notices. Each patches the process it runs in."""

import uuid

from clawmini.core import adapters, requests
from clawmini.core.decision import Decision
from clawmini.store.journal import Journal
from clawmini.store.log import Log


def _without_claim():
    """Whoever is handed an approved action runs it."""
    requests.claim = lambda chat, request_id, worker: None
    requests.owned = lambda chat, request_id, worker: chat.requests.get(request_id)


def _without_version_check():
    """A decision reads the newest state, and its events are appended whatever has come between."""
    transact, append = Journal.transact, Journal._append

    async def on_newest_state(journal, stream, *arguments, **options):
        await journal.state(stream)
        return await transact(journal, stream, *arguments, **options)

    async def regardless(journal, transaction, *arguments):
        while not await append(journal, transaction, *arguments):
            transaction.parts = [await _moved_to_the_end(journal, decision) for _, decision in transaction.parts]
        return True

    Journal.transact, Journal._append = on_newest_state, regardless


async def _moved_to_the_end(journal, decision):
    loaded = await journal.states.load(decision.stream)
    moved = Decision(decision.stream, loaded.state, loaded.head.seq, decision.actor, decision.now)
    for record, content in decision.emitted:
        moved.emit(record.event, content, actor=record.actor)
    return loaded, moved


def _without_deduplication():
    """No idempotency key is remembered, and no platform's message."""

    Log._idempotency = lambda log, stream, key: log.redis.key(f"once:{uuid.uuid4()}")
    adapters.Adapter.has_heard = lambda adapter, channel, message: False


REMOVALS = {
    "claim": _without_claim,
    "version-check": _without_version_check,
    "deduplication": _without_deduplication,
}
