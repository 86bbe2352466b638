"""One adapter from its claim to its end. Of several copies one holds it, and the others stand by."""

import asyncio
import contextlib
import functools
import importlib
import time
from pathlib import Path

import structlog

from clawmini.adapters import pairing
from clawmini.adapters.kit.courier import Courier
from clawmini.adapters.kit.inbox import Inbox
from clawmini.adapters.kit.ledger import Ledger, Superseded
from clawmini.adapters.kit.outbox import Outbox
from clawmini.adapters.kit.troubles import Troubles, back_off
from clawmini.adapters.kit.typing import Typing
from clawmini.adapters.platform import Fatal, Platform, Trouble
from clawmini.config.adapters import AdapterSettings, token_problem
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.adapters import Adapter
from clawmini.core.decision import Decision
from clawmini.service.monitoring import status
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.store.locks import is_locked

_STAND_BY_SECONDS = 0.5
_LOOK_SECONDS = 1
_STEADY_SECONDS = 2 * limits.ADAPTER_BACK_OFF_SECONDS

logger = structlog.get_logger()


async def run(runtime: Runtime, settings: AdapterSettings) -> str:
    """Run until cancelled, or until only the user can help. Then return the cause and the fix."""
    ledger, waits = Ledger(runtime, settings), back_off()
    while True:
        try:
            await _claim(ledger)
            await _serve(ledger)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, Superseded):
                continue
            is_fatal = isinstance(error, Fatal)
            cause = str(error) if is_fatal else f"clawmini broke ({type(error).__name__}). See `clawmini logs`."
            logger.error("adapter_failed", adapter=settings.name, cause=cause, exc_info=None if is_fatal else error)
            with contextlib.suppress(Superseded):
                if is_fatal or not (await ledger.state()).failure:
                    await ledger.record(e.AdapterFailed(permanent=is_fatal), cause)
            if is_fatal:
                return cause
            await asyncio.sleep(next(waits))


async def _claim(ledger: Ledger) -> None:
    """A copy that failed for good gives way, since this one may have what it lacked."""
    runtime, user, has_said = ledger.runtime, ledger.settings.user, False
    while True:
        seen = await ledger.fresh_state()
        alive = {report.id for report in await runs.persistently(lambda: status.living(runtime))}
        if seen.worker not in alive - {runtime.worker} or seen.fails_for_good:
            pending, end = [], None
            if seen.position is None or seen.user != user or seen.removed_at:
                await runs.persistently(runtime.views.catch_up)
                end = await runs.persistently(runtime.views.position)
                pending = sorted(await runs.persistently(runtime.views.pending))
            started = e.AdapterStarted(runtime.worker, user)
            if await ledger.decide(functools.partial(_take_over, started, seen.worker, end, pending)):
                return
        elif not has_said:
            logger.info("adapter_standing_by", adapter=ledger.settings.name)
            has_said = True
        await asyncio.sleep(_STAND_BY_SECONDS)


def _take_over(
    started: e.AdapterStarted, holder: str, end: int | None, pending: list[str], adapter: Decision[Adapter]
) -> bool:
    """A first start shows nothing of the past but the requests that still wait."""
    if adapter.state.worker not in (holder, started.worker):
        return False
    adapter.emit(started)
    if adapter.state.position is None and end is not None:
        adapter.emit(e.PositionReached(end))
        for request in pending:
            adapter.emit(e.NoticeQueued(request=request))
    return True


async def _serve(ledger: Ledger) -> None:
    settings = ledger.settings
    if problem := token_problem(settings.file.bot_token):
        raise Fatal(f"Its botToken cannot be used: {problem}")
    await _take_channel_map(ledger)
    # The import takes long enough to delay turns.
    module = await asyncio.to_thread(importlib.import_module, f"clawmini.adapters.{settings.name}.platform")
    platform: Platform = module.create(settings)
    troubles, pairing_lock = Troubles(ledger), pairing.lock_file(ledger.runtime.workspace, settings.name)
    try:
        async with asyncio.TaskGroup() as parts:
            parts.create_task(troubles.watch())
            parts.create_task(_listen(platform, Inbox(ledger, troubles), troubles, pairing_lock))
            await troubles.has_connected.wait()
            parts.create_task(Outbox(ledger, platform, Courier(ledger, platform, troubles)).run())
            parts.create_task(Typing(ledger, platform).run())
            await _keep_up(ledger)
    finally:
        await platform.close()


async def _keep_up(ledger: Ledger) -> None:
    """Until another copy has taken over. One that has nothing to post would otherwise go on listening."""
    runtime = ledger.runtime
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if (await ledger.patiently(lambda: runtime.journal.state_as_heard(ledger.stream))).worker != runtime.worker:
            raise Superseded
        await _take_channel_map(ledger)


async def _take_channel_map(ledger: Ledger) -> None:
    found = ledger.runtime.settings.last().channel_maps.get(ledger.settings.name)
    if found and found != (await ledger.state()).map_file:
        await ledger.record(found)


async def _listen(platform: Platform, inbox: Inbox, troubles: Troubles, pairing_lock: Path) -> None:
    """Only a connection that has lasted starts the waits again: a platform may ban a bot that keeps logging in."""
    waits = back_off()
    while True:
        while is_locked(pairing_lock):
            await asyncio.sleep(_STAND_BY_SECONDS)
        began, least = time.monotonic(), 0
        try:
            await platform.listen(inbox)
        except Fatal:
            raise
        except Trouble as trouble:
            if is_locked(pairing_lock):  # It was pushed aside by `clawmini adapters add`.
                continue
            troubles.note("listening", str(trouble))
            least = getattr(trouble, "wait", 0)
        if time.monotonic() - began > _STEADY_SECONDS:
            waits = back_off()
        await asyncio.sleep(max(least, next(waits)))
