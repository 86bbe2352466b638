"""The terminal's side of `clawmini agents login`."""

import asyncio
import os
import signal
import threading

from clawmini.agents.providers import provision
from clawmini.config.agents import Agent
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace, runtime_directory
from clawmini.core.errors import Refused
from clawmini.service.admin import login
from clawmini.service.tools import delegation
from clawmini_cli.client import Client, route
from clawmini_cli.output import say, warn
from clawmini_cli.terminal import relay


async def _run(workspace: Workspace, agent: Agent, words: tuple[str, ...] = ()) -> int | None:
    given_up = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, given_up.set)
    async with login.prepared(workspace, agent, words) as launch:
        driver = login.driver_of(agent)
        if not words:
            say(f"This is the login of {driver.name}. Open the address that it shows in a browser, on any device.")
            say(f"{driver.login_hint} Ctrl-C gives up.\n".lstrip())
        return await asyncio.to_thread(relay.run, launch, agent.directory, given_up)


def log_in_connector(workspace: Workspace, key: str, agent_id: str | None, words: tuple[str, ...]) -> None:
    settings, client = SettingsSource(workspace).current(), Client(workspace)
    entry = delegation.entry_of(settings, key)
    client.get("/api/default-chat")  # This starts the server if need be.
    owner = settings.agent(agent_id or client.get(route("/api/chats/{}/state", settings.default_chat))["agent"])
    agent = delegation.connector_agent(workspace, owner, key, entry, runtime_directory() / "connector")
    if (code := asyncio.run(_run(workspace, agent, words))) != 0:
        ending = "was given up" if code is None else f"ended with code {code}"
        raise Refused(
            f"{entry.delegated_backend} {ending}. `clawmini audit log` shows any destination that was refused."
        )
    say(f"\nWhat it stored lies in {workspace.homes / agent.id}, which only the runs of {key} are given.")


def log_in(workspace: Workspace, agent_id: str) -> None:
    agent = SettingsSource(workspace).current().agent(agent_id)
    driver, before = login.driver_of(agent), login.stored_login(workspace, agent)
    Client(workspace).get("/api/default-chat")  # This starts the server if need be.
    code = asyncio.run(_run(workspace, agent))
    after = login.stored_login(workspace, agent)
    if not after or (code != 0 and after == before):
        ending = "was given up" if code is None else f"ended with code {code}" if code else "stored nothing"
        raise Refused(
            f"The login {ending}. Try again with `clawmini agents login {agent.id}`. "
            "`clawmini audit log` shows any destination that was refused."
        )
    say(f"\nThe agent {agent.id} is logged in. The login lies in its home, {workspace.homes / agent.id}.")
    say("Unlike a key, the agent can read it, and could send it to any domain that you allow.")
    stored = {credential.name for credential in agent.credentials}
    for name in {key.name for key in provision(agent, os.environ).credentials} & set(driver.key_variables):
        fix = (
            f"Remove it with `clawmini secrets remove {name} --agent {agent.id}`."
            if name in stored
            else f'Set "{name}": false in the agent\'s `env`.'
        )
        warn(f"Warning: the key {name} is used before this login. {fix}")
