"""How each adapter is doing, from its own stream and the roster."""

import contextlib
from typing import Literal

import msgspec

from clawmini.core.content import Text
from clawmini.core.errors import Damaged, NotFound
from clawmini.core.streams import adapter_stream
from clawmini.service.runtime import Runtime
from clawmini.store.roster import Report


class AdapterHealth(msgspec.Struct, rename="camel"):
    """It is "retrying" through a passing failure, and has "failed" where only the user can help.

    `refusal` says why the platform would not take a post, which stops nothing else. Nor does the event `skipped`.
    """

    state: Literal["connected", "starting", "retrying", "failed", "stopped", "paused"]
    problem: str = ""
    refusal: str = ""
    skipped: str = ""
    channels: dict[str, str] = {}
    started_at: int = 0


async def of_all(runtime: Runtime, alive: list[Report]) -> dict[str, AdapterHealth]:
    settings = runtime.settings.current()
    found = {name: AdapterHealth("failed", problem) for name, problem in settings.broken_adapters.items()}
    for name in settings.adapters:
        try:
            found[name] = await _health(runtime, name, {report.id for report in alive if name in report.roles})
        except Damaged as damage:
            found[name] = AdapterHealth("failed", str(damage))
    return found


async def _health(runtime: Runtime, name: str, workers: set[str]) -> AdapterHealth:
    stream = adapter_stream(name)
    adapter = await runtime.journal.state(stream)

    async def said(seq: int) -> str:
        with contextlib.suppress(NotFound):
            return (await runtime.log.content_at(stream.name, seq, Text)).text
        return "The cause is no longer in the log."

    health = AdapterHealth("connected" if adapter.is_connected and adapter.worker in workers else "starting")
    health.started_at, health.skipped = adapter.started_at, adapter.skipped
    health.channels = {channel: binding.chat for channel, binding in adapter.channels.items() if binding.chat}
    if runtime.settings.last().adapters[name].file.paused:
        health.state = "paused"
    elif adapter.failure and adapter.fails_for_good:
        health.state = "failed"
        health.problem = f"{await said(adapter.failure)} Then run `clawmini adapters restart {name}`."
    elif not workers:
        health.state, health.problem = "stopped", f"No process runs it. Start one: `clawmini serve --only {name}`."
    elif adapter.failure:
        health.state, health.problem = "retrying", f"{await said(adapter.failure)} It keeps trying, and loses nothing."
    if adapter.refusal:
        place = f"the channel {adapter.refused_channel}" if adapter.refused_channel else "your direct messages"
        health.refusal = f"It could not post to {place}. {await said(adapter.refusal)}"
    return health
