"""Putting each change of a safety setting into the log."""

import asyncio
import contextlib
import functools

import structlog

from clawmini.core.decision import Decision
from clawmini.core.errors import Refused
from clawmini.core.events import SettingsChanged
from clawmini.core.streams import SYSTEM, System
from clawmini.service.runtime import Runtime

_LOOK_SECONDS = 2

logger = structlog.get_logger()


def _record(digests: dict[str, str], system: Decision[System]) -> None:
    known = system.state.digests
    for file in sorted(known.keys() | digests.keys()):
        if known.get(file) != digests.get(file):
            system.emit(SettingsChanged(file, known.get(file, ""), digests.get(file, "")))


async def watch_settings(runtime: Runtime) -> None:
    recorded = None
    while True:
        with contextlib.suppress(Refused):
            settings = runtime.settings.current()
            if settings is not recorded:
                await runtime.journal.decide(SYSTEM, runtime.actor, functools.partial(_record, settings.safety_digests))
                for problem in settings.problems:
                    if recorded and problem not in recorded.problems:
                        logger.warning("settings_problem", problem=problem.message)
                recorded = settings
        await asyncio.sleep(_LOOK_SECONDS)
