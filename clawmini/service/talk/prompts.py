"""What a turn's agent is given, from the events that called for the turn."""

from typing import Literal, NamedTuple

from clawmini.config.agents import Agent
from clawmini.config.schema import resolved
from clawmini.core import events as e
from clawmini.core.content import File, JobOrders, Message, Text
from clawmini.core.state import Turn
from clawmini.service.runtime import Runtime
from clawmini.service.talk.outcomes import outcome_of
from clawmini.store.entries import Entry


class Prompt(NamedTuple):
    """`voice` has its voice notes. A `source` is more exact than the turn's own."""

    text: str
    env: dict[str, str]
    voice: tuple[File, ...] = ()
    source: e.Source | Literal["shell"] | None = None


def as_blocks(messages: list[str]) -> str:
    return "\n\n".join(f"<message>\n{message}\n</message>" for message in messages)


async def _job_prompt(runtime: Runtime, entry: Entry, fired: e.JobFired) -> Prompt:
    orders = await runtime.log.content_at(entry.record.stream, fired.added, JobOrders)
    gathered = runtime.log.content(entry, Text).text if entry.envelope.content else ""
    env = {**resolved(orders.env, runtime.host_variables), "CLAW_JOB_ID": fired.job}
    return Prompt("\n\n".join(filter(None, [orders.message, gathered])), env, source="observer" if gathered else None)


async def prompts_of(runtime: Runtime, stream: str, turn: Turn, agent: Agent) -> list[Prompt]:
    prompts = []
    for seq in turn.prompts:
        entry = await runtime.log.entry(stream, seq)
        if isinstance(entry.record.event, e.RequestEvent):
            outcome = await outcome_of(runtime, entry, agent)
            env = {"CLAW_REQUEST_ID": outcome.id, "CLAW_REQUEST_STATUS": outcome.status}
            if outcome.exit_code is not None:
                env["CLAW_REQUEST_EXIT_CODE"] = str(outcome.exit_code)
            prompts.append(Prompt(outcome.message, env))
        elif isinstance(entry.record.event, e.SubagentEnded):
            from clawmini.service.subagents import subagent_results

            prompts.append(await subagent_results.prompt_of(runtime, entry))
        elif isinstance(entry.record.event, e.JobFired):
            prompts.append(await _job_prompt(runtime, entry, entry.record.event))
        else:
            message = runtime.log.content(entry, Message)
            voice = tuple(message.files[at] for at in message.voice)
            said = message.text if message.prompt is None else message.prompt
            prompts.append(Prompt(said, message.env, voice, "shell" if message.is_shell_output else None))
    return prompts
