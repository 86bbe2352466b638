"""An agent CLI's own subscription login, in the agent's sandbox and with its private home."""

import asyncio
import contextlib
import math
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from clawmini.agents.drivers import DRIVERS, Driver
from clawmini.agents.drivers.base import Call
from clawmini.config.agents import Agent
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused, Unavailable
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Launch
from clawmini.service.admin import onboarding
from clawmini.service.running import egress, runs
from clawmini.service.running.driving import MOVE_THE_HOME
from clawmini.service.runtime import Runtime
from clawmini.store.connection import URL_VARIABLE, Connection
from clawmini.store.identity import load_identity
from clawmini.store.private_redis import choose_redis

_NO_BROWSER = {"NO_BROWSER": "true", "BROWSER": "false"}


def driver_of(agent: Agent) -> Driver:
    if agent.file.driver is None:
        raise Refused(f"The agent {agent.id} has no `driver`, so there is no login for it. Add one with a template.")
    return DRIVERS[agent.file.driver]


def stored_login(workspace: Workspace, agent: Agent) -> list[bytes]:
    return driver_of(agent).stored_login(Confined(workspace.homes / agent.id))


@contextlib.asynccontextmanager
async def _beside_the_server(workspace: Workspace) -> AsyncIterator[Runtime]:
    """The proxy logs what it decides, so this process needs the log too."""
    identity, private = load_identity(workspace), choose_redis(workspace)
    redis = Connection.to(private.url if private else os.environ[URL_VARIABLE], identity.id)
    runtime = Runtime(workspace, identity, redis, f"login-{os.urandom(3).hex()}")
    checkpoints = asyncio.create_task(runtime.journal.keep_checkpoints())
    try:
        yield runtime
    finally:
        checkpoints.cancel()
        with contextlib.suppress(Unavailable):
            await runtime.journal.flush()
        await redis.close()
        shutil.rmtree(runtime.scratch, ignore_errors=True)


@contextlib.asynccontextmanager
async def prepared(workspace: Workspace, agent: Agent, words: Sequence[str] = ()) -> AsyncIterator[Launch]:
    """What to start on a pseudo-terminal. Its proxy serves for as long as the block lasts. The server must be up."""
    driver = driver_of(agent)
    installed = onboarding.program_of(workspace, agent, driver)
    async with _beside_the_server(workspace) as runtime:
        await runs.prepare(runtime, agent)
        confinement = runtime.confinement
        call = Call(Confined(confinement.home(agent)), str(agent.directory))
        driver.write_files(call)
        terminal = {"TERM": os.environ.get("TERM", "xterm"), "HOME": confinement.home_inside(agent)}
        variables = {**terminal, **_NO_BROWSER, **driver.variables(call)}
        with runs.new_run(runtime, math.inf, runtime.secrets) as run:
            async with egress.for_login(runtime, agent, run.folder, driver.login_hosts) as network:
                command = [*installed.argv, *(words or driver.login_args)]
                launch = confinement.launch(agent, command, variables, [], network=network, programs=installed.programs)
                # Without a sandbox, one such as CODEX_HOME would put the login into the user's own home.
                env = {name: value for name, value in launch.env.items() if name not in MOVE_THE_HOME}
                yield replace(launch, env=env)
