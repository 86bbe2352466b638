"""Running an agent's command for one turn: its variables, its extractors and its fallbacks."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from clawmini.config.agents import Agent
from clawmini.config.schema import Commands, EnvMap, resolved
from clawmini.core import limits
from clawmini.core.errors import SettingsError
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.confinement import Shown
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Run
from clawmini.service.runtime import Runtime

_LONGEST_SESSION_ID = 512


@dataclass(frozen=True)
class Plan:
    commands: Commands
    env: EnvMap
    delay_ms: int = 0


@dataclass
class Attempt:
    """`reply` is the output that the reply comes from. `remarks` are the extractors' complaints."""

    command: str
    exit: Exit
    reply: Capture
    remarks: str = ""
    is_empty: bool = False
    external_id: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.exit.succeeded and not self.is_empty


def plans(agent: Agent) -> Iterator[Plan]:
    yield Plan(agent.file.commands, agent.file.env)
    for fallback in agent.file.fallbacks:
        given = {name: value for name, value in msgspec.structs.asdict(fallback.commands).items() if value is not None}
        commands = msgspec.structs.replace(agent.file.commands, **given)
        for number in range(fallback.retries + 1):
            delay_ms = min(fallback.delay_ms * 2**number, limits.RETRY_DELAY_SECONDS * 1000)
            yield Plan(commands, {**agent.file.env, **fallback.env}, int(delay_ms))


@dataclass
class Attempts:
    """`below` and `above` are the variables that the agent's own `env` overrides, and those that override it."""

    runtime: Runtime
    agent: Agent
    run: Run
    message_file: Path
    below: dict[str, str]
    above: dict[str, str]
    shown: Shown
    tools: Shown

    async def _execute(self, command: str, env: EnvMap, stdin: Path, *, is_main: bool = False) -> Exit:
        """Only the main command was written to stand inside the quotes of a prefix. Any other is escaped there."""
        named = {**self.below, **resolved(env, self.runtime.host_variables), **self.above}
        launch = self.runtime.confinement.launch(
            self.agent, command, named, [self.shown], tools=self.tools, from_settings=is_main
        )
        with Confined(self.agent.directory).folder() as directory:
            return await self.runtime.runner.run(launch, self.run, directory, stdin)

    async def callback(self, command: str) -> Attempt:
        ended = await self._execute(command, self.agent.file.env, self.message_file)
        return Attempt(command, ended, ended.stdout)

    async def until_success(self, announce_delay: Callable[[int, int], Awaitable[None]]) -> Attempt:
        attempt = None
        for number, plan in enumerate(plans(self.agent)):
            if plan.delay_ms:
                await announce_delay(number, plan.delay_ms)
                await asyncio.wait([self.run.stop], timeout=min(plan.delay_ms / 1000, self.run.seconds_left))
            attempt = await self._attempt(plan)
            if attempt.succeeded or attempt.exit.how not in ("exited", "unstarted"):
                break
        assert attempt is not None
        return attempt

    async def _attempt(self, plan: Plan) -> Attempt:
        is_new = "SESSION_ID" not in self.above
        command = (None if is_new else plan.commands.append) or plan.commands.new
        if not command:
            path = self.runtime.workspace.agent_file(self.agent.id)
            raise SettingsError(f"The agent {self.agent.id!r} has no command to run. Set commands.new in {path}.")
        ended = await self._execute(command, plan.env, self.message_file, is_main=True)
        attempt = Attempt(command, ended, ended.stdout)
        if reply := await self._extract(attempt, "getMessageContent", plan.commands.get_message_content, plan):
            attempt.reply, attempt.is_empty = reply, not reply.beginning.strip()
        if is_new and (found := await self._extract(attempt, "getSessionId", plan.commands.get_session_id, plan)):
            external_id = found.text().strip()
            if len(external_id) > _LONGEST_SESSION_ID or "\0" in external_id:
                attempt.remarks += "\ngetSessionId printed something that cannot be an id, so it was not saved."
            else:
                attempt.external_id = external_id
        return attempt

    async def _extract(self, attempt: Attempt, name: str, command: str | None, plan: Plan) -> Capture | None:
        if not command or not attempt.succeeded:
            return None
        ended = await self._execute(command, plan.env, attempt.exit.stdout.file())
        if ended.succeeded:
            return ended.stdout
        if ended.how in ("exited", "unstarted"):
            attempt.remarks += f"\n{name} {ended.describe()}. {ended.stderr.text(2000).strip()}".rstrip()
        else:
            attempt.exit.how, attempt.exit.error = ended.how, ended.error
        return None
