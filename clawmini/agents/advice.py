"""What the user is told when a CLI fails: one message, with the cause and the fix."""

import re

from clawmini.agents.drivers import Driver, discovery
from clawmini.agents.drivers.base import Call
from clawmini.agents.drivers.reading import Fault
from clawmini.agents.providers import server_of
from clawmini.config.agents import Agent
from clawmini.config.schema import seconds
from clawmini.core import limits, network, text

SAID_CHARACTERS = 600
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def missing_program(driver: Driver, program: str | None) -> str:
    node = f"If it runs on Node, it needs Node {discovery.OLDEST_NODE} or later."
    if program:
        return (
            f"{text.quote(program)} is not a program, or lies where an agent can write. "
            f"Correct `program` in the agent's settings, or remove it to have {driver.name} looked for. {node}"
        )
    return (
        f"{driver.name} is not installed where clawmini can find it. Run `npm install -g {driver.package}`, "
        f"or give its path as `program` in the agent's settings. {node}"
    )


def _server(call: Call) -> str:
    if call.base_url:
        return str(server_of(call.base_url))
    return call.provider.hosts[0].removesuffix(":443") if call.provider and call.provider.hosts else ""


def _store_key(call: Call, agent: Agent) -> str:
    if not call.provider or not call.provider.key_variables:
        return ""
    name = call.key or call.provider.key_variables[0]
    return f"`clawmini secrets set {name} --host {_server(call)} --agent {agent.id}`"


def missing_key(driver: Driver, call: Call, agent: Agent) -> str:
    login = f"`clawmini agents login {agent.id}`"
    if store := _store_key(call, agent):
        return f"{driver.name} has no key and no login. Store a key with {store}, or use a subscription with {login}."
    return f"{driver.name} has no login. Run {login}."


def _refused(driver: Driver, call: Call, agent: Agent) -> str:
    if not call.key and not call.base_url:
        return f"The login of {driver.name} has expired or was refused. Run `clawmini agents login {agent.id}`."
    store = _store_key(call, agent)
    if not call.key:
        return f"{_server(call)} wants a key. Store one with {store}."
    stored = next((credential for credential in agent.credentials if credential.name == call.key), None)
    if stored and not network.allowing(stored.hosts, network.parse_destination(_server(call), 443)):
        return f"The stored {call.key} is not for {_server(call)}, so it was not sent there. Store one with {store}."
    return f"The key in {call.key} was refused. Store a good one with {store}."


def explain(fault: Fault, driver: Driver, call: Call, agent: Agent) -> str:
    match fault.kind:
        case "login":
            cause = _refused(driver, call, agent)
        case "rate_limit":
            cause = (
                f"{driver.name} has hit a rate limit or used up its quota. The conversation is kept. "
                "Wait and send /retry, or choose another model with /model."
            )
        case "unreachable":
            check = "that the server runs, and the agent's `baseUrl`" if call.base_url else "this machine's network"
            cause = (
                f"{driver.name} got no answer from {_server(call) or 'its provider'}. Check {check}, and send /retry."
            )
        case "silent":
            silence = text.duration(seconds(agent.file.silence_timeout or limits.AGENT_SILENCE_SECONDS))
            cause = (
                f"The turn timed out: {driver.name} printed nothing for {silence}. "
                "The agent's `silenceTimeout` sets this limit."
            )
        case "missing_program":
            cause = missing_program(driver, None)
        case "unknown_session":
            cause = f"{driver.name} could not open a conversation. Send /new to start another."
        case _:
            cause = f"The turn failed in {driver.name}."
    said = text.shorten(" ".join(_COLOURS.sub("", fault.said).split()), SAID_CHARACTERS + 100)
    return f"{cause}\n{said if fault.kind == 'other' else f'It said: {said}'}" if said else cause
