"""The scheduler's care for the log: it moves old events to the archive, and finishes an erasure that was cut short."""

import asyncio

import structlog

from clawmini.core.errors import Refused
from clawmini.service.runtime import Runtime
from clawmini.store import waypoints

_LOOK_SECONDS = 30

logger = structlog.get_logger()


class Archivist:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._tended = 0
        self._trouble = ""

    async def run(self) -> None:
        while True:
            try:
                await self.look()
                self._trouble = ""
            except Refused as refusal:
                if self._trouble != str(refusal):
                    logger.warning("archiving_stopped", cause=str(refusal))
                self._trouble = str(refusal)
            await asyncio.sleep(_LOOK_SECONDS)

    async def look(self) -> None:
        """With little that is new, this is one read."""
        runtime = self._runtime
        if runtime.log.archive.erasing.exists():
            from clawmini.store import erasure

            if remains := await erasure.resume(runtime.journal):
                logger.info("erasure_finished", unreached=remains.unreached, kept=remains.kept)
        head = await runtime.log.feed_head()
        if abs(head - self._tended) >= waypoints.EVERY:
            from clawmini.store.mover import Mover

            await runtime.history.lay_waypoints(head)
            if moved := await Mover(runtime.journal).archive():
                logger.info("archived", events=moved)
            self._tended = head
