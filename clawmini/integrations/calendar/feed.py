"""A calendar that is one iCalendar file, on this machine or on the web."""

import asyncio
import codecs
import os
import re
import stat
from pathlib import Path

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.integrations.builtin import Host
from clawmini.integrations.calendar import web
from clawmini.integrations.calendar.model import Reading, Source, Span
from clawmini.integrations.calendar.parser import Readings

_PAGE = re.compile(rb"<(!doctype html|html|head|body|form)\b", re.IGNORECASE)


class Feed(Source):
    is_writable = False

    def __init__(self, host: Host, place: str) -> None:
        self._host = host
        self._place = place
        self._readings = Readings()
        self._renew = (
            f"Use its private iCal address. If it is added, log in again (`clawmini calendar login {host.key}`)."
        )

    def _from_file(self, path: Path) -> bytes:
        if self._host.territory().contains(path):
            raise Refused(f"{path} lies where an agent can write. Move it out of the agent's reach.")
        try:
            with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise Refused(f"{path} is no ordinary file. Name an .ics file.")
                data = file.read(limits.CALENDAR_BYTES + 1)
        except OSError as error:
            raise Refused(f"{path} cannot be read ({error.strerror}). Name an .ics file or an address.") from None
        if len(data) > limits.CALENDAR_BYTES:
            raise web.too_large()
        return data

    async def _from_web(self) -> bytes:
        address = re.sub(r"(?i)^webcals?:", "https:", self._host.login.get("address", self._place))
        reply = await web.request("GET", address)
        if reply.status in (401, 403, 404, 410):
            cause = "wants a login" if reply.status < 404 else "has no calendar at that address"
            raise Refused(f"{reply.url.host} {cause} (HTTP {reply.status}). {self._renew}")
        if reply.status != 200:
            raise reply.failure()
        return reply.body

    def _whole(self, data: bytes) -> bytes:
        """What is not a whole calendar would read as one whose events have gone."""
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data = data.decode("utf-16", errors="replace").encode()
        beginning, ending = data[: 4 * limits.KIB].upper(), data[-4 * limits.KIB :].upper()
        if _PAGE.search(beginning.partition(b"BEGIN:VCALENDAR")[0]):
            raise Refused(f"That is a web page, most likely a login page, and no calendar. {self._renew}")
        if b"BEGIN:VCALENDAR" not in beginning:
            what = "a zip file. Unpack it, and name" if data.startswith(b"PK") else "no calendar. Name"
            what = what if data.strip() else "empty. Name"
            raise Refused(f"That is {what} an .ics file, which starts with BEGIN:VCALENDAR.")
        if b"END:VCALENDAR" not in ending:
            raise Refused("The calendar is cut off: it has no END:VCALENDAR. Export or fetch it again.")
        return data

    async def read(self, span: Span) -> Reading:
        if "://" in self._place:
            data = await self._from_web()
        else:
            data = await asyncio.to_thread(self._from_file, self._host.workspace.absolute(self._place))
        return await self._readings.of(self._whole(data), span)
