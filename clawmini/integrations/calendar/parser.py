"""Handing iCalendar text to the process that reads and writes it, and remembering what came of that."""

import asyncio
import contextlib
import hashlib
import os
import re
import sys
from datetime import date, datetime, timedelta

import msgspec

from clawmini.core import limits, text
from clawmini.core.errors import Refused, TooLarge
from clawmini.integrations.calendar.model import Draft, Reading, Span

_STAMP = re.compile(rb"\nDTSTAMP[:;][^\n]*")
_READINGS_KEPT = 3
_AHEAD = timedelta(days=31)


class Expand(msgspec.Struct, tag=True):
    data: bytes
    first: date
    last: date
    zone: str


class Create(msgspec.Struct, tag=True):
    uid: str
    draft: Draft
    organizer: str
    now: datetime


class Change(msgspec.Struct, tag=True):
    """`stamp` names one instance. With no `draft`, that is deleted."""

    data: bytes
    stamp: str
    draft: Draft | None
    now: datetime


Job = Expand | Create | Change


class Done(msgspec.Struct):
    reading: Reading | None = None
    data: bytes = b""
    problem: str = ""


async def run(job: Job) -> Done:
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-P", "-m", "clawmini.integrations.calendar.ical")
    env = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd="/")
    try:
        output, errors = await process.communicate(msgspec.msgpack.encode(job))
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode == 1 and b"MemoryError" not in errors:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refused(f"The calendar's parser broke ({text.shorten(cause, 200)}). Check clawmini's installation.")
    if process.returncode:
        most = f"{limits.CALENDAR_PARSE_SECONDS} s or {text.size(limits.CALENDAR_MEMORY_BYTES)}"
        raise TooLarge(f"Reading the calendar takes more than the limit of {most}. Use a smaller one.")
    done = await asyncio.to_thread(msgspec.msgpack.decode, output, type=Done)
    if done.problem:
        raise Refused(done.problem)
    return done


def _digest(data: bytes) -> bytes:
    """Google and others stamp every event anew at each download."""
    return hashlib.sha256(_STAMP.sub(b"", data)).digest()


class Readings:
    """The last few. Each reaches further than was asked, so that the next day's poll needs no new one."""

    def __init__(self) -> None:
        self._kept: list[tuple[bytes, Span, Reading]] = []
        self._one_at_a_time = asyncio.Lock()

    async def of(self, data: bytes, span: Span) -> Reading:
        digest = await asyncio.to_thread(_digest, data)
        async with self._one_at_a_time:
            found = next((it for it in self._kept if it[0] == digest and it[1].covers(span)), None)
            if found is None:
                wider = span._replace(last=span.last + _AHEAD)
                reading = (await run(Expand(data, wider.first, wider.last, wider.zone.key))).reading
                assert reading is not None
                found = digest, wider, reading
            self._kept = [found, *(it for it in self._kept if it is not found)][:_READINGS_KEPT]
        return found[2]
