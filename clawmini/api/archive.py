"""The user API's routes for archiving and erasing. The work is rare, so its code is imported late."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, answer, body, chat_in_path, number
from clawmini.api.streaming import json_lines, with_progress
from clawmini.core import limits

routes = web.RouteTableDef()

Progress = Callable[[int], None]


class Erasure(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt `dryRun` must not erase anything."""

    events: list[str] = []
    dry_run: bool = False


async def _in_steps(request: web.Request, work: Callable[[Progress], Awaitable[Any]]) -> web.StreamResponse:
    return await json_lines(request, with_progress(work, await request.app[RUNTIME].log.feed_head()))


@routes.post("/api/audit/archive")
async def archive(request: web.Request) -> web.StreamResponse:
    from clawmini.store.mover import Mover

    runtime, everything = request.app[RUNTIME], bool(number(request, "all", 0))

    async def work(progress: Progress) -> dict[str, int]:
        moved = await Mover(runtime.journal, progress).archive(everything=everything)
        archived, files = runtime.log.archive.end(), len(runtime.log.archive.files())
        return {"moved": moved, "archived": archived, "files": files, "left": await runtime.log.feed_head() - archived}

    return await _in_steps(request, work)


@routes.post("/api/audit/erase")
async def erase(request: web.Request) -> web.StreamResponse:
    from clawmini.service.auditing import erasing

    runtime, asked = request.app[RUNTIME], await body(request, Erasure, limits.MIB)
    if asked.dry_run:
        return answer(await erasing.plan(runtime, asked.events))
    return await _in_steps(
        request, lambda progress: erasing.erase_events(runtime, actor_of(request), asked.events, progress)
    )


@routes.post("/api/chats/{chat}/erase")
async def erase_chat(request: web.Request) -> web.StreamResponse:
    from clawmini.service.auditing import erasing

    runtime, chat_id = request.app[RUNTIME], chat_in_path(request)
    if (await body(request, Erasure, limits.MIB)).dry_run:
        return answer(await erasing.chat_plan(runtime, chat_id))
    return await _in_steps(request, lambda progress: erasing.erase_chat(runtime, actor_of(request), chat_id, progress))
