"""What every claimed run has around it: a folder, heartbeats, and a watch on its claim."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar

import structlog

from clawmini.agents.providers import provision
from clawmini.config.agents import Agent
from clawmini.config.schema import resolved
from clawmini.config.workspace import runtime_directory
from clawmini.core import limits
from clawmini.core.content import Output
from clawmini.core.errors import Damaged, Unavailable
from clawmini.core.state import Chat
from clawmini.core.streams import chat_stream
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.runner import Run, settle
from clawmini.sandbox.secrets import Secrets
from clawmini.service.runtime import Runtime
from clawmini.store.blobs import writing_to_disk
from clawmini.store.connection import RETRY_SECONDS
from clawmini.store.heartbeats import Heartbeat

Outcome = TypeVar("Outcome")

SHUT_DOWN = "the server was shut down"
_FIRST_BEAT_SECONDS = 0.2  # A turn that is over sooner needs no typing indicator.

logger = structlog.get_logger()


async def persistently(attempt: Callable[[], Awaitable[Outcome]]) -> Outcome:
    """Keep trying through an outage. An append may have landed though its answer was lost, so it must bear a repeat."""
    while True:
        try:
            return await attempt()
        except (Unavailable, OSError):
            await asyncio.sleep(RETRY_SECONDS)


@contextlib.contextmanager
def new_run(
    runtime: Runtime, seconds: float, secrets: Secrets, stop: asyncio.Future[None] | None = None
) -> Iterator[Run]:
    name = os.urandom(6).hex()
    run = Run(
        name, runtime.scratch / name, secrets, asyncio.get_running_loop().time() + seconds, stop or asyncio.Future()
    )
    with writing_to_disk():
        runtime_directory()  # Something that tidies /tmp may have removed it.
        run.folder.mkdir(parents=True)
    runtime.runs[name] = run
    try:
        yield run
    finally:
        del runtime.runs[name]
        # Not on the way to the run's last append, but while Redis syncs that.
        asyncio.get_running_loop().call_soon(lambda: shutil.rmtree(run.folder, ignore_errors=True))


@contextlib.asynccontextmanager
async def claimed(
    runtime: Runtime, heartbeat: Heartbeat, must_stop: Callable[[Chat], bool]
) -> AsyncIterator[asyncio.Future[None]]:
    """Beat for as long as the block lasts. The future that it gives is done once the work must stop."""
    stop: asyncio.Future[None] = asyncio.Future()

    async def beat() -> None:
        await asyncio.sleep(_FIRST_BEAT_SECONDS)
        while True:
            await persistently(lambda: runtime.heartbeats.beat(heartbeat))
            await asyncio.sleep(limits.HEARTBEAT_SECONDS)

    async def watch() -> None:
        with contextlib.suppress(Damaged):
            await runtime.journal.until(chat_stream(heartbeat.chat), must_stop)
        settle(stop)

    tasks = [asyncio.create_task(beat()), asyncio.create_task(watch())]
    try:
        yield stop
    finally:
        for task in tasks:
            task.cancel()


def secrets_of(runtime: Runtime, agent: Agent) -> Secrets:
    secrets = runtime.secrets
    if integrations := runtime.settings.last().integrations:
        from clawmini.guard.server_settings import secrets_in

        logins = (value for login in runtime.settings.last().logins.values() for value in login.values())
        secrets = Secrets([*secrets.values, *logins, *secrets_in(integrations.values(), runtime.host_variables)])
    if credentials := provision(agent, runtime.host_variables).credentials:
        secrets = Secrets([*secrets.values, *(credential.value for credential in credentials)])
    own = (agent.file.env, agent.file.subagent_env, *(fallback.env for fallback in agent.file.fallbacks))
    for env in (*own, agent.environment.file.env):
        secrets = secrets.including(resolved(env, runtime.host_variables))
    return secrets


async def prepare(runtime: Runtime, agent: Agent) -> None:
    """Make the agent's directory and prove its sandbox, or raise."""
    with writing_to_disk():
        if agent.directory not in runtime.known_directories:
            runtime.workspace.remember_agent_directory(agent.directory)
            runtime.known_directories.add(agent.directory)
        if not agent.directory.is_dir():
            agent.directory.mkdir(parents=True, exist_ok=True)
    if agent.environment.kind == "bubblewrap" and not runtime.confinement.is_checked:
        await asyncio.to_thread(runtime.confinement.check, logger.info)


async def stored(runtime: Runtime, capture: Capture) -> Output:
    text = capture.text(limits.OUTPUT_IN_LOG_BYTES)
    blob = None
    if capture.size > limits.OUTPUT_IN_LOG_BYTES or "\ufffd" in text:
        with contextlib.suppress(Unavailable, OSError):  # On a full disk, the beginning is better than nothing.
            blob = await asyncio.to_thread(runtime.blobs.put_file, capture.file())
    return Output(text, capture.size, blob)
