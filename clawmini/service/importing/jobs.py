"""A chat's jobs. Each goes on with its next slot, and none makes up for one that has passed."""

import functools
import re
from typing import Any

import msgspec

from clawmini.config.schema import seconds
from clawmini.core import jobs, limits
from clawmini.core.decision import Decision
from clawmini.core.errors import Conflict, Refused, Unavailable
from clawmini.core.events import ItemImported
from clawmini.core.state import Chat
from clawmini.service.importing.intake import Intake
from clawmini.service.importing.lines import milliseconds
from clawmini.service.scheduling.job_definitions import Definition, Prepared, prepare
from clawmini.service.times import timestamp

_TIMEOUT_JOB = "__session_timeout__"
_KEYS = {field.encode_name for field in msgspec.structs.fields(Definition)}
_LENGTH = re.compile(r"\s*\d+\s*([a-z]+)\s*", re.IGNORECASE)
_OLD_INTERVAL_UNITS = ("m", "min", "minute", "minutes", "h", "hour", "hours", "d", "day", "days")


def _definition(written: dict[str, Any]) -> Definition:
    known = {key: value for key, value in written.items() if key in _KEYS and value is not None}
    given = msgspec.convert(known, Definition)
    when, created_at = given.schedule, milliseconds(given.created_at)
    if (interval := _LENGTH.fullmatch(when.every or "")) and interval[1].lower() not in _OLD_INTERVAL_UNITS:
        raise Refused(f"It never ran before, and would now run every {when.every}. If you want that, add it again.")
    if when.at and _LENGTH.fullmatch(when.at):
        if created_at is None:
            raise Refused(f"Nothing says when its {when.at} began. Add it again with `clawmini jobs add`.")
        when.at = timestamp(created_at + round(1000 * seconds(when.at)))
    given.created_at = timestamp(created_at) if created_at else None
    given.catch_up = "latest" if when.at else "skip"  # As it was.
    return given


def _add(prepared: Prepared, chat: Decision[Chat], mark: int) -> None:
    if prepared.added.job in chat.state.timetable.jobs:
        raise Conflict("The chat has a newer job of that name.")
    if prepared.added.due <= chat.now:
        raise Refused(f"Its time, {timestamp(prepared.added.due)}, has passed. If it still matters, add it again.")
    jobs.add(chat, *prepared, cause=mark)


async def import_jobs(intake: Intake, chat_id: str, written: Any) -> None:
    """`written` is the chat's old `jobs`."""
    path = intake.workspace.chat_file(chat_id)
    if not isinstance(written or [], list):
        return intake.skip(path, "`jobs` is not a list.")
    for number, job in enumerate(written or [], 1):
        name = job.get("id") if isinstance(job, dict) else None
        if not isinstance(name, str):
            intake.skip(path, f"job number {number} has no id.")
        elif name.startswith(_TIMEOUT_JOB):
            intake.counts.dropped_timeouts += 1
        else:
            try:
                prepared = prepare(_definition(job), intake.settings, intake.secrets, intake.runtime.clock())
                item = ItemImported("job", name)
                intake.counts.jobs += await intake.once(chat_id, item, functools.partial(_add, prepared))
            except Unavailable:
                raise
            except (Refused, ValueError) as error:
                intake.skip(path, f"the job {name[: limits.NAME_CHARACTERS]!r} is left out. {error}")
    return None
