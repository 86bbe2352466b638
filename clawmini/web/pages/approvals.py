"""The inbox of open requests, and the answers to a card wherever it stands."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer
from clawmini.core import limits
from clawmini.core.errors import Conflict, Damaged
from clawmini.core.request_kinds import KINDS
from clawmini.core.state import Request
from clawmini.core.streams import chat_stream
from clawmini.service.approvals import requests
from clawmini.web import cards, edits, files, forms, rendering

_CARDS_AT_FIRST = 8  # The page asks for the others itself.
_EDIT_BODY = 3 * (limits.REQUEST_FILES * limits.WEB_EDIT_BYTES + limits.MESSAGE_BYTES)  # A form spells a byte in three.

routes = web.RouteTableDef()


@routes.get("/waiting")
async def waiting(request: web.Request) -> web.Response:
    return answer(await rendering.waiting(request.app[RUNTIME]))


@routes.get("/approvals")
async def inbox(request: web.Request) -> web.Response:
    """The oldest comes first, so that a new one never moves the button that is about to be pressed."""
    runtime, pending, problems = request.app[RUNTIME], [], []
    await runtime.views.catch_up()
    for chat_id in set((await runtime.views.pending()).values()):
        try:
            pending += (await runtime.journal.state(chat_stream(chat_id))).pending
        except Damaged as damage:
            problems.append(str(damage))
    pending.sort(key=lambda it: (it.filed_at, it.opened))
    shown = [await cards.card_of(runtime, it) for it in pending[:_CARDS_AT_FIRST]]
    later = [it.id for it in pending[_CARDS_AT_FIRST:]]
    return await rendering.page(request, "approvals.html", cards=shown, later=later, problems=problems)


async def _named(request: web.Request) -> Request:
    return await cards.find(request.app[RUNTIME], request.match_info["id"])


@routes.get("/approvals/{id}")
async def whole_request(request: web.Request) -> web.Response:
    card = await cards.card_of(request.app[RUNTIME], await _named(request), whole=True)
    return await rendering.page(request, "request.html", card=card)


@routes.get("/approvals/{id}/card")
async def one_card(request: web.Request) -> web.Response:
    card = await cards.card_of(request.app[RUNTIME], await _named(request), whole="whole" in request.query)
    return rendering.fragment("card.html", card=card)


@routes.get("/approvals/{id}/editor")
async def editor(request: web.Request) -> web.Response:
    asked = await _named(request)
    editable = await edits.editable(request.app[RUNTIME], asked)
    is_command, most = KINDS[asked.filed.kind].is_command, limits.REQUEST_FILE_BYTES
    return rendering.fragment("editor.html", asked=asked, editable=editable, is_command=is_command, most=most)


async def _answered(request: web.Request, give: Callable[[], Awaitable[object]]) -> web.Response:
    """The card as it is afterwards. A stale one is no mistake of the form: it then says who got there first."""
    late = None
    try:
        await asyncio.shield(give())
    except Conflict as conflict:
        late = conflict
    card = await cards.card_of(request.app[RUNTIME], await _named(request))
    if late and card.request.status == "pending":
        raise late
    message = str(late or "")
    if late and card.answerer:
        verdict = "rejected" if card.request.status == "rejected" else "approved"
        message = f"Request {card.request.id} was already {verdict} {card.answerer}. Nothing was changed."
    return forms.shown(rendering.render("card.html", card=card), message)


@routes.post("/approvals/{id}/approve")
async def approve(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    scope = form.get("time", "") if form.get("scope") == "timed" else form.get("scope")

    async def give() -> None:
        await requests.approve(runtime, actor_of(request), request.match_info["id"], None, None, {}, scope)

    return await _answered(request, give)


@routes.post("/approvals/{id}/edit")
async def edit_and_approve(request: web.Request) -> web.Response:
    runtime, form, asked = request.app[RUNTIME], await forms.read(request, _EDIT_BODY), await _named(request)
    changes = edits.changes(runtime, await edits.editable(runtime, asked), form)
    with forms.about(changes.fields[0]) if len(changes.fields) == 1 else contextlib.nullcontext():
        response = await _answered(
            request, lambda: requests.approve(runtime, actor_of(request), asked.id, None, changes.args, changes.files)
        )
    for name, upload_id in form.items():
        if name.startswith("upload:"):
            files.discard(runtime, upload_id)
    return response


@routes.post("/approvals/{id}/reject")
async def reject(request: web.Request) -> web.Response:
    runtime, reason = request.app[RUNTIME], (await forms.read(request)).get("reason", "")
    return await _answered(
        request, lambda: requests.reject(runtime, actor_of(request), request.match_info["id"], None, reason)
    )
