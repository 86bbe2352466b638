"""Connecting a new agent to a model: the CLIs that there are, and where a key belongs."""

from dataclasses import dataclass, field

from clawmini.agents import advice
from clawmini.agents.drivers import DRIVERS, Driver, discovery
from clawmini.agents.drivers.base import Provider
from clawmini.agents.plans import MODEL
from clawmini.agents.providers import server_of
from clawmini.config.agents import Agent
from clawmini.config.source import agent_territory
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace
from clawmini.core.errors import NotFound, Refused
from clawmini.service.admin import agent_admin, secret_admin


def _territory(workspace: Workspace) -> Territory:
    return Territory(agent_territory(workspace) if workspace.folder.is_dir() else set())


def find(workspace: Workspace, driver: Driver) -> discovery.Installed | None:
    return discovery.find(driver, territory=_territory(workspace))


def program_of(workspace: Workspace, agent: Agent, driver: Driver) -> discovery.Installed:
    if installed := discovery.for_agent(agent, driver, agent.file.program, workspace, _territory(workspace)):
        return installed
    raise NotFound(advice.missing_program(driver, agent.file.program))


def driver_of(workspace: Workspace, template: str | None) -> Driver | None:
    return DRIVERS.get(str(agent_admin.template_settings(workspace, template).get("driver"))) if template else None


def providers_with_keys(driver: Driver) -> list[Provider]:
    return [provider for provider in driver.providers if provider.key_variables]


def checked_key(typed: str) -> str:
    key = typed.lstrip("\ufeff").strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key and len(key) <= 16384):
        raise Refused("A key is one word of plain ASCII, and not empty. Give just the key.")
    return key


@dataclass
class Backend:
    """How an agent reaches its model. `declined` are variables of the server's whose keys it is not to use."""

    driver: Driver
    model: str = ""
    base_url: str = ""
    key: str = field(default="", repr=False)
    key_variable: str = ""
    logs_in: bool = False
    declined: tuple[str, ...] = ()

    @property
    def env(self) -> dict[str, str | bool]:
        declined: dict[str, str | bool] = dict.fromkeys(self.declined, False)
        return {**declined, MODEL: self.model} if self.model else declined

    def check(self) -> None:
        """Raise what would go wrong, while nothing has been made yet."""
        if self.base_url:
            server_of(self.base_url)
            if self.driver.needs_model_for_base_url and not self.model:
                raise Refused(f"{self.driver.name} must be told which of that server's models to use. Add --model.")
        if self.key:
            self.place_of_key()

    def place_of_key(self) -> tuple[str, tuple[str, ...]]:
        """Its variable, and the hosts that it is for. The provider is never guessed: a wrong one would get the key."""
        known = providers_with_keys(self.driver)
        provider = self.driver.provider(self.model, self.base_url, [self.key_variable])
        is_named = len(known) == 1 or self.key_variable or self.base_url or "/" in self.model
        if provider is None or not provider.key_variables or not is_named:
            names = ", ".join(other.name for other in known)
            raise Refused(f"Say whose key this is, with --model PROVIDER/MODEL. The providers are {names}.")
        variable = self.driver.variable_for(self.key) or self.key_variable or provider.key_variables[0]
        return variable, (str(server_of(self.base_url)),) if self.base_url else provider.hosts

    def store_key(self, workspace: Workspace, agent_id: str) -> None:
        variable, hosts = self.place_of_key()
        secret_admin.set_secret(workspace, variable, agent_id, hosts, self.key)
