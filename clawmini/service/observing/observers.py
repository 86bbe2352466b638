"""The user's side of observers, and what they have observed."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import Container
from typing import Any

import msgspec

from clawmini.config import documents
from clawmini.config.changing import changing
from clawmini.config.validation import did_you_mean
from clawmini.config.workspace import check_name
from clawmini.core import events as e
from clawmini.core import guard, limits
from clawmini.core.content import Observation
from clawmini.core.errors import Conflict, NotFound, Refused, Unavailable
from clawmini.core.observations import Observations
from clawmini.core.streams import OBSERVATIONS
from clawmini.service.monitoring import status
from clawmini.service.runtime import Runtime
from clawmini.service.times import timestamp
from clawmini.store.entries import Entry

_FIRST_LOOK_SECONDS, _LAST_LOOK_SECONDS = 0.002, 0.1
_GIVE_A_FOLDER = "Give a repository's folder, such as ~/projects/site."


class ObserverInfo(msgspec.Struct, rename="camel"):
    """`observations` counts those of the last poll."""

    name: str
    kind: str
    path: str
    paused: bool
    healthy: bool
    problem: str
    last_poll: str | None
    next_poll: str | None
    observations: int


class Observed(msgspec.Struct, rename="camel"):
    """It `is_new` until a routine has handed it to an agent."""

    id: str
    time: str
    observer: str
    kind: str
    is_new: bool
    summary: str
    details: tuple[str, ...]
    facts: dict[str, Any]


async def listing(runtime: Runtime) -> list[ObserverInfo]:
    watched = runtime.settings.current().watched
    polls, found = await runtime.polls.last(list(watched)), []
    for name, (kind, place, interval, paused) in watched.items():
        poll = polls.get(name)
        due = None if paused else timestamp(poll.at + int(interval * 1000) if poll else runtime.clock())
        problem, path = poll.problem if poll else "", str(runtime.workspace.absolute(place)) if kind == "git" else place
        last, count = (timestamp(poll.at), poll.observations) if poll else (None, 0)
        found.append(ObserverInfo(name, kind, path, paused, not problem, problem, last, due, count))
    return found


def _require(runtime: Runtime, name: str) -> None:
    if name not in (known := runtime.settings.current().watched):
        raise NotFound(f"There is no observer {name[:80]!r}. {did_you_mean(name, known)}")


async def poll_now(runtime: Runtime, name: str | None) -> list[ObserverInfo]:
    """Have a worker poll one observer or all, and wait for that."""
    if name is not None:
        _require(runtime, name)
    names = [name] if name else [each for each, it in runtime.settings.current().watched.items() if not it.paused]
    if names and not any("turns" in report.roles for report in await status.living(runtime)):
        raise Unavailable(f"Nothing can poll. {status.missing_role('turns')}")
    calls = {each: await runtime.polls.call_for(each) for each in names}
    try:
        async with asyncio.timeout(2 * limits.POLL_SECONDS + limits.REDIS_CALL_SECONDS):
            for look in itertools.count(1):
                await asyncio.sleep(min(_FIRST_LOOK_SECONDS * (1 + look // 10), _LAST_LOOK_SECONDS))
                polls = await runtime.polls.last(names)
                if all(each in polls and polls[each].serves >= call for each, call in calls.items()):
                    break
    except TimeoutError:
        raise Unavailable("No worker has polled in time. See `clawmini status`.") from None
    return [info for info in await listing(runtime) if info.name in calls]


async def add_git(runtime: Runtime, actor: e.Actor, path: str, name: str | None, ignored: list[str]) -> ObserverInfo:
    """It is kept only if its first poll works."""
    from clawmini.integrations.repository import top_of
    from clawmini.service.observing.polling import territory_of

    if not path or "\0" in path:
        raise Refused(f"That is no path. {_GIVE_A_FOLDER}")
    workspace, settings = runtime.workspace, runtime.settings.current()
    territory = territory_of(runtime, settings)
    place = top_of(workspace.absolute(path), territory)
    if not territory.contains(place) and not place.is_dir():
        raise Refused(f"{place} {'is no folder' if place.exists() else 'does not exist'}. {_GIVE_A_FOLDER}")
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "-", place.name.removesuffix(".git")).strip(".-")[: limits.NAME_CHARACTERS]
    name = check_name("observer name", name or stem or "repository")
    if name in settings.accounts:
        raise Conflict(f"There is an account {name} already. Choose another name (--name).")
    for other, source in settings.file.observers.items():
        if workspace.absolute(source.path) == place:
            raise Conflict(f"The observer {other} watches {place} already.")
        if other == name:
            raise Conflict(f"There is an observer {name} already, for {source.path}. Choose another name (--name).")
    entry = {"kind": "git", "path": workspace.relative(place), **({"ignoreEmails": ignored} if ignored else {})}
    await forget(runtime, actor, name)
    with changing(workspace, workspace.settings_file):
        documents.edit(workspace.settings_file, {("observers", name): entry})
    try:
        [info] = await poll_now(runtime, name)
        if info.problem:
            raise Refused(f"{place} cannot be watched. {info.problem}")
    except BaseException:
        documents.edit(workspace.settings_file, {("observers", name): documents.REMOVE})
        raise
    return info


async def forget(runtime: Runtime, actor: e.Actor, name: str) -> None:
    await runtime.journal.decide(
        OBSERVATIONS, actor, lambda stream: name in stream.state.cursors and stream.emit(e.ObserverForgotten(name))
    )


async def set_paused(runtime: Runtime, name: str, paused: bool) -> ObserverInfo:
    """The first poll after a pause goes on from the last one before it."""
    _require(runtime, name)
    workspace, account = runtime.workspace, runtime.settings.current().accounts.get(name)
    path = workspace.integrations_file if account else workspace.settings_file
    key = ("integrations", name, account.kind) if account else ("observers", name)
    with changing(workspace, path):
        documents.edit(path, {(*key, "paused"): paused or documents.REMOVE})
    return next(info for info in await listing(runtime) if info.name == name)


async def remove(runtime: Runtime, actor: e.Actor, name: str) -> None:
    _require(runtime, name)
    if account := runtime.settings.current().accounts.get(name):
        raise Refused(
            f"{name} is an account. Run `clawmini observers pause {name}`, or `clawmini {account.kind} remove {name}`."
        )
    documents.edit(runtime.workspace.settings_file, {("observers", name): documents.REMOVE})
    await forget(runtime, actor, name)


def is_readable(event: e.Event, grants: Container[str] | None) -> bool:
    """Whether it is an observation that these grants cover. None stands for the user. An account's are personal."""
    if not isinstance(event, e.Observed):
        return False
    return grants is None or event.kind == "git" or guard.read_key(event.observer) in grants


def described(runtime: Runtime, entry: Entry, state: Observations) -> Observed:
    record, event = entry.record, entry.record.event
    assert isinstance(event, e.Observed)
    try:
        seen = runtime.log.content(entry, Observation)
    except NotFound as gone:
        seen = Observation(str(gone))
    time, is_new = timestamp(record.time), state.is_new(record.seq)
    return Observed(record.id, time, event.observer, event.kind, is_new, seen.summary, seen.details, seen.facts)


async def observations(
    runtime: Runtime, limit: int, *, only_new: bool, grants: Container[str] | None = None
) -> list[Observed]:
    """The last `limit`, oldest first. Listing them hands none over."""
    if not 0 < limit <= limits.OBSERVATIONS_IN_A_LIST:
        raise Refused(f"The limit must be from 1 to {limits.OBSERVATIONS_IN_A_LIST:,}.")
    state = await runtime.journal.state(OBSERVATIONS)
    oldest = min(state.withheld, default=state.handed + 1) if only_new else 0
    found: list[Observed] = []
    with contextlib.suppress(StopAsyncIteration):
        entries = runtime.log.backwards(OBSERVATIONS.name)
        for _ in range(limits.OBSERVATIONS_SEARCHED):
            if len(found) == limit or (entry := await anext(entries)).record.seq < oldest:
                break
            if is_readable(entry.record.event, grants) and (state.is_new(entry.record.seq) or not only_new):
                found.append(described(runtime, entry, state))
    return found[::-1]
