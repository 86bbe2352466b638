"""The projector role: it keeps the views up with the feed."""

import asyncio
import contextlib

from clawmini.core.errors import Unavailable
from clawmini.service.runtime import Runtime

_BATCH_SECONDS = 0.5  # Listings catch up for themselves, so nobody waits on this, and batches cost turns less.
_IDLE_SECONDS = 30


async def project(runtime: Runtime) -> None:
    while True:
        with contextlib.suppress(Unavailable):
            position, more = await runtime.views.advance()
            if more:
                continue
            await runtime.log.links(position, count=1, wait=_IDLE_SECONDS)
        await asyncio.sleep(_BATCH_SECONDS)
