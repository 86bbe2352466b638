"""What an agent's drivers need of the network."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from clawmini.agents import plans
from clawmini.agents.plans import MODEL, Plan
from clawmini.config.agents import Agent
from clawmini.config.credentials import Credential
from clawmini.config.schema import resolved
from clawmini.core import network
from clawmini.core.errors import Refused, SettingsError

_PORTS = {"http": 80, "https": 443}


class Provision(NamedTuple):
    """`domains` are patterns. `credentials` are all of the agent's: those that are stored, and its drivers' keys."""

    domains: tuple[str, ...]
    credentials: tuple[Credential, ...]


def server_of(base_url: str) -> network.Destination:
    with contextlib.suppress(ValueError, Refused):
        url = urlsplit(base_url)
        if url.scheme in _PORTS and base_url.isprintable() and not set(base_url) & set(" ?#@"):
            return network.parse_destination(url.netloc, _PORTS[url.scheme])
    # It is not repeated here, since it may hold a password.
    raise SettingsError(
        'The agent\'s baseUrl is not the address of a server. Write it like "http://localhost:11434/v1", '
        "with no password or query."
    )


def own_key(agent: Agent, plan: Plan, variable: str) -> str:
    """The name of the credential for a key. A fallback that gives the variable another value has one of its own."""
    is_own = plan.env.get(variable, True) != agent.file.env.get(variable, True)
    return f"{variable}_FALLBACK_{plan.number}" if is_own else variable


def provision(agent: Agent, host_variables: Mapping[str, str]) -> Provision:
    if not agent.file.driver and not any(fallback.driver for fallback in agent.file.fallbacks):
        return Provision((), agent.credentials)
    from clawmini.agents.drivers import DRIVERS

    stored = {credential.name for credential in agent.credentials}
    domains: list[str] = []
    keys: dict[str, Credential] = {}

    def bind(name: str, value: str, hosts: tuple[str, ...]) -> None:
        known = keys.get(name) or Credential(name, agent.id, (), value.strip())
        keys[name] = msgspec.structs.replace(known, hosts=tuple(dict.fromkeys((*known.hosts, *hosts))))

    for plan in plans.distinct(agent.file):
        if plan.driver is None:
            continue
        driver, own = DRIVERS[plan.driver], resolved(plan.env, host_variables)
        at_hand = {name: host_variables.get(name, "") for name in driver.key_variables if name not in plan.env} | own
        values = {name: at_hand[name] for name in driver.key_variables if at_hand.get(name, "").strip()}
        # A key that was given to this agent says more about its provider than one that the server happens to have.
        given = (stored | (values.keys() & own.keys())) & set(driver.key_variables)
        chosen = driver.provider(own.get(MODEL, ""), plan.base_url, given or values.keys())
        hosts = chosen.hosts if chosen else ()
        if plan.base_url:
            try:
                hosts = (str(server_of(plan.base_url)),)
            except SettingsError:  # The attempt says so.
                hosts = ()
        elif chosen and not (stored | values.keys()) & set(chosen.key_variables):
            domains += chosen.login_hosts
        domains += hosts
        for provider in driver.providers:
            is_chosen = chosen is not None and provider.name == chosen.name
            for variable in provider.key_variables:
                if variable not in values or variable in stored:
                    continue
                if is_chosen or variable in own or variable in agent.access.variables:
                    bind(own_key(agent, plan, variable), values[variable], hosts if is_chosen else provider.hosts)
    return Provision(tuple(dict.fromkeys(domains)), (*agent.credentials, *keys.values()))
