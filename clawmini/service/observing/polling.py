"""Polling the observers. What one has seen and its cursor are one append, so nothing is observed twice or lost."""

import asyncio
import contextlib
from typing import Any

import msgspec
import structlog

from clawmini.config.accounts import CalendarAccount
from clawmini.config.schema import GitSource
from clawmini.config.settings import Settings
from clawmini.config.territory import Territory
from clawmini.core import events as e
from clawmini.core import limits
from clawmini.core.content import Cursor, Observation
from clawmini.core.decision import Decision
from clawmini.core.errors import NotFound, Refused, Unavailable
from clawmini.core.observations import Observations
from clawmini.core.streams import OBSERVATIONS
from clawmini.integrations.builtin import Builtin
from clawmini.integrations.git import GitObserver
from clawmini.integrations.observer import Observer, Polled
from clawmini.integrations.repository import Repository
from clawmini.sandbox.runner import Run
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running import runs
from clawmini.service.runtime import Runtime
from clawmini.store.connection import RETRY_SECONDS
from clawmini.store.polls import Poll

_LOOK_SECONDS = 2

logger = structlog.get_logger()


def territory_of(runtime: Runtime, settings: Settings) -> Territory:
    return settings.territory.with_past(runtime.workspace)


async def _observer(runtime: Runtime, settings: Settings, source: GitSource, run: Run) -> Observer:
    if not runtime.confinement.is_checked:
        await asyncio.to_thread(runtime.confinement.check, logger.info)
    path, territory = runtime.workspace.absolute(source.path), territory_of(runtime, settings)
    repository = Repository(path, territory, runtime.confinement, runtime.runner, run)
    return GitObserver(repository.git, source.ignore_emails, runtime.clock())


async def _poll_account(runtime: Runtime, key: str, cursor: Any) -> Polled:
    """Through the gateway's own integration, so that polls and tools share what it has read."""
    from clawmini.service.tools import gateway

    builtin = (await gateway.view(runtime, key)).integration
    assert isinstance(builtin, Builtin)
    secrets = known_secrets(runtime, runtime.settings.current())
    try:
        async with asyncio.timeout(limits.POLL_SECONDS):
            polled = await builtin.poll(cursor)
    except (Refused, TimeoutError) as problem:
        raise Refused(secrets.redact(str(problem)) or f"Its server took over {limits.POLL_SECONDS} s.") from None
    cursor, seen = await asyncio.to_thread(lambda: secrets.redact_within(msgspec.to_builtins(list(polled))))
    return Polled(cursor, msgspec.convert(seen, list[Observation]))


async def poll(runtime: Runtime, settings: Settings, name: str) -> int:
    """Return the number of new observations."""
    source = settings.watched[name]
    known = (await runtime.journal.state(OBSERVATIONS)).cursors.get(name)
    cursor: Any = None
    with contextlib.suppress(NotFound):  # Without its cursor, this is a first poll.
        stored = await runtime.log.content_at(OBSERVATIONS.name, known, Cursor) if known else None
        cursor = stored.value if stored and stored.source == source.place else None
    if name in settings.accounts:
        polled = await _poll_account(runtime, name, cursor)
    else:
        with runs.new_run(runtime, limits.POLL_SECONDS, known_secrets(runtime, settings)) as run:
            polled = await (await _observer(runtime, settings, settings.file.observers[name], run)).poll(cursor)

    def record(stream: Decision[Observations]) -> int:
        if stream.state.cursors.get(name) != known:  # Another worker has polled meanwhile.
            return 0
        moved = stream.emit(e.ObserverMoved(name), Cursor(source.place, polled.cursor))
        for observation in polled.observations:
            stream.emit(e.Observed(name, source.kind), observation, cause=moved)
        return len(polled.observations)

    is_new = polled.cursor != cursor or polled.observations
    return await runtime.journal.decide(OBSERVATIONS, runtime.actor, record) if is_new else 0


async def _poll_and_note(runtime: Runtime, settings: Settings, name: str, serves: int) -> None:
    began = runtime.clock()
    try:
        outcome = Poll(began, serves, observations=await poll(runtime, settings, name))
    except (Refused, OSError) as error:
        outcome = Poll(began, serves, problem=str(error))
    except Exception as error:
        logger.exception("poll_broke", observer=name)
        outcome = Poll(began, serves, problem=f"clawmini broke ({type(error).__name__}). See `clawmini logs`.")
    await runs.persistently(lambda: runtime.polls.note(name, outcome))


async def _keep_reminding(runtime: Runtime) -> None:
    from clawmini.service.observing.reminders import Reminders

    reminders, resting = Reminders(runtime), dict[str, int]()
    while calendars := _reminding(runtime.settings.last()):
        for key, account in calendars.items():
            try:
                if runtime.clock() >= resting.get(key, 0):
                    await reminders.post(key, account)
            except Unavailable:
                break
            except Exception as problem:  # It must hold up neither another calendar's reminders nor the polls.
                cause = str(problem) if isinstance(problem, Refused | OSError) else type(problem).__name__
                logger.warning("reminder_not_posted", calendar=key, cause=cause)
                resting[key] = runtime.clock() + 1000 * limits.FAILURE_BEFORE_NOTICE_SECONDS
        await asyncio.sleep(_LOOK_SECONDS)


def _reminding(settings: Settings) -> dict[str, CalendarAccount]:
    calendars = {key: it for key, it in settings.accounts.items() if isinstance(it, CalendarAccount)}
    return {key: it for key, it in calendars.items() if it.remind_before and not it.paused}


async def keep_polling(runtime: Runtime) -> None:
    """Until there is no observer. Each is polled apart, so that a slow one holds up no other."""
    seen, under_way = b"0-0", set[str]()
    reminding: asyncio.Task[None] | None = None

    async def poll_apart(name: str, serves: int) -> None:
        try:
            await _poll_and_note(runtime, settings, name, serves)
        finally:
            under_way.remove(name)

    async with asyncio.TaskGroup() as polls:
        while watched := (settings := runtime.settings.current()).watched:
            if (reminding is None or reminding.done()) and _reminding(settings):
                reminding = polls.create_task(_keep_reminding(runtime))
            try:
                free = [name for name in watched if name not in under_way]
                last, calls = await runtime.polls.last(free), await runtime.polls.calls(free)
                for name in free:
                    age = runtime.clock() - last[name].at if name in last else -1
                    is_due = not (watched[name].paused or 0 <= age < watched[name].interval * 1000)
                    if is_due or calls[name] != (last[name].serves if name in last else 0):
                        under_way.add(name)
                        polls.create_task(poll_apart(name, calls[name]))
                seen = await runtime.polls.wait_for_call(seen, RETRY_SECONDS if under_way else _LOOK_SECONDS)
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
