"""A task for an integration that is delegated to a CLI's own connector. That CLI runs it with no other tool."""

import asyncio
import contextlib
import dataclasses
from pathlib import Path
from typing import Literal

import msgspec

from clawmini.agents import plans
from clawmini.agents.drivers import DRIVERS
from clawmini.agents.drivers.reading import Report
from clawmini.config.agents import Agent
from clawmini.config.integrations import IntegrationEntry
from clawmini.config.schema import AgentFile, seconds
from clawmini.config.settings import Settings
from clawmini.config.workspace import Workspace
from clawmini.core import guard, limits, text, turns
from clawmini.core.content import Guarded, ToolCall
from clawmini.core.errors import Damaged, Forbidden, Full, Refused
from clawmini.core.state import Link
from clawmini.core.streams import chat_stream
from clawmini.sandbox.confinement import Shown
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Run, settle
from clawmini.sandbox.secrets import Secrets
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.guard import guarding
from clawmini.service.running import driving, egress, lite, runs
from clawmini.service.running.reporting import Aside
from clawmini.service.running.stage import Attempt, Stage
from clawmini.service.running.turns import SOCKET_NAME, AgentDoor
from clawmini.service.runtime import Runtime
from clawmini.service.spending import budgets
from clawmini.service.tools import gateway

VIOLATION = "policy_violation"
_BRIEF = (
    "Do the task below with the tools of the connector {connector}, and with no other tool: any other call ends this "
    "run. {denied}If the task cannot be done so, say that. Your last message is all that is passed on.\n\nTask:\n{task}"
)


class Outcome(msgspec.Struct):
    status: Literal["succeeded", "failed", "timed_out", "stopped", "policy_violation"]
    output: str = ""
    error: str = ""


def entry_of(settings: Settings, key: str) -> IntegrationEntry:
    if not (entry := settings.integration(key)).delegated_backend:
        raise Refused(f"The integration {key} is not delegated. Its tools are in `clawmini-lite tools list {key}`.")
    return entry


def connector_agent(workspace: Workspace, owner: Agent, key: str, entry: IntegrationEntry, directory: Path) -> Agent:
    """It has the owner's sandbox, and its model and key for that CLI, but a home of its own and none of its files."""
    driver, name = DRIVERS[str(entry.delegated_backend)], workspace.connector_home(key).name
    plan = next((it for it in plans.distinct(owner.file) if it.driver == driver.name), None)
    kept = (plans.MODEL, *driver.key_variables)
    env = {variable: value for variable, value in plan.env.items() if variable in kept} if plan else {}
    credentials = tuple(credential for credential in owner.credentials if credential.name in driver.key_variables)
    if driver.stored_login(Confined(workspace.connector_home(key))):  # A key would hide the connectors of that account.
        env, credentials = env | dict.fromkeys(driver.key_variables, False), ()
    program, base_url = (plan.program, plan.base_url) if plan else (None, None)
    file = AgentFile(driver=entry.delegated_backend, program=program, base_url=base_url, env=env)
    access = dataclasses.replace(owner.access, write=(), variables=())
    return dataclasses.replace(owner, id=name, file=file, directory=directory, access=access, credentials=credentials)


class _Task:
    """One run. `violation` says why it was aborted."""

    def __init__(self, runtime: Runtime, caller: Caller, view: gateway.View) -> None:
        self.key, self.entry, self.lists = view.setup.key, view.entry, view.lists
        self.driver = DRIVERS[str(self.entry.delegated_backend)]
        self.connector = self.entry.connector or self.key
        # Nobody can be asked about a call that only this CLI can make. Some CLIs take no pattern, only names.
        patterns = (*self.lists.denied, *self.lists.meant(self.lists.ask_tools))
        self.denied = tuple(dict.fromkeys((*patterns, *filter(self.lists.findings, self.entry.tools))))
        self.stop: asyncio.Future[None] = asyncio.Future()
        self.violation = ""
        self.unhooked: ToolCall | None = None
        self._runtime, self._caller = runtime, caller

    def _bare(self, name: str) -> str | None:
        prefix = self.driver.connector_prefix(self.connector)
        return name.removeprefix(prefix) if name.startswith(prefix) else None

    def broken_rule(self, name: str) -> str | None:
        tool = self._bare(name)
        if tool is None or (self.entry.tools and tool not in self.entry.tools):
            return f"not a tool of {self.key}"
        return next((finding.rule for finding in self.lists.findings(tool)), None)

    async def judge(self, call: guard.Call, findings: list[guard.Finding], content: Guarded) -> guard.Verdict:
        rules = await guarding.rules_digest(self._runtime, self._caller, "integrations", {self.key: self.lists})
        return await guarding.judge(self._runtime, self._caller, call, findings, rules, content)

    async def objection(self, name: str, arguments: object) -> str | None:
        if self.stop.done() and not self.unhooked:
            return "This run is over."
        tool, rule = self._bare(name), self.broken_rule(name)
        whole = f"{self.key}__{tool}" if tool else name
        is_sensitive = tool and self.lists.is_sensitive(tool)
        # A connector does not say which of its tools only read.
        call = guard.Call("tool", (whole,), changes=True, reads=self.key if is_sensitive else "")
        findings = [guard.Finding("deny", f"{VIOLATION}, {rule}")] if rule else []
        verdict = await self.judge(call, findings, Guarded(whole, arguments))
        if verdict.action == "allow":
            return "This run is over." if self.stop.done() else None
        called = text.quote(text.shorten(self._caller.secrets.redact(name), 200))
        self.violation = self.violation or f"It called {called}, which is not allowed ({rule or verdict.rule})."
        settle(self.stop)
        return self.violation


class _Reporter(Aside):
    task: _Task

    def take(self, report: Report) -> None:
        super().take(report)
        # A call that the CLI's own rules refuse never comes to the hook.
        if isinstance(report, ToolCall) and self.task.broken_rule(report.name) and not self.task.stop.done():
            self.task.unhooked = report
            settle(self.task.stop)


async def _attempt(runtime: Runtime, door: AgentDoor, caller: Caller, task: _Task, run: Run, words: str) -> Attempt:
    """`caller` is the run's own."""
    agent, shown = caller.agent, Shown("turn", run.folder)
    denied = f"These are not allowed: {', '.join(task.denied)}. " if task.denied else ""
    message = run.folder / "message"
    message.write_text(_BRIEF.format(connector=task.connector, denied=denied, task=words), encoding="utf-8")
    async with door.serve(caller, run.folder / SOCKET_NAME) as access, egress.for_turn(runtime, caller, run) as network:
        api = {"CLAW_API_URL": access.url(agent, shown), "CLAW_API_TOKEN": access.token}
        tools = Shown("bin", lite.tools_folder(runtime.workspace))
        stage = Stage(runtime, caller, run, message, {}, api, shown, tools, network)
        link = Link(caller.turn.agent, caller.turn.session, task.driver.name, "")
        reporter = _Reporter(runtime, caller, link)
        reporter.task, reporter.delegated = task, task.key
        return await driving.drive(stage, next(plans.distinct(agent.file)), reporter)


async def _run(runtime: Runtime, door: AgentDoor, caller: Caller, task: _Task, words: str) -> Outcome:
    async def end_with_the_turn() -> None:
        with contextlib.suppress(Damaged):
            await runtime.journal.until(
                chat_stream(caller.chat),
                lambda chat: (turn := turns.owned(chat, caller.turn.id, runtime.worker)) is None or bool(turn.stop),
            )
        settle(task.stop)

    # Empty, and apart from the agent's: a CLI obeys the files of its directory, and this one has the login.
    directory = runtime.scratch / f"connector-{task.key}"
    agent = connector_agent(runtime.workspace, caller.agent, task.key, task.entry, directory)
    secrets = Secrets([*caller.secrets.values, *runs.secrets_of(runtime, agent).values])
    own = Caller(caller.chat, caller.turn, agent, secrets, delegation=task)
    limit = seconds(task.entry.timeout) if task.entry.timeout else limits.DELEGATED_SECONDS
    watch = asyncio.create_task(end_with_the_turn())
    try:
        with runs.new_run(runtime, limit, secrets, task.stop) as run:
            directory.mkdir(exist_ok=True)
            attempt = await _attempt(runtime, door, own, task, run, words)
            output = attempt.reply.text().strip()
    finally:
        watch.cancel()
    if task.unhooked and not task.violation:
        await task.objection(task.unhooked.name, task.unhooked.payload)
    return _outcome(task, attempt, output, limit)


def _outcome(task: _Task, attempt: Attempt, output: str, limit: float) -> Outcome:
    earlier = "What it did before that stands."
    if task.violation:
        return Outcome("policy_violation", error=f"The run was aborted. {task.violation} {earlier}")
    if attempt.succeeded:
        return Outcome("succeeded", output)
    if attempt.failure == "login":
        fix = f"The user can log in with `clawmini integrations login {task.key}`."
        return Outcome("failed", error=f"{task.driver.name} has no login or key that works for {task.key}. {fix}")
    if attempt.exit.how == "timed_out":
        return Outcome("timed_out", error=f"The run timed out after {text.duration(limit)}. {earlier}")
    if attempt.failure:
        return Outcome("failed", error=attempt.error)
    return Outcome("stopped", error=f"The run was cut off. {earlier}")


async def execute(runtime: Runtime, door: AgentDoor, caller: Caller, key: str, words: str) -> Outcome:
    entry_of(runtime.settings.current(), key)
    task = _Task(runtime, caller, await gateway.view(runtime, key))
    if not words.strip():
        raise Refused("The task is empty. Say in plain words what is to be done.")
    route = guard.Call("route", ("POST /api/integrations/{key}/exec",), changes=True)
    verdict = await task.judge(route, [], Guarded(route.names[0], {"integration": key, "task": words}))
    if verdict.action != "allow":
        raise Forbidden(f"This turn may change nothing, and any tool of {key} could ({verdict.rule}). Do not retry.")
    if task.entry.sensitive_tools:
        await guarding.require_read(runtime, caller, key)
    if caller.agent.file.budget and (objection := await budgets.objection_to_a_run(runtime, caller.agent)):
        raise Forbidden(f"No task is delegated, because {objection}. Do not retry.")
    if len(caller.delegated_runs) >= limits.DELEGATED_AT_ONCE:
        raise Full(f"A turn may have {limits.DELEGATED_AT_ONCE} delegated tasks at once. Wait for one to end.")
    running = asyncio.create_task(_run(runtime, door, caller, task, words))
    caller.delegated_runs.add(running)
    running.add_done_callback(caller.delegated_runs.discard)
    caller.waits_begun += 1
    try:
        return await asyncio.shield(running)
    finally:
        caller.waits_ended += 1
        settle(task.stop)  # The caller may have gone.
