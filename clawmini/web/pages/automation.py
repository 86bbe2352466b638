"""What runs without being asked: jobs, routines, subagents and observations."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from clawmini.api.http import RUNTIME, actor_of, chosen_chat
from clawmini.config import timing
from clawmini.config.workspace import check_chat_id
from clawmini.core.errors import Damaged, NotFound
from clawmini.service.observing import observers
from clawmini.service.scheduling import routine_admin
from clawmini.service.scheduling.job_definitions import Definition, When, check_job_id
from clawmini.service.scheduling.jobs import Jobs
from clawmini.service.subagents import subagent_views
from clawmini.service.talk import chats
from clawmini.web import forms, rendering

routes = web.RouteTableDef()

_OBSERVATIONS = 20
_ENDED_SUBAGENTS = 10


@routes.get("/automation")
async def show(request: web.Request) -> web.Response:
    runtime, jobs, damaged = request.app[RUNTIME], [], []
    known = await chats.known(runtime)
    for chat_id in (name for name, summary in known.items() if summary.is_automated):
        try:
            jobs += [{**job, "chatId": chat_id} for job in await Jobs(runtime, chat_id, actor_of(request)).listing()]
        except Damaged as damage:
            damaged.append(str(damage))
    routines = await routine_admin.listing(runtime, actor_of(request))
    as_routines = {(routine["chatId"], routine["id"]) for routine in routines}
    subagents = (await subagent_views.listing(runtime, None))[::-1]
    ended = [one for one in subagents if one.status != "active"]
    settings = runtime.settings.current()
    return await rendering.page(
        request,
        "automation.html",
        chats=list(known),
        default_chat=settings.default_chat,
        zone=timing.user_zone(settings.file).key,
        damaged=damaged,
        jobs=[job for job in jobs if (job["chatId"], job["id"]) not in as_routines],
        routines=routines,
        subagents=[one for one in subagents if one.status == "active"] + ended[:_ENDED_SUBAGENTS],
        observations=(await observers.observations(runtime, _OBSERVATIONS, only_new=False))[::-1],
    )


@routes.post("/automation/add-job")
async def add_job(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    name, kind = form.get("name", "").strip(), form.get("kind", "")
    with forms.about("chat"):
        await chats.require(runtime, chat_id := check_chat_id(form.get("chat", "")))
    jobs = Jobs(runtime, chat_id, actor_of(request))
    with forms.about("name"):
        check_job_id(name)
    if any(job["id"] == name for job in await jobs.listing()):
        raise forms.Mistake("name", f"The chat {chat_id} has a job {name} already. Choose another name, or delete it.")
    if not form.get("message", "").strip():
        raise forms.Mistake("message", "Write what the agent is to do each time.")
    when = When(**{kind: form.get("when", "").strip()}) if kind in When.__struct_fields__ else When()
    with forms.about("when"):
        await jobs.add(Definition(name, when, form.get("message", "")))
    return forms.done(f"Added the job {name}.")


@routes.post("/automation/job")
async def change_job(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    await chats.require(runtime, chat_id := check_chat_id(form.get("chat", "")))
    jobs, name = Jobs(runtime, chat_id, actor_of(request)), form.get("name", "")
    verbs: dict[str, tuple[Callable[[str], Awaitable[object]], str]] = {
        "run": (jobs.run, "Started"),
        "pause": (jobs.pause, "Paused"),
        "resume": (jobs.resume, "Resumed"),
        "delete": (jobs.delete, "Deleted"),
    }
    if form.get("verb") not in verbs:
        raise NotFound(f"A job cannot do that. Choose from: {', '.join(verbs)}.")
    change, said = verbs[form["verb"]]
    await change(name)
    return forms.done(f"{said} {name}.")


@routes.post("/automation/routine")
async def switch_routine(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    name = form.get("name", "")
    if "chat" not in form:
        await routine_admin.disable(runtime, actor_of(request), name)
        return forms.done(f"The {name} routine is off.")
    with forms.about("at" if "at" in form else "chat"):
        await routine_admin.enable(runtime, actor_of(request), name, check_chat_id(form["chat"]), form.get("at"))
    return forms.done(f"The {name} routine is on.")


@routes.get("/automation/subagent")
async def show_subagent(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    found = await subagent_views.find(runtime, chosen_chat(request), request.query.get("id", ""))
    return await rendering.page(request, "subagent.html", subagent=await subagent_views.details(runtime, *found))


@routes.post("/automation/stop-subagent")
async def stop_subagent(request: web.Request) -> web.Response:
    runtime, form = request.app[RUNTIME], await forms.read(request)
    stopped = await subagent_views.stop(
        runtime, actor_of(request), check_chat_id(form.get("chat", "")), form.get("id", "")
    )
    return forms.done("Stopped it. Its parent is told." if stopped["stopped"] else "It had ended already.")
