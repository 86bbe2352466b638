"""The user API. Whoever can open its socket is the user, and nothing that they send says otherwise."""

import asyncio
from typing import cast, get_args

import msgspec
from aiohttp import web

from clawmini.api import (
    access,
    accounts,
    archive,
    audit,
    calendars,
    inquiry,
    integrations,
    jobs,
    observers,
    routines,
    skills,
    subagents,
    terminal,
    usage,
)
from clawmini.api.audience import Audiences
from clawmini.api.http import RUNTIME, actor_of, answer, body, chat_in_path, chosen_chat, number, refusals
from clawmini.api.streaming import server_sent
from clawmini.config.workspace import check_agent_id
from clawmini.core import limits
from clawmini.core.commands import COMMANDS
from clawmini.core.errors import NotFound, Refused
from clawmini.core.state import RequestStatus
from clawmini.service.admin import agent_admin
from clawmini.service.approvals import requests
from clawmini.service.monitoring import status
from clawmini.service.runtime import Runtime
from clawmini.service.talk import activity, chats, messages, receipts, transcript

_SMALL_BODY = limits.MIB
_MESSAGE_BODY = 7 * limits.MESSAGE_BYTES  # JSON spells a control character in six bytes.
_EDIT_BODY = 2 * limits.REQUEST_FILES * limits.REQUEST_FILE_BYTES

_AUDIENCES = web.AppKey("audiences", Audiences)

routes = web.RouteTableDef()


class NewChat(msgspec.Struct):
    id: str
    agent: str | None = None


class AgentChange(msgspec.Struct):
    id: str = ""
    directory: str | None = None
    template: str | None = None
    env: dict[str, str | bool] = {}


class Approval(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt key must not approve the request unedited. With `chatId`, it must be that chat's."""

    chat_id: str | None = None
    args: list[str] | None = None
    files: dict[str, bytes] = {}
    scope: str | None = None
    wait: bool = False


class Rejection(msgspec.Struct, rename="camel"):
    chat_id: str | None = None
    reason: str = ""


def application(runtime: Runtime) -> web.Application:
    app = web.Application(middlewares=[refusals])
    app[RUNTIME] = runtime
    mount(app)
    return app


def mount(app: web.Application) -> None:
    app[_AUDIENCES] = Audiences()
    app.add_routes(routes)
    app.add_routes(access.routes)
    app.add_routes(archive.routes)
    app.add_routes(audit.routes)
    app.add_routes(inquiry.routes)
    app.add_routes(integrations.user_routes)
    app.add_routes(accounts.routes)
    app.add_routes(calendars.routes)
    app.add_routes(observers.routes)
    app.add_routes(routines.routes)
    app.add_routes(skills.routes)
    app.add_routes(subagents.user_routes)
    app.add_routes(terminal.routes)
    app.add_routes(usage.routes)
    app.add_routes(jobs.user_routes)


@routes.get("/api/status")
async def get_status(request: web.Request) -> web.Response:
    return answer(await status.status(request.app[RUNTIME]))


@routes.get("/api/default-chat")
async def get_default_chat(request: web.Request) -> web.Response:
    return answer({"id": request.app[RUNTIME].settings.current().default_chat})


@routes.get("/api/commands")
async def list_commands(request: web.Request) -> web.Response:
    own = dict.fromkeys(request.app[RUNTIME].settings.expansion_names(), ("", "Your own text"))
    listed = {**own, **COMMANDS}.items()
    return answer([{"name": name, "arguments": arguments, "description": does} for name, (arguments, does) in listed])


# Agents


def _agent(request: web.Request, agent_id: str) -> agent_admin.AgentInfo:
    runtime = request.app[RUNTIME]
    for info in agent_admin.listing(runtime.workspace, runtime.settings.current()):
        if info.id == agent_id:
            return info
    raise NotFound(f"There is no agent {agent_id!r}. GET /api/agents lists them.")


@routes.get("/api/agents")
async def list_agents(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    return answer(agent_admin.listing(runtime.workspace, runtime.settings.current()))


@routes.post("/api/agents")
async def add_agent(request: web.Request) -> web.Response:
    new = await body(request, AgentChange, _SMALL_BODY)
    agent_admin.add(request.app[RUNTIME].workspace, new.id, directory=new.directory, template=new.template, env=new.env)
    return answer(_agent(request, new.id), 201)


@routes.get("/api/agents/{agent}")
async def get_agent(request: web.Request) -> web.Response:
    return answer(_agent(request, request.match_info["agent"]))


@routes.put("/api/agents/{agent}")
@routes.post("/api/agents/{agent}")
async def update_agent(request: web.Request) -> web.Response:
    change, agent_id = await body(request, AgentChange, _SMALL_BODY), request.match_info["agent"]
    agent_admin.update(request.app[RUNTIME].workspace, agent_id, directory=change.directory, env=change.env)
    return answer(_agent(request, agent_id))


@routes.delete("/api/agents/{agent}")
async def delete_agent(request: web.Request) -> web.StreamResponse:
    agent_admin.delete(request.app[RUNTIME].workspace, request.match_info["agent"])
    return await delete_sessions(request)


@routes.delete("/api/agents/{agent}/sessions")
async def delete_sessions(request: web.Request) -> web.Response:
    agent_id = check_agent_id(request.match_info["agent"])
    await asyncio.shield(chats.forget_sessions(request.app[RUNTIME], actor_of(request), agent_id))
    return answer({"id": agent_id})


# Chats


@routes.get("/api/chats")
async def list_chats(request: web.Request) -> web.Response:
    return answer(await chats.listing(request.app[RUNTIME]))


@routes.post("/api/chats")
async def add_chat(request: web.Request) -> web.Response:
    new = await body(request, NewChat, _SMALL_BODY)
    await chats.create(request.app[RUNTIME], actor_of(request), new.id, new.agent)
    return answer({"id": new.id}, 201)


@routes.delete("/api/chats/{chat}")
async def delete_chat(request: web.Request) -> web.Response:
    await asyncio.shield(chats.delete(request.app[RUNTIME], actor_of(request), chat_in_path(request)))
    return answer({"id": chat_in_path(request)})


@routes.get("/api/chats/{chat}")
async def get_transcript(request: web.Request) -> web.Response:
    runtime, query = request.app[RUNTIME], request.query
    await chats.require(runtime, chat_in_path(request))
    limit = number(request, "limit", 100)
    return answer(await transcript.tail(runtime, chat_in_path(request), limit, query.get("before"), query.get("since")))


@routes.post("/api/chats/{chat}/messages")
async def send_message(request: web.Request) -> web.Response:
    runtime, chat_id = request.app[RUNTIME], chat_in_path(request)
    incoming = await body(request, messages.Incoming, _MESSAGE_BODY)
    # A sender who hangs up cancels this handler, and must not leave the message half accepted.
    accepted = await asyncio.shield(messages.accept(runtime, actor_of(request), chat_id, incoming))
    return answer(await receipts.receipt(runtime, chat_id, accepted, wait=incoming.wait))


@routes.get("/api/chats/{chat}/stream")
async def stream_transcript(request: web.Request) -> web.StreamResponse:
    runtime, chat_id = request.app[RUNTIME], chat_in_path(request)
    last = request.headers.get("Last-Event-ID") or request.query.get("since")
    after = transcript.place_of(last) if last else await transcript.end_of(runtime, chat_id)
    return await server_sent(request, request.app[_AUDIENCES].follow(runtime, chat_id, after))


@routes.get("/api/chats/{chat}/typing")
async def stream_typing(request: web.Request) -> web.StreamResponse:
    return await server_sent(request, activity.heartbeats(request.app[RUNTIME], chat_in_path(request)))


@routes.get("/api/chats/{chat}/live")
async def stream_live_text(request: web.Request) -> web.StreamResponse:
    return await server_sent(request, activity.live_text(request.app[RUNTIME], chat_in_path(request)))


@routes.get("/api/chats/{chat}/state")
async def get_chat_state(request: web.Request) -> web.Response:
    return answer(await activity.now(request.app[RUNTIME], chat_in_path(request)))


# Requests


@routes.get("/api/requests")
async def list_requests(request: web.Request) -> web.Response:
    which, choices = request.query.get("status", "pending"), ("all", *get_args(RequestStatus))
    if which not in choices:
        raise Refused(f"`status` must be one of: {', '.join(choices)}.")
    limit = number(request, "limit", 1000)
    return answer(
        await requests.listing(request.app[RUNTIME], cast(requests.Which, which), chosen_chat(request), limit)
    )


@routes.get("/api/requests/{id}")
async def get_request(request: web.Request) -> web.Response:
    return answer(await requests.show(request.app[RUNTIME], request.match_info["id"]))


@routes.post("/api/requests/{id}/approve")
async def approve_request(request: web.Request) -> web.Response:
    runtime, given = request.app[RUNTIME], await body(request, Approval, _EDIT_BODY)
    typed_id = request.match_info["id"]
    approving = requests.approve(
        runtime, actor_of(request), typed_id, given.chat_id, given.args, given.files, scope=given.scope
    )
    approved = await asyncio.shield(approving)
    if not given.wait:
        return answer(approved)
    await requests.closed(runtime, approved.chat_id, approved.id)
    return answer(await requests.show(runtime, approved.id))


@routes.post("/api/requests/{id}/reject")
async def reject_request(request: web.Request) -> web.Response:
    given = await body(request, Rejection, _SMALL_BODY)
    rejecting = requests.reject(
        request.app[RUNTIME], actor_of(request), request.match_info["id"], given.chat_id, given.reason
    )
    return answer(await asyncio.shield(rejecting))
