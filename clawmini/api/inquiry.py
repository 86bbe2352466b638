"""The user API's routes for questions about the log, and for bundles. Their code is loaded when it is first needed."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from aiohttp import web

from clawmini.api.http import RUNTIME, answer, body, chosen_chat, number
from clawmini.api.streaming import json_lines, with_progress
from clawmini.config.workspace import check_chat_id
from clawmini.core import limits

routes = web.RouteTableDef()

_RULES_BODY = 16 * limits.MIB


class Choice(msgspec.Struct, forbid_unknown_fields=True):
    chats: list[str] = []


def _several(request: web.Request, name: str) -> tuple[str, ...]:
    """They may be repeated, or have commas between them."""
    return tuple(filter(None, (word.strip() for given in request.query.getall(name, ()) for word in given.split(","))))


@routes.get("/api/audit/log")
async def get_log(request: web.Request) -> web.StreamResponse:
    from clawmini.service.auditing.inquiry import timeline

    query = timeline.Query(
        chat=chosen_chat(request),
        kinds=_several(request, "kind"),
        actors=_several(request, "actor"),
        since=request.query.get("since"),
        until=request.query.get("until"),
        grep=request.query.get("grep", ""),
        last=number(request, "limit", 0),
        follow=request.query.get("follow", "0") not in ("0", "false"),
        progress=request.query.get("progress", "0") not in ("0", "false"),
    )
    return await json_lines(request, await timeline.events(request.app[RUNTIME], query))


@routes.get("/api/audit/explain")
async def explain(request: web.Request) -> web.Response:
    from clawmini.service.auditing.inquiry.explain import explain

    return answer(await explain(request.app[RUNTIME], request.query.get("id", "")))


@routes.get("/api/audit/state")
async def get_state(request: web.Request) -> web.Response:
    from clawmini.service.auditing.inquiry.moment import state_at

    return answer(await state_at(request.app[RUNTIME], request.query.get("at", "now"), chosen_chat(request)))


@routes.get("/api/audit/replay")
async def replay(request: web.Request) -> web.StreamResponse:
    from clawmini.service.auditing.inquiry.replay import steps

    runtime, query = request.app[RUNTIME], request.query
    chat_id = chosen_chat(request) or runtime.settings.current().default_chat
    return await json_lines(request, await steps(runtime, chat_id, query.get("since"), query.get("until")))


@routes.post("/api/audit/what-if")
async def try_rules(request: web.Request) -> web.StreamResponse:
    from clawmini.service.auditing.inquiry import what_if

    question = await body(request, what_if.Question, _RULES_BODY)
    if question.chat is not None:
        check_chat_id(question.chat)
    trial = await what_if.prepare(request.app[RUNTIME], question)
    return await json_lines(request, with_progress(trial.run, trial.total))


@routes.get("/api/audit/key")
async def get_key(request: web.Request) -> web.Response:
    from clawmini.service.auditing.bundles import signing

    key = (await asyncio.to_thread(signing.private_key, request.app[RUNTIME].workspace)).public_key()
    return answer({"algorithm": "Ed25519", "publicKey": signing.as_line(key), "pem": signing.as_pem(key)})


@routes.post("/api/audit/export")
async def export_chats(request: web.Request) -> web.StreamResponse:
    """The bundle travels within the lines of progress, so the server keeps no copy, and a late failure can be told."""
    from clawmini.service.auditing.bundles.export import prepare

    export = await prepare(request.app[RUNTIME], (await body(request, Choice, limits.MIB)).chats)

    async def lines() -> AsyncGenerator[dict[str, Any], None]:
        async for data in export.data():
            yield {"done": export.done, "total": export.total, "data": data}
        yield {"result": {"chats": export.chat_ids, "events": export.total, "publicKey": export.public_key}}

    return await json_lines(request, lines())
