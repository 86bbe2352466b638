"""One attempt at a turn through a driver."""

import asyncio
import shlex
from dataclasses import replace

from clawmini.agents import advice
from clawmini.agents.drivers import DRIVERS, Driver, discovery
from clawmini.agents.drivers.base import Call
from clawmini.agents.drivers.reading import Fault, Reader, fault_of
from clawmini.agents.plans import MODEL, Plan
from clawmini.agents.providers import choose, server_of
from clawmini.config.schema import seconds
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox.capture import Capture
from clawmini.sandbox.confinement import Programs
from clawmini.sandbox.files import Confined
from clawmini.sandbox.runner import Exit, Launch
from clawmini.service.running import outfitting, wiring
from clawmini.service.running.listening import Listener
from clawmini.service.running.reporting import Reporter
from clawmini.service.running.stage import Attempt, Stage

# Outside a sandbox, the server's own values would lead a CLI out of its private home.
MOVE_THE_HOME = (
    *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")),
    *(name for driver in DRIVERS.values() for name in driver.home_variables),
)
_NOT_FOUND = 127


async def drive(stage: Stage, plan: Plan, reporter: Reporter) -> Attempt:
    """The reporter has the driver's session, before and after."""
    link = reporter.link
    driver = DRIVERS[link.driver]
    installed = await _find(stage, driver, plan)
    if installed is None:
        return _unstarted(stage, "missing_program", advice.missing_program(driver, plan.program))
    try:
        call = _call(stage, driver, plan)
        if _lacks_key(driver, call):
            return _unstarted(stage, "login", advice.missing_key(driver, call, stage.caller.agent))
        start = await asyncio.to_thread(_prepare, stage, driver, installed, replace(call, session=link.external_id))
    except Refused as refusal:  # A fallback may yet work.
        return _unstarted(stage, "other", f"The turn could not run. {refusal}")
    async with reporter.sending():
        attempt = await _run(stage, driver, plan, *start, reporter)
        if attempt.failure == "unknown_session" and link.external_id:
            reporter.lose_session()
            start = await asyncio.to_thread(_prepare, stage, driver, installed, call)
            attempt = await _run(stage, driver, plan, *start, reporter)
    return attempt


def _prepare(
    stage: Stage, driver: Driver, installed: discovery.Installed, call: Call
) -> tuple[discovery.Installed, Call]:
    call, settings = wiring.wire(stage, driver, outfitting.with_skills(stage, driver, call))
    driver.write_files(call)
    return discovery.Installed(installed.argv, replace(installed.programs, settings=settings)), call


def _unstarted(stage: Stage, failure: e.Failure, error: str) -> Attempt:
    nothing = Capture(stage.run.folder, stage.run.secrets)
    error = stage.run.secrets.redact(error)
    return Attempt("", Exit(nothing, nothing, "unstarted"), nothing, failure=failure, error=error)


async def _find(stage: Stage, driver: Driver, plan: Plan) -> discovery.Installed | None:
    runtime, agent = stage.runtime, stage.caller.agent
    territory = runtime.settings.current().territory
    return await asyncio.to_thread(
        discovery.for_agent, agent, driver, plan.program, runtime.workspace, territory, runtime.host_variables
    )


def _call(stage: Stage, driver: Driver, plan: Plan) -> Call:
    agent, variables = stage.caller.agent, stage.variables(plan)
    model, base_url = variables.get(MODEL, "").strip(), plan.base_url.rstrip("/")
    if model.startswith("-") or not model.isprintable():
        raise Refused(f"{model[:100]!r} is not the name of a model. Choose another with /model NAME.")
    if base_url:
        server_of(base_url)
        if driver.needs_model_for_base_url and not model:
            raise Refused(f"With a baseUrl, {driver.name} must be told which model to use. Send /model NAME.")
    _, provider, key = choose(agent, driver, plan, variables, stage.runtime.host_variables)
    confinement = stage.runtime.confinement
    home, inside = Confined(confinement.home(agent)), confinement.home_inside(agent)
    return Call(home, str(agent.directory), provider, model, base_url, key, home_inside=inside)


def _lacks_key(driver: Driver, call: Call) -> bool:
    if call.key or call.base_url or call.provider is None:
        return False
    return not driver.stored_login(call.home)


def _launch(stage: Stage, driver: Driver, plan: Plan, argv: list[str], call: Call, programs: Programs) -> Launch:
    agent, named = stage.caller.agent, stage.variables(plan)
    # Both are for commands. A CLI has its message on stdin, and its session among its arguments.
    named = {name: value for name, value in named.items() if name not in ("CLAW_CLI_MESSAGE", "SESSION_ID")}
    named = {**driver.variables(call), **named, "HOME": call.home_inside}
    launch = stage.launch(plan, argv, named, programs=programs)
    if agent.is_confined and agent.environment.kind != "macos":
        return launch
    unwanted = {*MOVE_THE_HOME, *driver.key_variables} - {*named, call.key}
    env = {name: value for name, value in launch.env.items() if name not in unwanted}
    return replace(launch, env=env)


async def _run(
    stage: Stage,
    driver: Driver,
    plan: Plan,
    installed: discovery.Installed,
    call: Call,
    reporter: Reporter,
    *,
    is_repeat: bool = False,
) -> Attempt:
    agent, run = stage.caller.agent, stage.run
    argv = [*installed.argv, *driver.arguments(call)]
    prompt = run.folder / "prompt"
    message = outfitting.briefed(stage, stage.message_file.read_bytes().decode(), is_new_session=not call.session)
    prompt.write_bytes("\n\n".join([driver.prompt(message), *wiring.notes(stage, driver)]).encode())
    silence = seconds(agent.file.silence_timeout or limits.AGENT_SILENCE_SECONDS)
    reader = driver.reader(reporter.link.totals)
    listener = Listener(stage, reader, reporter, silence)
    ended = await listener.run(_launch(stage, driver, plan, argv, call, installed.programs), prompt)
    if reader.has_missed_message and ended.how == "exited" and not (is_repeat or reader.reply or reporter.tools):
        return await _run(stage, driver, plan, installed, call, reporter, is_repeat=True)

    attempt = Attempt(shlex.join(argv), ended, Capture(run.folder, run.secrets))
    attempt.remarks = "".join(f"\n{note}" for note in listener.notes)
    if reporter.tools > 2 * limits.AGENT_POSTS:
        attempt.remarks += f"\nOnly the first {limits.AGENT_POSTS:,} tool calls are in the log."
    is_whole = ended.code == 0 or listener.cut or ended.how in ("stopped", "timed_out")
    if reader.is_over and not reader.fault:
        attempt.reply.feed(reader.reply.encode())
        attempt.reply.finish()
        attempt.has_result = is_whole
        reporter.confirm_session()
    if not attempt.has_result and ended.how in ("exited", "unstarted"):
        fault = _fault(reader, listener, ended)
        attempt.failure = fault.kind
        attempt.error = advice.explain(fault._replace(said=run.secrets.redact(fault.said)), driver, call, agent)
        if not (call.session or reader.reply or reporter.tools or driver.keeps_unanswered_sessions):
            reporter.forget_session()
    reporter.record_usage(reader, call.model)
    reporter.record_windows(reader.windows.values())
    if not call.key:  # Only a login has a subscription.
        reporter.record_windows(await asyncio.to_thread(driver.windows, call, reporter.link.external_id))
    return attempt


def _fault(reader: Reader, listener: Listener, ended: Exit) -> Fault:
    if reader.fault:
        return reader.fault
    if listener.is_silent:
        return Fault("silent", "")
    complaint = ended.stderr.text().strip()[-advice.SAID_CHARACTERS :]
    if ended.code == _NOT_FOUND and not reader.reply:
        return Fault("missing_program", complaint)
    when = "after its result" if reader.is_over else "without a result"
    return Fault(fault_of(complaint).kind, f"It {ended.describe()}, {when}. {complaint}".strip())
