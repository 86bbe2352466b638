"""Turning routines on and off."""

import re

from clawmini.config.schema import TIME_OF_DAY
from clawmini.core.errors import Conflict, NotFound, Refused
from clawmini.core.events import Actor
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime
from clawmini.service.scheduling import routines
from clawmini.service.scheduling.job_definitions import Definition, When
from clawmini.service.scheduling.jobs import Info, Jobs
from clawmini.service.talk import chats

_SCHEDULES = {routines.HOURLY: When(every="1h"), routines.MORNING: When(cron="0 7 * * *")}


async def _chats_with(runtime: Runtime, name: str) -> list[str]:
    if name not in _SCHEDULES:
        raise NotFound(f"There is no routine {name[:80]!r}. Choose from: {', '.join(_SCHEDULES)}.")
    damaged, found = await runtime.log.damage(), []
    for chat_id in await runtime.views.automated_chats():
        if (stream := chat_stream(chat_id)).name not in damaged:
            job = (await runtime.journal.state(stream)).timetable.jobs.get(name)
            found += [chat_id] if job and job.routine == name else []
    return found


def _daily(name: str, at: str) -> When:
    if name != routines.MORNING:
        raise Refused(f"The routine {name} has no time of day. Leave out --at.")
    if not re.fullmatch(TIME_OF_DAY, at):
        raise Refused(f"{at[:40]!r} is not a time of day. Write it like 07:30.")
    hour, minute = map(int, at.split(":"))
    return When(cron=f"{minute} {hour} * * *")


async def enable(runtime: Runtime, actor: Actor, name: str, chat_id: str, at: str | None = None) -> Info:
    """A routine is in one chat, so it leaves any other."""
    others = set(await _chats_with(runtime, name))
    schedule = _SCHEDULES[name] if at is None else _daily(name, at)
    await chats.require(runtime, chat_id)
    if chat_id not in others and name in (await runtime.journal.state(chat_stream(chat_id))).timetable.jobs:
        raise Conflict(f"The chat {chat_id} has another job called {name}. Delete it (`clawmini jobs delete {name}`).")
    path = routines.write_prompt(runtime, name)
    added = await Jobs(runtime, chat_id, actor).add(Definition(name, schedule), routine=name)
    for other in others - {chat_id}:
        await Jobs(runtime, other, actor).delete(name)
    return {**added, "chatId": chat_id, "promptFile": str(path)}


async def disable(runtime: Runtime, actor: Actor, name: str) -> bool:
    return any([await Jobs(runtime, chat_id, actor).delete(name) for chat_id in await _chats_with(runtime, name)])


async def listing(runtime: Runtime, actor: Actor) -> list[Info]:
    found: list[Info] = []
    for name in _SCHEDULES:
        chat_id = next(iter(await _chats_with(runtime, name)), None)
        job = await Jobs(runtime, chat_id, actor).show(name) if chat_id else {"id": name}
        found.append({**job, "chatId": chat_id, "promptFile": str(routines.prompt_file(runtime, name))})
    return found
