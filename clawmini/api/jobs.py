"""The routes for jobs, which are the same for the user and for an agent but for whose jobs they reach."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web

from clawmini.api import tiers
from clawmini.api.callers import call_of
from clawmini.api.http import RUNTIME, actor_of, answer, body, chat_in_path, number
from clawmini.core import limits
from clawmini.service.talk import chats

if TYPE_CHECKING:  # A server that has no jobs never loads their code.
    from clawmini.service.scheduling.jobs import Jobs

_BODY = 8 * limits.JOB_BYTES


class Run(msgspec.Struct):
    wait: bool = False


def _routes(base: str, jobs_of: Callable[[web.Request], Awaitable["Jobs"]], *, may_wait: bool) -> web.RouteTableDef:
    routes = web.RouteTableDef()

    @routes.get(base)
    @tiers.autonomous
    async def list_jobs(request: web.Request) -> web.Response:
        return answer(await (await jobs_of(request)).listing())

    @routes.post(base)
    @tiers.autonomous
    async def add(request: web.Request) -> web.Response:
        from clawmini.service.scheduling.job_definitions import Definition

        return answer(await (await jobs_of(request)).add(await body(request, Definition, _BODY)), 201)

    @routes.get(base + "/{job}")
    @tiers.autonomous
    async def show(request: web.Request) -> web.Response:
        return answer(await (await jobs_of(request)).show(request.match_info["job"]))

    @routes.delete(base + "/{job}")
    @routes.post(base + "/{job}/delete")
    @tiers.autonomous
    async def delete(request: web.Request) -> web.Response:
        name = request.match_info["job"]
        return answer({"id": name, "deleted": await (await jobs_of(request)).delete(name)})

    @routes.get(base + "/{job}/next")
    @tiers.autonomous
    async def coming(request: web.Request) -> web.Response:
        jobs, name = await jobs_of(request), request.match_info["job"]
        return answer(await jobs.coming(name, number(request, "count", 5), request.query.get("from")))

    @routes.post(base + "/{job}/run")
    @tiers.autonomous
    async def run(request: web.Request) -> web.Response:
        jobs, given = await jobs_of(request), await body(request, Run, _BODY)
        return answer(await jobs.run(request.match_info["job"], wait=given.wait and may_wait))

    @routes.post(base + "/{verb:pause|resume}")
    @routes.post(base + "/{job}/{verb:pause|resume}")
    @tiers.autonomous
    async def switch(request: web.Request) -> web.Response:
        jobs = await jobs_of(request)
        changed = await (jobs.pause if request.match_info["verb"] == "pause" else jobs.resume)(
            request.match_info.get("job")
        )
        return answer({jobs.chat_id: changed} if changed else {})

    return routes


async def _of_the_user(request: web.Request) -> "Jobs":
    from clawmini.service.scheduling.jobs import Jobs

    runtime, chat_id = request.app[RUNTIME], chat_in_path(request)
    if not (request.method == "POST" and request.match_info.keys() == {"chat"}):  # A new job makes its chat.
        await chats.require(runtime, chat_id)
    return Jobs(runtime, chat_id, actor_of(request))


async def _of_an_agent(request: web.Request) -> "Jobs":
    from clawmini.service.scheduling.jobs import Jobs

    return Jobs.of_agent(*call_of(request))


# An agent cannot wait for a job's turn, which may be queued behind its own.
agent_routes = _routes("/api/agent/jobs", _of_an_agent, may_wait=False)
user_routes = _routes("/api/chats/{chat}/cron", _of_the_user, may_wait=True)


@user_routes.post("/api/cron/{verb:pause|resume}")
async def switch_everywhere(request: web.Request) -> web.Response:
    from clawmini.service.scheduling import jobs

    on = request.match_info["verb"] == "resume"
    return answer(await asyncio.shield(jobs.switch_everywhere(request.app[RUNTIME], actor_of(request), on=on)))
