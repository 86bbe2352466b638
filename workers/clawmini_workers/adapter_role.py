"""An adapter's role. Until the adapter has settings, nothing of it is even imported."""

import asyncio
import contextlib

from clawmini.config.adapters import AdapterSettings
from clawmini.core.errors import Refused
from clawmini.service.runtime import Runtime

_LOOK_SECONDS = 1


class AdapterGaveUp(Refused):
    pass


async def keep_adapters(runtime: Runtime, names: list[str], *, exits_on_failure: bool) -> None:
    """Start each adapter when its settings appear, and again whenever they are saved. After a failure, only then."""
    running: dict[str, tuple[AdapterSettings, asyncio.Task[str]]] = {}
    try:
        while True:
            with contextlib.suppress(Refused):
                runtime.settings.current()
            for name in names:
                wanted = runtime.settings.last().adapters.get(name)
                if name in running and running[name][0] != wanted:
                    await _stop(running.pop(name)[1])
                if wanted and not wanted.file.paused and name not in running:
                    from clawmini.adapters.kit.running import run

                    running[name] = wanted, asyncio.create_task(run(runtime, wanted))
            for _, task in running.values():
                if task.done() and (cause := task.result()) and exits_on_failure:
                    raise AdapterGaveUp(cause)
            await asyncio.sleep(_LOOK_SECONDS if running else 2 * _LOOK_SECONDS)
    finally:
        await asyncio.gather(*(_stop(task) for _, task in running.values()))


async def _stop(task: asyncio.Task[str]) -> None:
    task.cancel()
    await asyncio.wait([task])
