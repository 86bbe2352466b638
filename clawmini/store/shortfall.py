"""Noticing that Redis has come back with less than it had, and saying what to do about it."""

import asyncio

from clawmini.core import text
from clawmini.store.checkpoints import Checkpoints
from clawmini.store.log import Log


async def shortfall(log: Log, checkpoints: Checkpoints) -> str | None:
    """A message, if the checkpoints tell of events beyond the end of any stream."""
    lost = streams = 0
    for stream, head in (await asyncio.to_thread(checkpoints.all)).items():
        behind = head.seq - await log.last_seq(stream)
        if behind > 0:
            lost, streams = lost + behind, streams + 1
    if not lost:
        return None
    archived = log.archive.end()
    how = "empty" if await log.feed_head() == archived else "behind the checkpoints"
    safe = f", though the archive still holds the first {text.count(archived, 'event')}" if archived else ""
    return (
        f"Redis has come back {how}: it lacks {text.count(lost, 'event')} of {text.count(streams, 'stream')}, "
        f"where nothing runs{safe}. Put Redis's data back and run `clawmini audit verify`; or run `clawmini restore` "
        "with a backup, in an empty directory; or go on without those events with `clawmini audit accept-loss`."
    )


async def emptied(log: Log) -> str | None:
    """A message, if Redis has lost even the feed, which a move leaves behind empty. The next append makes it again."""
    archived = log.archive.end()
    if not archived or await log.redis.call("EXISTS", log.redis.key("feed")):
        return None
    return (
        f"Redis has come back empty. The archive holds {text.count(archived, 'event')}, which is all that was "
        "checkpointed, so work goes on from there. If this is the wrong Redis, run `clawmini down` and start with "
        "the right one. Otherwise run `clawmini audit verify`, and check that Redis keeps its data."
    )
