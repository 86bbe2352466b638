"""What an agent's drivers need of the network."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

import msgspec

from clawmini.agents import plans
from clawmini.agents.plans import MODEL, Plan
from clawmini.config.agents import Agent
from clawmini.config.credentials import Credential
from clawmini.config.schema import resolved
from clawmini.core import network
from clawmini.core.errors import Refused, SettingsError

if TYPE_CHECKING:
    from clawmini.agents.drivers.base import Driver, Provider

_PORTS = {"http": 80, "https": 443}


class Provision(NamedTuple):
    """`domains` are patterns. `credentials` are all of the agent's: those that are stored, and its drivers' keys."""

    domains: tuple[str, ...]
    credentials: tuple[Credential, ...]


class Choice(NamedTuple):
    """`values` are a driver's keys that lie in variables. `key` names the one, there or stored, that it uses."""

    values: dict[str, str]
    provider: "Provider | None"
    key: str


def server_of(base_url: str) -> network.Destination:
    with contextlib.suppress(ValueError, Refused):
        url = urlsplit(base_url)
        if url.scheme in _PORTS and base_url.isprintable() and not set(base_url) & set(" ?#@"):
            return network.parse_destination(url.netloc, _PORTS[url.scheme])
    # It is not repeated here, since it may hold a password.
    raise SettingsError(
        'The agent\'s baseUrl is not the address of a server. Write it like "http://localhost:11434/v1", '
        "starting with http:// or https://, and with no password or query."
    )


def own_key(agent: Agent, plan: Plan, variable: str) -> str:
    """The name of the credential for a key. A fallback that gives the variable another value has one of its own."""
    is_own = plan.env.get(variable, True) != agent.file.env.get(variable, True)
    return f"{variable}_FALLBACK_{plan.number}" if is_own else variable


def withheld(agent: Agent, driver: "Driver", plan: Plan) -> set[str]:
    """The key variables that this plan must go without. A provider's key is not for any server that a URL names."""
    if not plan.base_url:
        return {name for name in driver.key_variables if plan.env.get(name) is False and not _stored(agent, name)}
    meant = {name for name in plan.named_with_url if plan.env.get(name) is not False and not _stored(agent, name)}
    with contextlib.suppress(SettingsError):  # The attempt says so.
        server = server_of(plan.base_url)
        meant |= {secret.name for secret in agent.credentials if network.allowing(secret.hosts, server)}
    return set(driver.key_variables) - meant


def _stored(agent: Agent, name: str) -> bool:
    return any(credential.name == name for credential in agent.credentials)


def choose(
    agent: Agent, driver: "Driver", plan: Plan, own: Mapping[str, str], host_variables: Mapping[str, str]
) -> Choice:
    """`own` are the variables that the agent is given under this plan."""
    at_hand = {**{name: value for name, value in host_variables.items() if name not in plan.env}, **own}
    without = withheld(agent, driver, plan)
    usable = [name for name in driver.key_variables if name not in without]
    values = {name: at_hand[name] for name in usable if at_hand.get(name, "").strip()}
    # A key that was given to this agent says more than one that the server happens to have.
    given = [name for name in usable if _stored(agent, name) or (name in values and name in own)]
    provider = driver.provider(own.get(MODEL, "").strip(), plan.base_url, given or values.keys())
    keys = (name for name in (*given, *values) if provider and name in provider.key_variables)
    return Choice(values, provider, next(keys, ""))


def provision(agent: Agent, host_variables: Mapping[str, str]) -> Provision:
    if not agent.file.driver and not any(fallback.driver for fallback in agent.file.fallbacks):
        return Provision((), agent.credentials)
    from clawmini.agents.drivers import DRIVERS

    providers = (provider for driver in DRIVERS.values() for provider in driver.providers)
    known_keys = {variable: provider for provider in providers for variable in provider.key_variables}
    domains: list[str] = []
    keys: dict[str, Credential] = {}

    def bind(name: str, value: str, hosts: tuple[str, ...]) -> None:
        known = keys.get(name) or Credential(name, agent.id, (), value.strip())
        keys[name] = msgspec.structs.replace(known, hosts=tuple(dict.fromkeys((*known.hosts, *hosts))))

    for plan in plans.distinct(agent.file):
        if plan.driver is None:
            continue
        driver, own = DRIVERS[plan.driver], resolved(plan.env, host_variables)
        values, chosen, key = choose(agent, driver, plan, own, host_variables)
        hosts = chosen.hosts if chosen else ()
        if plan.base_url:
            try:
                hosts = (str(server_of(plan.base_url)),)
            except SettingsError:  # The attempt says so.
                hosts = ()
        elif chosen and not key:
            domains += chosen.login_hosts
        domains += hosts
        # Any provider's key that would reach the sandbox is kept out, also one that this CLI has no use for.
        exposed = {name: host_variables[name] for name in agent.access.variables if name in host_variables}
        at_hand = {**exposed, **own, **({key: values[key]} if key in values else {})}
        for variable, provider in known_keys.items():
            if at_hand.get(variable, "").strip() and not _stored(agent, variable):
                is_used = chosen is not None and variable in chosen.key_variables and variable in values
                bind(own_key(agent, plan, variable), at_hand[variable], hosts if is_used else provider.hosts)
    return Provision(tuple(dict.fromkeys(domains)), (*agent.credentials, *keys.values()))
