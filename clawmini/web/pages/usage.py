"""Usage and health."""

import asyncio
from collections.abc import Callable

import msgspec
from aiohttp import web

from clawmini.api.http import RUNTIME, number
from clawmini.core import usage_wording
from clawmini.service.monitoring import status
from clawmini.service.spending import usage
from clawmini.service.spending.usage import Report, Row
from clawmini.store.usage import Tally
from clawmini.web import charts, rendering, work

routes = web.RouteTableDef()


def _tokens(tally: Tally) -> int:
    return tally.input_tokens + tally.output_tokens


def _section(report: Report, rows: list[Row], by: Callable[[Row], str]) -> dict[str, object]:
    sums, daily = usage.ranked(rows, by), usage.summed(rows, lambda row: (row.day, by(row)))
    return {
        "total": usage.total(rows),
        "sums": sums,
        "daily": daily,
        "tokens": charts.stacked(report.days, list(sums), {key: _tokens(it) for key, it in daily.items()}),
        "cost": charts.stacked(report.days, list(sums), {key: it.cost for key, it in daily.items()}),
    }


@routes.get("/usage")
async def show_usage(request: web.Request) -> web.Response:
    report = await usage.report(request.app[RUNTIME], number(request, "days", 30))
    budgets, windows = msgspec.to_builtins(await usage.allowances(request.app[RUNTIME]))
    return await rendering.page(
        request,
        "usage.html",
        report=report,
        known_cost=usage.known_cost,
        has_tokens=usage.has_tokens,
        wording=usage_wording,
        budgets=budgets,
        windows=windows,
        own=_section(report, report.own, lambda row: row.use.agent),
        delegated=_section(report, report.delegated, lambda row: row.use.delegated),
        models=usage.ranked(report.own, lambda row: usage.model_of(row.use)),
        kinds=usage.ranked(report.own, lambda row: row.use.kind),
    )


@routes.get("/usage/health")
async def show_health(request: web.Request) -> web.Response:
    found = await status.status(request.app[RUNTIME])
    return await rendering.page(request, "health.html", health=found, work=work.latest("doctor"))


@routes.post("/usage/doctor")
async def run_doctor(request: web.Request) -> web.Response:
    from clawmini.service.monitoring.doctor.checkup import examine

    runtime = request.app[RUNTIME]

    async def run(checkup: work.Work) -> None:
        found = msgspec.to_builtins(await status.status(runtime))
        checkup.values |= {"at": runtime.clock(), "findings": []}
        findings = examine(runtime.workspace, lambda: found)
        while finding := await asyncio.to_thread(next, findings, None):
            checkup.values["findings"].append(finding)

    checkup = work.latest("doctor")
    if not (checkup and checkup.is_running):
        checkup = await work.start("doctor", "Checking", "doctor-findings.html", run)
    return await work.shown(checkup)
