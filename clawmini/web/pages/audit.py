"""The audit trail: the timeline, receipts, replay, what-if, verification and export."""

import asyncio
from typing import Any

import msgspec
from aiohttp import web

from clawmini.api.http import RUNTIME, number
from clawmini.config import timing
from clawmini.config.workspace import check_chat_id
from clawmini.core import limits, text
from clawmini.core.errors import Conflict, NotFound, Refused, Unavailable
from clawmini.service.auditing import audit
from clawmini.service.auditing.inquiry import replay, timeline
from clawmini.service.auditing.inquiry.places import is_event_id
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.talk import chats
from clawmini.web import forms, rendering, work

routes = web.RouteTableDef()

_STEPS_IN_VIEW = 12
_DOWNLOAD_BEGINS_SECONDS = 60


async def _chat_ids(request: web.Request) -> list[str]:
    return list(await chats.known(request.app[RUNTIME]))


async def _check_span(request: web.Request, given: dict[str, str]) -> None:
    """One field at a time, so that the wrong one can be marked."""
    with forms.about("chat"):
        reading = await Reading.of(request.app[RUNTIME], check_chat_id(given["chat"]) if given["chat"] else None)
    for name in filter(given.get, ("since", "until")):
        with forms.about(name):
            await reading.entry(given[name]) if is_event_id(given[name]) else reading.span(given[name])


@routes.get("/audit")
async def show_timeline(request: web.Request) -> web.Response:
    given = {name: request.query.get(name, "").strip() for name in ("grep", "chat", "kind", "actor", "since", "until")}
    found = mistake = None
    try:
        await _check_span(request, given)
        kinds, actors = (tuple(filter(None, [given[name]])) for name in ("kind", "actor"))
        span = given["since"] or None, given["until"] or None
        query = timeline.Query(given["chat"] or None, kinds, actors, *span, given["grep"], limits.WEB_TIMELINE_EVENTS)
        with forms.about("until" if all(span) else "kind"):
            found = await timeline.page(request.app[RUNTIME], query, number(request, "before", 0))
    except forms.Mistake as refusal:
        if isinstance(refusal.__cause__, Unavailable):
            raise refusal.__cause__ from None
        mistake = refusal
    choices = {"chats": await _chat_ids(request), "kinds": timeline.families()}
    values = {"given": given, "found": found, "mistake": mistake, **choices}
    return await rendering.page(request, "audit.html", status=400 if mistake else 200, **values)


@routes.get("/audit/receipt")
async def show_receipt(request: web.Request) -> web.Response:
    from clawmini.service.auditing.inquiry.explain import explain

    typed, receipt, mistake = request.query.get("id", "").strip(), None, None
    try:
        receipt = await explain(request.app[RUNTIME], typed) if typed else None
    except Refused as refusal:
        mistake = forms.Mistake("id", str(refusal))
    values = {"typed": typed, "receipt": receipt, "mistake": mistake, "command_line": text.command_line}
    return await rendering.page(request, "audit-receipt.html", status=404 if mistake else 200, **values)


async def _steps(request: web.Request) -> dict[str, Any]:
    runtime = request.app[RUNTIME]
    chat_id = check_chat_id(request.query.get("chat") or runtime.settings.current().default_chat)
    steps, end = await replay.up_to(runtime, chat_id, number(request, "at", 0), _STEPS_IN_VIEW)
    return {"chat": chat_id, "steps": steps, "end": end}


@routes.get("/audit/replay")
async def show_replay(request: web.Request) -> web.Response:
    return await rendering.page(request, "audit-replay.html", chats=await _chat_ids(request), **await _steps(request))


@routes.get("/audit/steps")
async def show_steps(request: web.Request) -> web.Response:
    return rendering.fragment("audit-steps.html", **await _steps(request))


@routes.get("/audit/what-if")
async def show_rules(request: web.Request) -> web.Response:
    from clawmini.service.auditing.inquiry import editable, what_if

    runtime, name = request.app[RUNTIME], request.query.get("file", "policies")
    if name not in (files := what_if.files(runtime.workspace)):
        raise NotFound(f"There are no such rules. Choose from: {', '.join(files)}.")
    values = {"files": list(files), "file": name, "rules": editable.text_of(runtime, files[name])}
    return await rendering.page(request, "audit-what-if.html", status=200, chats=await _chat_ids(request), **values)


@routes.post("/audit/what-if")
async def try_rules(request: web.Request) -> web.Response:
    from clawmini.service.auditing.inquiry import editable, what_if

    runtime, form = request.app[RUNTIME], await forms.read(request, 4 * limits.MIB)
    given = {name: form.get(name, "").strip() for name in ("chat", "since", "until")}
    if (path := what_if.files(runtime.workspace).get(name := form.get("file", ""))) is None:
        raise NotFound("There are no such rules. Load the page again.")
    await _check_span(request, given)
    with forms.about("rules"):
        asked = {name: editable.draft_of(runtime, path, form.get("rules", ""))}
        question = what_if.Question(limit=limits.WEB_DIFFERENCES)
        question = msgspec.structs.replace(question, **asked, **{key: it or None for key, it in given.items()})
        trial = await what_if.prepare(runtime, question)

    async def run(trying: work.Work) -> None:
        trying.values["findings"] = await trial.run(trying.progress)

    return await work.shown(await work.start("what-if", "Deciding again", "audit-differences.html", run, trial.total))


@routes.get("/audit/integrity")
async def show_integrity(request: web.Request) -> web.Response:
    runtime, verifying = request.app[RUNTIME], work.latest("verify")
    return await rendering.page(
        request,
        "audit-integrity.html",
        last=audit.last_verification(runtime),
        work=verifying if verifying and verifying.is_running else None,
        chats=await _chat_ids(request),
    )


@routes.post("/audit/verify")
async def verify(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]

    async def run(verifying: work.Work) -> None:
        verdict = await audit.verify(runtime, verifying.progress)
        verifying.values["last"] = audit.Verified(runtime.clock(), verdict)

    verifying = work.latest("verify")
    if not (verifying and verifying.is_running):
        verifying = await work.start("verify", "Verifying", "audit-verdict.html", run, await runtime.log.feed_head())
    return await work.shown(verifying)


@routes.post("/audit/export")
async def export(request: web.Request) -> web.Response:
    """The bundle is written into the download that the page then asks for, so the server keeps no copy."""
    from clawmini.service.auditing.bundles.export import prepare

    runtime, form = request.app[RUNTIME], await forms.read(request)
    with forms.about("chat"):
        bundle = await prepare(runtime, list(filter(None, form.getall("chat", []))))
    today = timing.local(runtime.clock(), timing.user_zone(runtime.settings.current().file)).date()

    async def run(exporting: work.Work) -> None:
        asked = asyncio.get_running_loop().create_future()
        exporting.values |= {"asked": asked, "name": f"clawmini-{today}.tar", "bundle": bundle}
        try:
            response = await asyncio.wait_for(asked, _DOWNLOAD_BEGINS_SECONDS)
            async for data in bundle.data():
                await response.write(data)
                exporting.progress(bundle.done)
        except (TimeoutError, ConnectionError):
            raise Refused("The browser did not take the whole download. Allow downloads, and export again.") from None

    return await work.shown(await work.start("export", "Exporting", "audit-exported.html", run, bundle.total))


@routes.get("/audit/bundle")
async def download(request: web.Request) -> web.StreamResponse:
    exporting = work.find(request.query.get("work", ""))
    if exporting is not work.latest("export") or exporting.values["asked"].done():
        raise Conflict("That export is over. Start another on the Audit page.")
    disposition = f'attachment; filename="{exporting.values["name"]}"'
    response = web.StreamResponse(headers={"Content-Type": "application/x-tar", "Content-Disposition": disposition})
    await response.prepare(request)
    exporting.values["asked"].set_result(response)
    await asyncio.wait([exporting.task])
    if (exporting.task.cancelled() or exporting.problem) and request.transport:
        request.transport.abort()  # Half a bundle must not pass for a whole one.
    return response
