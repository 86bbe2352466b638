"""Each agent's programs, started in its environment, and its credentials."""

import asyncio
import ipaddress
import os
import re
import shlex
import socket
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from clawmini.agents import plans, providers
from clawmini.agents.drivers import DRIVERS, Driver, discovery
from clawmini.config.agents import DEFAULT, Agent
from clawmini.config.schema import resolved
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace, runtime_directory
from clawmini.core import network, text
from clawmini.core.errors import Refused
from clawmini.sandbox.confinement import Confinement, Network, Programs
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Run, Runner
from clawmini.sandbox.secrets import Secrets
from clawmini.service.monitoring.doctor.findings import Finding, fault, ok, warning

_START_SECONDS = 60
_CONNECT_SECONDS = 5
_QUOTED_CHARACTERS = 200
_PLAIN_FIRST_WORD = re.compile(r"\s*(?:exec\s+)?([\w./+-]+)(?:\s|;|$)")


class Examiner:
    """`variables` are the server's."""

    def __init__(
        self, workspace: Workspace, territory: Territory, confinement: Confinement, variables: Mapping[str, str]
    ) -> None:
        self._workspace = workspace
        self._territory = territory
        self._confinement = confinement
        self._variables = variables

    def _file(self, agent: Agent) -> str:
        is_in_main_file = agent.id == DEFAULT and not (self._workspace.agents / DEFAULT).is_dir()
        path = self._workspace.settings_file if is_in_main_file else self._workspace.agent_file(agent.id)
        return self._workspace.relative(path)

    def programs(self, agent: Agent) -> Iterator[Finding]:
        by_program = {plan.commands.new or (plan.driver, plan.program): plan for plan in plans.distinct(agent.file)}
        for plan in by_program.values():
            if plan.commands.new:
                yield self._command(agent, plan, plan.commands.new)
            elif plan.driver:
                yield self._cli(agent, plan, DRIVERS[plan.driver])
            elif agent.id != DEFAULT:
                fix = f'Set "driver" or "commands.new" in {self._file(agent)}.'
                yield fault("agent.program", "It has no driver and no command.", fix, agent.id)

    def _command(self, agent: Agent, plan: plans.Plan, command: str) -> Finding:
        """Running the user's own command would be a turn, so it is only parsed and looked for."""
        script = f"sh -n -c {shlex.quote(command)}"
        if (first := _PLAIN_FIRST_WORD.match(command)) and first[1] != "clawmini-lite":
            script += f" && {{ command -v -- {first[1]} || {{ echo '{first[1]} is not found' >&2; exit 1; }}; }}"
        result = self._run(agent, plan, script, Programs())
        if result.succeeded:
            return ok("agent.program", "Its environment starts, and its command parses there.", agent.id)
        fix = f"Mend commands.new in {self._file(agent)}. A sandbox shows only the system's programs and allowRead."
        return self._failure(agent, "Its command cannot run", result, fix)

    def _cli(self, agent: Agent, plan: plans.Plan, driver: Driver) -> Finding:
        install = f"Run `npm install -g {driver.package}`, with Node {discovery.OLDEST_NODE} or later"
        installed: discovery.Installed | None = discovery.Installed([plan.program or driver.name], Programs())
        if agent.environment.kind != "prefix":  # A wrapper has programs of its own.
            program = self._workspace.absolute(plan.program) if plan.program else None
            installed = discovery.find(driver, program, territory=self._territory, variables=self._variables)
        if installed is None:
            message = f"{driver.name} is not found{f' at {plan.program}' if plan.program else ''}."
            fix = f'{install}, or set "program" in {self._file(agent)}. With Compose, run scripts/compose-setup.'
            return fault("agent.program", message, fix, agent.id)
        result = self._run(agent, plan, [*installed.argv, "--version"], installed.programs)
        if result.succeeded:
            return ok("agent.program", f"{driver.name} starts: {_last_line(result)}", agent.id)
        fix = f"{install}. If it ran out of memory or processes, raise the limits in sandbox.json."
        return self._failure(agent, f"{driver.name} does not start", result, fix)

    def _failure(self, agent: Agent, what: str, result: Exit, fix: str) -> Finding:
        how = f"it did not end in {_START_SECONDS} s" if result.how == "timed_out" else f"it {result.describe()}"
        message = f"{what} in the environment {agent.environment.name}: {_last_line(result) or how}"
        if agent.environment.file.up:
            fix += " This environment has an `up` hook, so try it while clawmini is running."
        return fault("agent.program", message, fix, agent.id)

    def _run(self, agent: Agent, plan: plans.Plan, command: str | list[str], programs: Programs) -> Exit:
        """With no key, and with no network where the environment can withhold that."""
        if agent.environment.kind == "macos":
            agent = replace(agent, environment=replace(agent.environment, kind="macos-proxy"))
        self._workspace.remember_agent_directory(agent.directory)
        agent.directory.mkdir(parents=True, exist_ok=True)
        named = resolved(plan.env, self._variables)
        secrets = Secrets(credential.value for credential in agent.credentials).including({**self._variables, **named})
        agent = replace(agent, access=replace(agent.access, variables=()))
        search_path = {"PATH": named["PATH"]} if "PATH" in named else {}
        launch = self._confinement.launch(agent, command, search_path, [], network=Network(), programs=programs)

        async def run(folder: Path, directory: int) -> Exit:
            runner, loop = Runner(folder.name), asyncio.get_running_loop()
            try:
                trial = Run("trial", folder, secrets, loop.time() + _START_SECONDS, loop.create_future())
                return await runner.run(launch, trial, directory)
            finally:
                runner.close()

        with (
            tempfile.TemporaryDirectory(prefix="doctor-", dir=runtime_directory()) as folder,
            Confined(agent.directory).folder() as directory,
        ):
            return asyncio.run(run(Path(folder), directory))

    def credentials(self, agent: Agent) -> Iterator[Finding]:
        found = [
            self._credential(agent, plan, DRIVERS[plan.driver])
            for plan in plans.distinct(agent.file)
            if plan.driver and not plan.commands.new
        ]
        yield from dict.fromkeys(found)
        asked_for = {name for plan in plans.distinct(agent.file) for name, value in plan.env.items() if value is True}
        for name in sorted(asked_for - self._variables.keys() - {credential.name for credential in agent.credentials}):
            message = f"Its env takes {name} from the server, which has no such variable."
            yield warning("agent.variable", message, f"Start clawmini with {name} set, or remove it.", agent.id)

    def _credential(self, agent: Agent, plan: plans.Plan, driver: Driver) -> Finding:
        model = resolved(plan.env, self._variables).get(plans.MODEL, "")
        names = {credential.name for credential in providers.provision(agent, self._variables).credentials}
        keys = [name for name in driver.key_variables if {name, providers.own_key(agent, plan, name)} & names]
        provider = driver.provider(model, plan.base_url, keys)
        key = next((name for name in (provider.key_variables if provider else ()) if name in keys), None)
        if plan.base_url and driver.needs_model_for_base_url and not model:
            fix = f"Run `clawmini agents update {agent.id} -e MODEL=NAME`."
            return fault("agent.credential", f"{driver.name} needs to know which model its server has.", fix, agent.id)
        if plan.base_url:
            return self._server(agent, plan.base_url, key)
        if key:
            return ok("agent.credential", f"{driver.name} has the key {key}. The provider was not asked.", agent.id)
        if self._has_login(agent, driver):
            return ok("agent.credential", f"{driver.name} has a login, which may have expired.", agent.id)
        login = f"`clawmini agents login {agent.id}`"
        if provider is None or agent.environment.kind == "prefix":
            fix = f"If its turns fail, use `clawmini secrets set` or {login}."
            return warning("agent.credential", f"It is not known whether {driver.name} has a key.", fix, agent.id)
        store = f"clawmini secrets set {provider.key_variables[0]} --host {provider.hosts[0]} --agent {agent.id}"
        message = f"{driver.name} has no key, login or local server."
        return fault("agent.credential", message, f"Run `{store}`, or {login}.", agent.id)

    def _has_login(self, agent: Agent, driver: Driver) -> bool:
        if not agent.is_confined:
            return any(os.path.isfile(Path.home() / name) for name in driver.login_files)
        try:
            return any(map(Confined(self._confinement.home(agent)).exists, driver.login_files))
        except Refused:
            return False

    def _server(self, agent: Agent, base_url: str, key: str | None) -> Finding:
        """A connection is opened, and nothing is sent."""
        server = providers.server_of(base_url)
        try:
            with socket.create_connection((server.host, server.port), _CONNECT_SECONDS) as connection:
                address = network.unmapped(ipaddress.ip_address(connection.getpeername()[0]))
        except OSError as error:
            message = f"Its server, {server}, cannot be reached: {error.strerror or error}."
            return fault("agent.credential", message, f"Start it, or mend baseUrl in {self._file(agent)}.", agent.id)
        if agent.environment.has_proxy and not network.may_connect(
            (str(server), *agent.access.domains), server, address
        ):
            local = network.Destination(str(address), server.port)
            message = f"Its server, {server}, is at a local address that the proxy refuses until it is listed."
            return fault("agent.credential", message, f"Send this in its chat: /sandbox allow {local}", agent.id)
        return ok("agent.credential", f"Its server, {server}, listens. It has {key or 'no key'} for it.", agent.id)


def _last_line(result: Exit) -> str:
    first, second = (result.stdout, result.stderr) if result.succeeded else (result.stderr, result.stdout)
    lines = (first.text().strip() or second.text().strip()).splitlines()
    return text.shorten(lines[-1], _QUOTED_CHARACTERS) if lines else ""
