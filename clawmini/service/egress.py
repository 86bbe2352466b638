"""A turn's network."""

import contextlib
from collections.abc import AsyncIterator

from clawmini.sandbox.confinement import Network
from clawmini.sandbox.runner import Run
from clawmini.service.agent_calls import Caller
from clawmini.service.runtime import Runtime


@contextlib.asynccontextmanager
async def for_turn(runtime: Runtime, caller: Caller, run: Run) -> AsyncIterator[Network]:
    yield Network()
