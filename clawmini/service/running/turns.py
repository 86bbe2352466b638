"""A turn from its claim to its end."""

import asyncio
import contextlib
import functools
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
import structlog

from clawmini.config.agents import Agent
from clawmini.config.manifest import Outfit, kind_of
from clawmini.config.schema import seconds
from clawmini.core import events as e
from clawmini.core import limits, subagents, text, turns
from clawmini.core.ask_mode import REMINDER
from clawmini.core.content import Action, Brief, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.errors import Damaged, Refused
from clawmini.core.state import Chat, Turn
from clawmini.core.streams import chat_stream, directory_stream
from clawmini.sandbox.confinement import Network, Shown
from clawmini.sandbox.runner import Run
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.running import attempts, claims, egress, lite, placing, runs
from clawmini.service.running.stage import Attempt, Stage, has_scratch_home
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import quiet_hours, session_timeout
from clawmini.service.talk import outcomes
from clawmini.service.talk.prompts import Prompt, as_blocks, prompts_of
from clawmini.store.heartbeats import Heartbeat
from clawmini.store.journal import Transaction
from clawmini.store.log import Lost

SOCKET_NAME = "api.sock"
_STDERR_IN_CAUSE = 1000

logger = structlog.get_logger()


class Access(NamedTuple):
    token: str
    tcp_url: str | None

    def url(self, agent: Agent, shown: Shown) -> str:
        over_tcp = self.tcp_url if agent.environment.kind != "bubblewrap" else None
        return over_tcp or f"unix://{shown.inside(agent)}/{SOCKET_NAME}"


class AgentDoor(Protocol):
    def serve(self, caller: Caller, socket: Path) -> AbstractAsyncContextManager[Access]: ...


class _Cast(NamedTuple):
    agent: Agent
    outfit: Outfit


class Ending(NamedTuple):
    outcome: e.TurnOutcome
    result: TurnResult
    exit_code: int | None = None
    external_id: str | None = None
    failure: e.Failure | None = None


async def run_turn(runtime: Runtime, door: AgentDoor, chat_id: str, turn_id: int) -> None:
    """Run the turn if it is due and nobody else has it. One process must not call this twice at once for a turn."""
    stream = chat_stream(chat_id)
    turn = (await runtime.journal.state_at(stream, turn_id + 1)).turns.get(turn_id)
    turn = turn or (await runtime.journal.state(stream)).turns.get(turn_id)
    if turn is None or turn.worker is not None:
        return
    cast: _Cast | Refused
    try:
        settings = runtime.settings.current()
        cast = _Cast(settings.agent(turn.agent), settings.manifest.outfit(turn.agent, kind_of(turn)))
    except Refused as refusal:
        cast = refusal
    confirm = claims.confirming(runtime, chat_id, lambda now: turns.owned(now, turn_id, runtime.worker))
    chat = await runs.persistently(lambda: _claim(runtime, chat_id, turn_id, cast))
    if (turn := turns.owned(chat, turn_id, runtime.worker)) is None:
        return

    def must_stop(now: Chat) -> bool:
        mine = turns.owned(now, turn_id, runtime.worker)
        return mine is None or mine.stop is not None

    async with runs.claimed(runtime, Heartbeat(chat_id, "turn", str(turn_id), runtime.worker), must_stop) as stop:
        try:
            if isinstance(cast, Refused):
                raise cast
            placed, brief = await runs.persistently(
                functools.partial(placing.for_turn, runtime, chat_id, chat, turn, cast.agent)
            )
            caller = Caller(chat_id, turn, placed, runs.secrets_of(runtime, placed))
            ending = await _work(runtime, door, caller, chat, brief, cast.outfit, stop, confirm)
        except Damaged:
            raise
        except (Refused, OSError) as error:
            ending = Ending("failed", TurnResult(error=f"The turn could not run. {error}"))
        except Exception as error:
            logger.exception("turn_broke")
            ending = Ending(
                "crashed", TurnResult(error=f"clawmini broke ({type(error).__name__}). See `clawmini logs`.")
            )
        closing = functools.partial(_end, turn_id, runtime.worker, ending)
        outcome = await runs.persistently(lambda: runtime.journal.decide(stream, runtime.actor, closing))
    logger.info("turn_ended", outcome=outcome, agent=turn.agent)


def _end(turn_id: int, worker: str, ending: Ending, chat: Decision[Chat]) -> e.TurnOutcome:
    turn = chat.state.turns.get(turn_id)
    if turn and turn.stop and ending.outcome != "succeeded":
        ending = Ending(turn.stop, msgspec.structs.replace(ending.result, error=f"The turn was {turn.stop}."))
    turns.end(chat, turn_id, worker, *ending)
    return ending.outcome


async def _claim(runtime: Runtime, chat_id: str, turn_id: int, cast: _Cast | Refused) -> Chat:
    """Start the turn, and take its directory from whichever chat had it, in one append."""

    async def plan(chat: Decision[Chat], transaction: Transaction) -> Chat:
        if await quiet_hours.put_off(runtime, chat, turn_id):
            return chat.state
        if isinstance(cast, Refused):  # It is claimed only to be told why it cannot run.
            turns.start(chat, turn_id, runtime.worker, "", "")
            return chat.state
        agent, outfit = cast
        path = runtime.workspace.relative(agent.directory)
        directory = await transaction.open(directory_stream(path))
        holder = directory.state.chat
        if holder not in (None, chat_id):
            with contextlib.suppress(Damaged):  # A damaged chat's turns are being killed.
                if turns.works_in((await transaction.open(chat_stream(str(holder)))).state, path):
                    return chat.state
        if agent.file.budget:
            from clawmini.service.spending import budgets

            if not await budgets.admit(runtime, chat, directory, agent, turn_id):
                return chat.state
        environment = placing.placed(agent, chat.state, turn_id).environment
        if turns.start(chat, turn_id, runtime.worker, path, environment.name, outfit.tools) and holder != chat_id:
            directory.emit(e.DirectoryTaken(chat_id))
        return chat.state

    return await runtime.journal.transact(chat_stream(chat_id), runtime.actor, plan)


async def _read_prompt(runtime: Runtime, stream: str, turn: Turn, agent: Agent) -> tuple[Prompt, str | None]:
    """The turn's message, and the callback that gets it in place of the agent's command."""
    try:
        prompts = await prompts_of(runtime, stream, turn, agent)
        callback = (await runtime.log.content_at(stream, turn.callback, Action)).callback if turn.callback else None
    except Lost as lost:
        await runtime.journal.states.report(lost.flaw)
        raise
    if len(prompts) == 1:
        return prompts[0], callback
    voice = tuple(note for prompt in prompts for note in prompt.voice)
    source = next((prompt.source for prompt in prompts if prompt.source == "shell"), None)
    return Prompt(as_blocks([prompt.text for prompt in prompts]), {}, voice, source), None


def _is_in_ask_mode(chat: Chat, caller: Caller) -> bool:
    """A research subagent is read-only too, and has that from its profile."""
    subagent = subagents.of_turn(chat, caller.turn)
    return caller.is_read_only and not (subagent and subagent.origin.profile)


async def _work(
    runtime: Runtime,
    door: AgentDoor,
    caller: Caller,
    chat: Chat,
    brief: Brief,
    outfit: Outfit,
    stop: asyncio.Future[None],
    confirm: claims.Confirm,
) -> Ending:
    agent, turn, stream = caller.agent, caller.turn, chat_stream(caller.chat)
    await runs.prepare(runtime, agent)
    prompt, callback = await runs.persistently(lambda: _read_prompt(runtime, stream.name, turn, agent))
    prompt = await session_timeout.with_summary(runtime, caller.chat, chat, turn, prompt)
    if not callback and _is_in_ask_mode(chat, caller):
        prompt = prompt._replace(text=f"{REMINDER}\n\n{prompt.text}")
    timeout = seconds(agent.file.timeout) if agent.file.timeout else limits.TURN_SECONDS
    await confirm()

    with runs.new_run(runtime, timeout, caller.secrets, stop) as run:
        run.confirm = confirm
        async with (
            door.serve(caller, run.folder / SOCKET_NAME) as access,
            egress.for_turn(runtime, caller, run, chat.capture) as network,
        ):
            external_id = chat.external_id(turn.agent, turn.session)
            stage = _stage(runtime, caller, run, prompt, external_id, access, network, brief, outfit)
            if prompt.voice and (command := runtime.settings.current().file.transcribe):
                from clawmini.service.running.transcribing import transcripts

                prompt = prompt._replace(text=prompt.text + await transcripts(stage, command, prompt.voice))
                stage = _stage(runtime, caller, run, prompt, external_id, access, network, brief, outfit)
            if callback:
                attempt = await attempts.callback(stage, callback)
            elif turn.routine == e.COMMIT:
                from clawmini.service.running import committing

                attempt = await committing.draft(stage, chat, prompt.text)
            else:
                attempt = await attempts.until_success(stage, chat)
        return await _ending(runtime, agent, run, attempt, timeout)


def _stage(
    runtime: Runtime,
    caller: Caller,
    run: Run,
    prompt: Prompt,
    external_id: str | None,
    access: Access,
    network: Network,
    brief: Brief,
    outfit: Outfit,
) -> Stage:
    agent = caller.agent
    shown = Shown("turn", run.folder)
    message_file, message = run.folder / "message", prompt.text.encode()
    message_file.write_bytes(message)
    path_inside = f"{shown.inside(agent)}/{message_file.name}"
    in_variable = prompt.text.replace("\0", "?")
    if len(message) > limits.MESSAGE_IN_VARIABLE_BYTES:
        in_variable = f"The message is too long for this variable. Read it from the file {path_inside}"

    above = {**prompt.env, "CLAW_MESSAGE_FILE": path_inside, "CLAW_MESSAGE_SOURCE": prompt.source or caller.turn.source}
    if external_id and not has_scratch_home(caller):
        above["SESSION_ID"] = external_id
    if caller.is_read_only:
        above["CLAW_READ_ONLY"] = "1"
    if caller.turn.subagent:
        above["CLAW_SUBAGENT_ID"] = caller.turn.subagent.id
    if brief.instructions:
        (run.folder / "profile").write_bytes(brief.instructions.encode())
        above["CLAW_PROFILE_FILE"] = f"{shown.inside(agent)}/profile"
    above["CLAW_TURN_KIND"], above["CLAW_SKILLS"] = outfit.kind, " ".join(skill.name for skill in outfit.skills)
    if outfit.persona_text:
        (run.folder / "persona").write_bytes(outfit.persona_text.encode())
        above["CLAW_PERSONA_FILE"] = f"{shown.inside(agent)}/persona"
    for standard, pointer, own_name, value in (
        ("CLAW_API_URL", "CLAW_LITE_URL_VAR", agent.file.api_url_env_var, access.url(agent, shown)),
        ("CLAW_API_TOKEN", "CLAW_LITE_API_VAR", agent.file.api_token_env_var, access.token),
    ):
        above |= {pointer: own_name, own_name: value} if own_name else {standard: value}
    tools = Shown("bin", lite.tools_folder(runtime.workspace))
    below = {"CLAW_CLI_MESSAGE": in_variable}
    return Stage(runtime, caller, run, message_file, below, above, shown, tools, network, outfit, brief.instructions)


async def _ending(runtime: Runtime, agent: Agent, run: Run, attempt: Attempt, timeout: float) -> Ending:
    ended = attempt.exit
    stdout, stderr = await runs.stored(runtime, ended.stdout), await runs.stored(runtime, ended.stderr)
    reply = attempt.reply.text().strip()
    if attempt.reply.size > limits.REPLY_BYTES:
        blob = (stdout if attempt.reply is ended.stdout else await runs.stored(runtime, attempt.reply)).blob
        reply += outcomes.cut_note(attempt.reply.size, limits.REPLY_BYTES, blob)
    outcome, error = _judge(attempt, timeout)
    result = TurnResult(
        stdout=stdout,
        stderr=msgspec.structs.replace(stderr, text=stderr.text + attempt.remarks),
        error=error,
        reply=reply,
        command=run.secrets.redact(attempt.command),
        directory=runtime.workspace.relative(agent.directory),
    )
    return Ending(outcome, result, ended.shell_code, attempt.external_id, attempt.failure)


def _judge(attempt: Attempt, timeout: float) -> tuple[e.TurnOutcome, str]:
    ended = attempt.exit
    if attempt.succeeded:
        return "succeeded", ""
    if attempt.failure:
        return "timed_out" if attempt.failure == "silent" else "failed", attempt.error
    if ended.how == "timed_out":
        return "timed_out", f"The turn timed out after {text.duration(timeout)}. The agent's `timeout` sets this limit."
    if ended.how == "stopped":
        return "crashed", f"The turn was cut off, because {runs.SHUT_DOWN}."
    if ended.how == "lost":
        return "crashed", f"The turn {ended.error}."
    if attempt.is_empty:
        return "failed", "The turn failed: getMessageContent found no reply in the agent's output."
    complaint = ended.stderr.text().strip()
    complaint = complaint if len(complaint) <= _STDERR_IN_CAUSE else f"…{complaint[-_STDERR_IN_CAUSE:]}"
    return "failed", f"The turn failed: the agent's command {ended.describe()}.\n{complaint}".rstrip()
