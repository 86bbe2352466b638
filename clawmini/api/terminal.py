"""The user API's routes for a status line and a shell's history. Their code loads at the first call."""

from aiohttp import web

from clawmini.api.http import RUNTIME, answer, chat_in_path
from clawmini.api.streaming import server_sent
from clawmini.service.talk import transcript

routes = web.RouteTableDef()


@routes.get("/api/chats/{chat}/overview")
async def get_overview(request: web.Request) -> web.Response:
    from clawmini.service.talk import overview

    return answer(await overview.of_chat(request.app[RUNTIME], chat_in_path(request)))


@routes.get("/api/chats/{chat}/shell-commands")
async def stream_shell_commands(request: web.Request) -> web.StreamResponse:
    from clawmini.service.talk import shell_history

    runtime, chat_id = request.app[RUNTIME], chat_in_path(request)
    last = request.headers.get("Last-Event-ID") or request.query.get("since")
    after, _ = transcript.place_of(last) if last else await transcript.end_of(runtime, chat_id)
    return await server_sent(request, shell_history.follow(runtime, chat_id, after))
