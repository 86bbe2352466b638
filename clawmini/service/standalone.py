"""A runtime for a command that works on the log by itself, whether or not a server runs. It takes on no role."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable

from clawmini.config.workspace import Workspace
from clawmini.core.errors import Unavailable
from clawmini.service.runtime import Runtime
from clawmini.store.connection import URL_VARIABLE, Connection
from clawmini.store.identity import load_identity
from clawmini.store.presence import Presence
from clawmini.store.private_redis import choose_redis, note_outside_redis


@contextlib.asynccontextmanager
async def standalone(workspace: Workspace, say: Callable[[str], None]) -> AsyncIterator[Runtime]:
    """It counts among the workspace's processes, so that a server which stops meanwhile leaves Redis running."""
    identity, presence = load_identity(workspace), Presence(workspace)
    private = choose_redis(workspace)
    redis = Connection.to(private.url if private else os.environ[URL_VARIABLE], identity.id)
    try:
        with presence.join([]) as process, contextlib.ExitStack() as stack:
            stack.callback(presence.forget, process)
            if private:
                private.ensure(say)
            else:
                await _reach(redis)
                note_outside_redis(workspace)
            runtime = Runtime(workspace, identity, redis, process.id)
            try:
                yield runtime
            finally:
                await runtime.journal.flush()
    finally:
        await redis.close()
        if private and not presence.alive():
            private.stop()


async def _reach(redis: Connection) -> None:
    try:
        await redis.durability_warnings()
    except Unavailable as outage:
        raise Unavailable(f"Redis cannot be used ({outage.__cause__}). Check {URL_VARIABLE}.") from None
