"""What an agent's drivers need of the network."""

from collections.abc import Mapping
from typing import NamedTuple

from clawmini.config.agents import Agent
from clawmini.config.credentials import Credential


class Provision(NamedTuple):
    """`domains` are patterns. `credentials` are all of the agent's: those that are stored, and its drivers' keys."""

    domains: tuple[str, ...]
    credentials: tuple[Credential, ...]


def provision(agent: Agent, host_variables: Mapping[str, str]) -> Provision:
    return Provision((), agent.credentials)
