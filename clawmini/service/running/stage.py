"""Where the processes of one turn run, and what comes of an attempt there."""

from dataclasses import dataclass
from pathlib import Path

from clawmini.agents.plans import MODEL, Plan
from clawmini.agents.providers import own_key, withheld
from clawmini.config.manifest import Outfit
from clawmini.config.schema import resolved
from clawmini.core import events as e
from clawmini.sandbox.browser import parts
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.confinement import Network, Programs, Shown
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Launch, Run
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.runtime import Runtime


def has_scratch_home(caller: Caller) -> bool:
    """In the agent's own, a read-only subagent's command could plant what a later turn runs with all rights.

    It then has no session to resume. Ask mode keeps the home, because the conversation lies there.
    """
    return caller.is_read_only and caller.turn.subagent is not None


@dataclass
class Attempt:
    """`reply` is the output that the reply comes from. `remarks` are what we noted on the way.

    A driver's attempt is judged by what its CLI said: it `has_result`, or else a `failure` that `error` explains.
    """

    command: str
    exit: Exit
    reply: Capture
    remarks: str = ""
    is_empty: bool = False
    external_id: str | None = None
    has_result: bool = False
    failure: e.Failure | None = None
    error: str = ""

    @property
    def succeeded(self) -> bool:
        return self.has_result or (self.exit.succeeded and not self.is_empty and not self.failure)


@dataclass
class Stage:
    """`below` and `above` are the variables that the agent's own `env` overrides, and those that override it.

    A delegated run has no `outfit`.
    """

    runtime: Runtime
    caller: Caller
    run: Run
    message_file: Path
    below: dict[str, str]
    above: dict[str, str]
    shown: Shown
    tools: Shown
    network: Network
    outfit: Outfit | None = None
    instructions: str = ""

    def variables(self, plan: Plan) -> dict[str, str]:
        above = {name: value for name, value in self.above.items() if name != MODEL or not plan.has_own_model}
        layered = {**self.below, **resolved(plan.env, self.runtime.host_variables), **above}
        without = self._withheld(plan)
        return {name: value for name, value in layered.items() if name not in without}

    def _withheld(self, plan: Plan) -> set[str]:
        if plan.driver is None:
            return set()
        from clawmini.agents.drivers import DRIVERS

        return withheld(self.caller.agent, DRIVERS[plan.driver], plan)

    def _keys(self, plan: Plan, named: dict[str, str]) -> dict[str, str | None]:
        """The variables of the agent's secrets, with a fallback's own keys under their usual names."""
        keys = self.network.keys
        renamed = {name: keys[own] for name in plan.env if (own := own_key(self.caller.agent, plan, name)) in keys}
        return {**keys, **renamed, **{name: named.get(name) for name in self._withheld(plan)}}

    def launch(
        self,
        plan: Plan,
        command: str | list[str],
        named: dict[str, str],
        *,
        from_settings: bool = False,
        programs: Programs | None = None,
        home: Path | None = None,
    ) -> Launch:
        return self.runtime.confinement.launch(
            self.caller.agent,
            command,
            named,
            [self.shown, *parts.to_show()] if self.caller.agent.environment.kind == "bubblewrap" else [self.shown],
            tools=self.tools,
            from_settings=from_settings,
            network=Network(self.network.egress, self._keys(plan, named)),
            programs=programs,
            read_only=self.caller.is_read_only,
            home=home,
        )

    async def execute(self, plan: Plan, command: str, stdin: Path, *, is_main: bool = False) -> Exit:
        """Only the main command was written to stand inside the quotes of a prefix. Any other is escaped there."""
        home = None
        if has_scratch_home(self.caller):
            home = self.run.folder / "home"
            home.mkdir(exist_ok=True)
        launch = self.launch(plan, command, self.variables(plan), from_settings=is_main, home=home)
        with Confined(self.caller.agent.directory).folder() as directory:
            return await self.runtime.runner.run(launch, self.run, directory, stdin)
