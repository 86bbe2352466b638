"""Who is calling the agent API."""

from aiohttp import web

from clawmini.api.http import RUNTIME
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.running.turns import AgentDoor
from clawmini.service.runtime import Runtime

CALLERS = web.AppKey("callers", dict[str, Caller])
DOOR = web.AppKey[AgentDoor]("door")


def token_of(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def call_of(request: web.Request) -> tuple[Runtime, Caller]:
    """What every use case for an agent begins with."""
    return request.app[RUNTIME], request.app[CALLERS][token_of(request)]
