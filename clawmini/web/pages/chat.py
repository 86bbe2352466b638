"""The chat page, and all that its script asks for."""

import asyncio
from collections import Counter

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer, chat_in_path, number
from clawmini.api.streaming import server_sent
from clawmini.config.workspace import check_chat_id
from clawmini.core import limits
from clawmini.core.commands import COMMANDS
from clawmini.core.errors import Conflict, NotFound, Refused
from clawmini.core.streams import chat_stream
from clawmini.service.talk import chats, messages
from clawmini.store.log import Duplicate
from clawmini.web import conversation, files, forms, rendering, rooms

_MESSAGE_BODY = 4 * limits.MESSAGE_BYTES  # A form spells a byte in three.
_EVENTS_AFTER_A_FIND = 12

routes = web.RouteTableDef()


def _is_debugging(request: web.Request) -> bool:
    return request.cookies.get("debug") == "on"


async def _html(stretch: conversation.Stretch) -> str:
    """In a thread, because hostile Markdown can be slow."""
    return await asyncio.to_thread(rendering.render, "items.html", items=stretch.items) if stretch.items else ""


@routes.get("/")
@routes.get("/chats")
async def last_chat(request: web.Request) -> web.Response:
    runtime, last = request.app[RUNTIME], request.cookies.get("chat")
    chat_id = last if last in await chats.known(runtime) else runtime.settings.current().default_chat
    raise web.HTTPFound(f"/chats/{chat_id}")


@routes.post("/chats")
async def add_chat(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    with forms.about("name"):
        chat_id = check_chat_id(form.get("name", "").strip())
        if chat_id in await chats.known(runtime):
            raise Conflict(f"There is a chat {chat_id} already. Choose another name.")
    with forms.about("agent"):
        await asyncio.shield(chats.create(runtime, actor_of(request), chat_id, form.get("agent") or None))
    return forms.done(to=f"/chats/{chat_id}")


@routes.post("/chats/{chat}/delete")
async def delete_chat(request: web.Request) -> web.Response:
    await asyncio.shield(chats.delete(request.app[RUNTIME], actor_of(request), chat_in_path(request)))
    return forms.done(f"Deleted the chat {chat_in_path(request)}. Its events stay in the audit log.", to="/chats")


@routes.get("/chats/{chat}")
async def chat_page(request: web.Request) -> web.Response:
    """With `at`, it shows the chat around that event, and does not follow it. With `all`, it lists every chat."""
    runtime, chat_id, at = request.app[RUNTIME], chat_in_path(request), number(request, "at", 0)
    known, asking = await chats.known(runtime), Counter((await runtime.views.pending()).values())
    if chat_id not in known:
        raise NotFound(f"There is no chat {chat_id}.")
    ids = sorted(known, key=lambda name: known[name].last_message_at or 0, reverse=True)
    listed = {chat_id, *asking, *(ids if "all" in request.query else ids[: limits.WEB_CHATS_LISTED])}
    state, debug = await rooms.now(runtime, chat_id), _is_debugging(request)
    last = min(at + _EVENTS_AFTER_A_FIND, state["last"]) if at else state["last"]
    stretch = await conversation.stretch(runtime, chat_id, last + 1, debug=debug)
    own = dict.fromkeys(runtime.settings.expansion_names(), ("", "Your own text"))
    return await rendering.page(
        request,
        "chat.html",
        chat=chat_id,
        chat_ids=ids,
        chats=chats.described(runtime, {name: known[name] for name in ids if name in listed}),
        asking=asking,
        agents=sorted(runtime.settings.current().agents),
        commands=COMMANDS | {name: said for name, said in own.items() if name not in COMMANDS},
        state=state,
        at=at,
        last=last,
        older=stretch.older,
        items=await _html(stretch),
        debug=debug,
        limits=limits,
    )


@routes.get("/chats/{chat}/items")
async def list_items(request: web.Request) -> web.Response:
    before, after = number(request, "before", 0) or None, number(request, "after", 0)
    stretch = await conversation.stretch(
        request.app[RUNTIME],
        chat_in_path(request),
        before,
        after,
        debug=_is_debugging(request),
        whole="whole" in request.query,
    )
    html = (await _html(stretch)).encode(errors="backslashreplace").decode()
    response = answer({"html": html, "older": stretch.older})
    response.enable_compression()
    return response


@routes.get("/chats/{chat}/search")
async def search(request: web.Request) -> web.Response:
    words = request.query.get("words", "")[: limits.WEB_SEARCH_CHARACTERS]
    if not words.split():
        raise Refused("Type a word to look for.")
    before = number(request, "before", 0) or None
    finds, older = await conversation.search(request.app[RUNTIME], chat_in_path(request), words, before)
    return answer({"html": rendering.render("finds.html", chat=chat_in_path(request), finds=finds), "older": older})


@routes.get("/chats/{chat}/now")
async def get_state(request: web.Request) -> web.Response:
    return answer(await rooms.now(request.app[RUNTIME], chat_in_path(request)))


@routes.get("/chats/{chat}/events")
async def stream_state(request: web.Request) -> web.StreamResponse:
    return await server_sent(request, rooms.follow(request.app[RUNTIME], chat_in_path(request)))


@routes.post("/chats/{chat}/messages")
async def send_message(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request, _MESSAGE_BODY)
    uploads = form.getall("upload", [])
    incoming = messages.Incoming(form.get("message", ""), idempotency_key=form.get("key") or None)
    try:
        incoming.files = [runtime.workspace.relative(files.uploaded(runtime, upload_id)) for upload_id in uploads]
    except NotFound:
        # If only the answer to a first try was lost, that try has used the files up.
        if await _was_sent(request, incoming):
            return forms.shown("")
        raise
    with forms.about("message"):
        accepted = await asyncio.shield(messages.accept(runtime, actor_of(request), chat_in_path(request), incoming))
    for upload_id in uploads:
        files.discard(runtime, upload_id)
    return forms.shown("", " ".join(accepted.warnings))


async def _was_sent(request: web.Request, incoming: messages.Incoming) -> bool:
    try:
        if incoming.idempotency_key:
            await request.app[RUNTIME].log.check_unused(
                chat_stream(chat_in_path(request)).name, incoming.idempotency_key
            )
    except Duplicate:
        return True
    return False
