"""An agent as it runs one turn: in which environment, with which variables, and whether it may."""

import dataclasses

import msgspec

from clawmini.agents.plans import MODEL
from clawmini.config.agents import Agent
from clawmini.config.environments import NONE, Environment
from clawmini.config.settings import Settings
from clawmini.core import subagents
from clawmini.core.content import Brief
from clawmini.core.errors import Forbidden
from clawmini.core.events import Restrictions
from clawmini.core.state import Chat, Turn
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime


def placed(agent: Agent, chat: Chat, turn_id: int) -> Agent:
    """In the same directory but in no sandbox, if the user has turned that off."""
    turn = chat.turns.get(turn_id)
    if turn is None or not chat.lifts_sandbox_for(turn):
        return agent
    return dataclasses.replace(agent, environment=Environment(NONE, "none", agent.environment.mapped))


def check_enforceable(agent: Agent, restrictions: Restrictions | None) -> None:
    if restrictions and restrictions.read_only and agent.environment.kind in ("none", "prefix"):
        raise Forbidden(
            f"This needs a read-only directory, and the agent {agent.id} runs in the environment "
            f"{agent.environment.name!r}, which cannot give it one. The user can move the agent into the sandbox, "
            "with `clawmini environments enable bubblewrap --path DIRECTORY`. In ask mode, /ask off lifts the need."
        )


def delegate(settings: Settings, owner: str, agent_id: str) -> Agent:
    """The agent of a subagent. Another agent has other rights, so the settings must allow the caller to name it."""
    if agent_id != owner and agent_id not in settings.file.may_spawn.get(owner, ()):
        raise Forbidden(
            f"The agent {owner} may not use the agent {agent_id[:80]!r}. The user can allow that with "
            f'"maySpawn": {{"{owner}": ["{agent_id[:80]}"]}} in .clawmini/settings.json.'
        )
    return settings.agent(agent_id)


async def _as_subagent(runtime: Runtime, stream: str, chat: Chat, turn: Turn, agent: Agent) -> tuple[Agent, Brief]:
    """With `subagentEnv` and its profile's model. The right to it is checked again, since a turn may wait long."""
    subagent = subagents.of_turn(chat, turn)
    if subagent is None:
        raise Forbidden("Its subagent is gone.")
    delegate(runtime.settings.current(), subagent.origin.owner, agent.id)
    brief = await runtime.log.content_at(stream, subagent.spawned, Brief) if subagent.origin.profile else Brief()
    env = {**agent.file.env, **agent.file.subagent_env}
    if brief.model:
        env[MODEL] = agent.file.model_shorthands.get(brief.model, brief.model)
    return dataclasses.replace(agent, file=msgspec.structs.replace(agent.file, env=env)), brief


async def for_turn(runtime: Runtime, chat_id: str, chat: Chat, turn: Turn, agent: Agent) -> tuple[Agent, Brief]:
    check_enforceable(agent, turn.restrictions)
    if turn.subagent:
        return await _as_subagent(runtime, chat_stream(chat_id).name, chat, turn, agent)
    return placed(agent, chat, turn.id), Brief()
