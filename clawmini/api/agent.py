"""The agent API. A worker serves it to each turn that it runs, on a socket and with a token that end with the turn."""

import contextlib
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec
import structlog
from aiohttp import web

from clawmini.api import delegation, hook, integrations, jobs, observers, oversight, skills, subagents, tiers
from clawmini.api.acceptor import Acceptor
from clawmini.api.callers import CALLERS, DOOR, call_of, token_of
from clawmini.api.http import RUNTIME, Handler, answer, body, number, refusals
from clawmini.config.schema import Api
from clawmini.core import limits
from clawmini.core.network import Destination
from clawmini.service.agent_side import agent_calls, agent_requests
from clawmini.service.agent_side.agent_calls import Caller
from clawmini.service.guard import guarding
from clawmini.service.running.turns import Access
from clawmini.service.runtime import Runtime

_BODY = 2 * limits.MESSAGE_BYTES

routes = web.RouteTableDef()


class Reply(msgspec.Struct):
    text: str = ""
    files: list[str] = []


class Tool(msgspec.Struct):
    name: str
    payload: Any = None


@web.middleware
async def _known_callers_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    caller = request.app[CALLERS].get(token_of(request))
    if caller is None:
        return answer({"error": "This token is not valid. A token ends with its turn.", "code": "unauthorized"}, 401)
    with structlog.contextvars.bound_contextvars(chat=caller.chat, turn=caller.turn.id):
        if caller.delegation:
            return await delegation.only_the_hook(request, caller.delegation)
        route = request.match_info.route
        if request.method != "POST" and route.resource and (tier := tiers.tier_of(route.handler)):
            await guarding.note_reading(*call_of(request), f"{request.method} {route.resource.canonical}", tier)
        return await handler(request)


@routes.post("/api/agent/reply")
@tiers.autonomous
async def reply(request: web.Request) -> web.Response:
    call, given = call_of(request), await body(request, Reply, _BODY)
    await agent_calls.reply(*call, given.text, given.files)
    return answer({})


@routes.post("/api/agent/tool")
@tiers.autonomous
async def tool(request: web.Request) -> web.Response:
    call, given = call_of(request), await body(request, Tool, _BODY)
    await agent_calls.tool(*call, given.name, given.payload)
    return answer({})


@routes.post("/api/agent/fetch-pending")
@tiers.autonomous
async def fetch_pending(request: web.Request) -> web.Response:
    return answer({"messages": await agent_calls.fetch_pending(*call_of(request))})


@routes.get("/api/agent/history")
@tiers.autonomous
async def history(request: web.Request) -> web.Response:
    return answer(
        await agent_calls.history(*call_of(request), number(request, "limit", 20), request.query.get("before"))
    )


@routes.post("/api/agent/browser")
@tiers.autonomous
async def browse(request: web.Request) -> web.Response:
    from clawmini.service.running import browsing

    return answer({"run": await browsing.words_to_run(*call_of(request), await body(request, browsing.Command, _BODY))})


routes.get("/api/agent/docs")(skills.read_manual)


@routes.get("/api/agent/observations")
@tiers.autonomous
async def list_observations(request: web.Request) -> web.Response:
    return await observers.observations_for(request, await guarding.held_now(*call_of(request)))


@routes.get("/api/agent/policies")
@tiers.autonomous
async def list_policies(request: web.Request) -> web.Response:
    policies = agent_requests.policies(*call_of(request)).values()
    return answer([{"name": policy.name, "description": policy.description} for policy in policies])


@routes.get("/api/agent/policies/{name}")
@tiers.autonomous
async def show_policy(request: web.Request) -> web.Response:
    return answer(await agent_requests.show_policy(*call_of(request), request.match_info["name"]))


@routes.post("/api/agent/requests")
@tiers.approve
async def ask(request: web.Request) -> web.Response:
    return answer(await agent_requests.ask(*call_of(request), await body(request, agent_requests.Asking, _BODY)), 201)


@routes.post("/api/agent/requests/{id}/wait")
@tiers.autonomous
async def wait(request: web.Request) -> web.Response:
    return answer(await agent_requests.wait(*call_of(request), request.match_info["id"]))


@routes.post("/api/agent/requests/{id}/cancel")
@tiers.autonomous
async def withdraw(request: web.Request) -> web.Response:
    await agent_requests.withdraw(*call_of(request), request.match_info["id"])
    return answer({})


class AgentApi:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._callers: dict[str, Caller] = {}
        self._tcp: Acceptor | None = None
        self._tcp_url: str | None = None
        self.app = app = web.Application(middlewares=[refusals, _known_callers_only])
        app[RUNTIME], app[CALLERS], app[DOOR] = runtime, self._callers, self
        app.add_routes(routes)
        app.add_routes(subagents.agent_routes)
        app.add_routes(delegation.agent_routes)
        app.add_routes(jobs.agent_routes)
        app.add_routes(integrations.agent_routes)
        app.add_routes(oversight.agent_routes)
        app.add_routes(hook.agent_routes)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

    async def start(self, tcp: Api | None) -> None:
        await self._runner.setup()
        if tcp is None:
            return
        assert self._runner.server is not None
        try:
            self._tcp = Acceptor.on_port(tcp.host, tcp.port, self._runner.server)
        except OSError as error:
            # Only the worker that runs a turn knows its token, so a second worker needs a port of its own.
            finding = f"The agent API cannot listen on {tcp.host}:{tcp.port} ({error.strerror})"
            with contextlib.suppress(OSError):
                self._tcp = Acceptor.on_port(tcp.host, 0, self._runner.server)
            instead = f"port {self._tcp.port}" if self._tcp else "its socket alone"
            self._runtime.start_warnings.append(f"{finding}, and uses {instead}. Check `api` in the settings.")
        self._runtime.listeners.append(Destination("", tcp.port))
        if self._tcp:
            self._runtime.listeners.append(Destination("", self._tcp.port))
            host = f"[{tcp.host}]" if ":" in tcp.host else tcp.host
            self._tcp_url = f"{tcp.proxy_host or f'http://{host}'}:{self._tcp.port}"

    async def close(self) -> None:
        if self._tcp:
            self._tcp.close()
        await self._runner.cleanup()

    @contextlib.asynccontextmanager
    async def serve(self, caller: Caller, socket: Path) -> AsyncIterator[Access]:
        assert self._runner.server is not None
        token = secrets.token_hex(24)
        with contextlib.closing(Acceptor.on_path(socket, self._runner.server)):
            self._callers[token] = caller
            try:
                yield Access(token, self._tcp_url)
            finally:
                del self._callers[token]
