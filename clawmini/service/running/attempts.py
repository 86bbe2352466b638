"""Trying a turn until it succeeds: by the agent's command and its extractors or by its driver, then by fallbacks."""

import asyncio
import contextlib

from clawmini.agents import plans
from clawmini.agents.plans import MODEL, Plan
from clawmini.core.content import Text
from clawmini.core.errors import SettingsError, Unavailable
from clawmini.core.events import NoticePosted, TurnDelayed
from clawmini.core.state import Chat, Link
from clawmini.core.streams import chat_stream
from clawmini.sandbox.capture import Capture
from clawmini.service.running import runs
from clawmini.service.running.stage import Attempt, Stage, has_scratch_home

_LONGEST_SESSION_ID = 512


async def callback(stage: Stage, command: str) -> Attempt:
    ended = await stage.execute(next(plans.distinct(stage.caller.agent.file)), command, stage.message_file)
    return Attempt(command, ended, ended.stdout)


async def _announce(stage: Stage, event: NoticePosted | TurnDelayed, content: Text | None = None) -> None:
    runtime, caller = stage.runtime, stage.caller
    with contextlib.suppress(Unavailable):
        await runtime.journal.decide(
            chat_stream(caller.chat), runtime.actor, lambda chat: chat.emit(event, content, cause=caller.turn.id)
        )


def _handover(stage: Stage, cause: str, plan: Plan) -> str:
    """The user is about to hear from another model, which may not know the conversation."""
    model = stage.variables(plan).get(MODEL)
    next_try = f"{plan.driver}{f' with {model}' if model else ''}" if plan.driver else "a fallback's command"
    return stage.run.secrets.redact(f"{cause}\nTrying {next_try}.")


async def _is_over_budget(stage: Stage) -> bool:
    from clawmini.service.spending import budgets

    runtime, caller = stage.runtime, stage.caller
    if objection := await runs.persistently(lambda: budgets.objection_to_a_run(runtime, caller.agent)):
        notice = Text(f"It is not tried again, because {objection}.")
        await _announce(stage, NoticePosted(caller.turn.id, caller.turn.subagent), notice)
    return bool(objection)


async def until_success(stage: Stage, chat: Chat | None) -> Attempt:
    """With no `chat`, it is an aside: it resumes no conversation, and leaves none to resume."""
    turn, run = stage.caller.turn, stage.run
    links: dict[str, Link] = {}
    first: Attempt | None = None
    attempt: Attempt | None = None
    announced = 0
    for number, plan in enumerate(plans.with_retries(stage.caller.agent.file)):
        if attempt and stage.caller.agent.file.budget and await _is_over_budget(stage):
            return attempt
        if attempt and attempt.error and plan.number != announced:
            announced = plan.number
            await _announce(stage, NoticePosted(turn.id, turn.subagent), Text(_handover(stage, attempt.error, plan)))
        if plan.delay_ms:
            await _announce(stage, TurnDelayed(turn.id, turn.session, number, plan.delay_ms, turn.subagent))
            await asyncio.wait([run.stop], timeout=min(plan.delay_ms / 1000, run.seconds_left))
        if plan.driver and not plan.commands.new:
            from clawmini.service.running import driving, reporting

            unlinked = Link(turn.agent, turn.session, plan.driver, "")
            link = links.get(plan.driver) or (chat and chat.link(turn.agent, turn.session, plan.driver)) or unlinked
            reporter = (reporting.Reporter if chat else reporting.Aside)(stage.runtime, stage.caller, link)
            attempt, links[plan.driver] = await driving.drive(stage, plan, reporter), reporter.link
        else:
            attempt = await _by_command(stage, plan)
        first = first or attempt
        if attempt.succeeded or attempt.exit.how not in ("exited", "unstarted"):
            return attempt
    assert first is not None
    assert attempt is not None
    if first.error and attempt.error and first.failure != attempt.failure:
        attempt.error = f"{first.error}\n\nThe last fallback failed too. {attempt.error}"
    return attempt


async def _by_command(stage: Stage, plan: Plan) -> Attempt:
    is_new = "SESSION_ID" not in stage.above
    command = (None if is_new else plan.commands.append) or plan.commands.new
    if not command:
        agent_id = stage.caller.agent.id
        path = stage.runtime.workspace.agent_file(agent_id)
        raise SettingsError(f"The agent {agent_id!r} has no command to run. Set commands.new in {path}, or a driver.")
    ended = await stage.execute(plan, command, stage.message_file, is_main=True)
    attempt = Attempt(command, ended, ended.stdout)
    if reply := await _extract(stage, plan, attempt, "getMessageContent", plan.commands.get_message_content):
        attempt.reply, attempt.is_empty = reply, not reply.beginning.strip()
    if (
        is_new
        and not has_scratch_home(stage.caller)
        and (found := await _extract(stage, plan, attempt, "getSessionId", plan.commands.get_session_id))
    ):
        external_id = found.text().strip()
        if len(external_id) > _LONGEST_SESSION_ID or "\0" in external_id:
            attempt.remarks += "\ngetSessionId printed something that cannot be an id, so it was not saved."
        else:
            attempt.external_id = external_id
    return attempt


async def _extract(stage: Stage, plan: Plan, attempt: Attempt, name: str, command: str | None) -> Capture | None:
    if not command or not attempt.succeeded:
        return None
    ended = await stage.execute(plan, command, attempt.exit.stdout.file())
    if ended.succeeded:
        return ended.stdout
    if ended.how in ("exited", "unstarted"):
        attempt.remarks += f"\n{name} {ended.describe()}. {ended.stderr.text(2000).strip()}".rstrip()
    else:
        attempt.exit.how, attempt.exit.error = ended.how, ended.error
    return None
