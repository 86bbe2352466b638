"""For a monitor: /healthz, which is open and so tells nothing, and /metrics in Prometheus's text format."""

from aiohttp import web

from clawmini.api.http import RUNTIME
from clawmini.service.monitoring import status
from clawmini.web import rendering

routes = web.RouteTableDef()

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def _figure(name: str, meaning: str, values: int | dict[str, int], label: str = "") -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP clawmini_{name} {meaning}", f"# TYPE clawmini_{name} {kind}"]
    if isinstance(values, dict):
        lines += [f'clawmini_{name}{{{label}="{key.translate(_ESCAPES)}"}} {value:d}' for key, value in values.items()]
    else:
        lines.append(f"clawmini_{name} {values:d}")
    return "\n".join(lines) + "\n"


@routes.get("/healthz")
async def is_alive(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    found = await status.status(runtime)
    pending = await rendering.waiting(runtime)
    processes = {name: len(role.processes) for name, role in found.roles.items()}
    lags = {name: reader.lag for name, reader in found.readers.items()}
    adapters = {name: int(not adapter.problem) for name, adapter in found.adapters.items()}
    memory = await runtime.redis.used_memory()
    figures = [
        _figure("info", "The version that runs.", {found.version: 1}, "version"),
        _figure("healthy", "1 if no problem stops any work.", found.healthy),
        _figure("problems", "Problems in `clawmini status`.", len(found.problems)),
        _figure("warnings", "Warnings in `clawmini status`.", len(found.warnings)),
        _figure("events_total", "Events appended to the log.", found.events),
        _figure("damaged_streams", "Streams that failed their checks.", len(found.damaged)),
        _figure("requests_pending", "Requests that wait for an answer.", len(pending)),
        _figure("role_processes", "Living processes that have the role.", processes, "role"),
        _figure("reader_lag_events", "Events that the reader has yet to read.", lags, "reader"),
        _figure("adapter_up", "1 if the adapter has no problem.", adapters, "adapter"),
        _figure("observers_failing", "Observers whose last poll failed.", len(found.failing_observers)),
        _figure("redis_memory_bytes", "Memory that Redis uses.", memory),
    ]
    return web.Response(text="".join(figures), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
