"""The calendars of a CalDAV account (RFC 4791), found from any address of its server (RFC 6764)."""

import asyncio
import base64
import re
import uuid
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import escape

from defusedxml.ElementTree import fromstring  # type: ignore[import-untyped]
from yarl import URL

from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.integrations.builtin import Host
from clawmini.integrations.calendar import parser, web
from clawmini.integrations.calendar.model import STAMP, Draft, Reading, Source, Span, one_line

_NAMES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav"}
_DECLARED = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMES.items())
_PROPERTIES = f"""<d:propfind {_DECLARED}><d:prop>
<d:resourcetype/><d:displayname/><d:current-user-principal/><d:current-user-privilege-set/>
<c:calendar-home-set/><c:calendar-user-address-set/><c:supported-calendar-component-set/></d:prop></d:propfind>"""
_QUERY = f"""<c:calendar-query {_DECLARED}><d:prop><d:getetag/><c:calendar-data/></d:prop><c:filter>
<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">{{}}</c:comp-filter></c:comp-filter>
</c:filter></c:calendar-query>"""
_INSTANCE = re.compile(rf"(.*?)(?:#({STAMP}))?", re.DOTALL)
_ICAL = {"Content-Type": "text/calendar; charset=utf-8"}
_MARGIN = timedelta(days=1)  # The server may place floating times in another zone.


class _Resource(NamedTuple):
    url: URL
    element: Element

    def all(self, path: str) -> list[Element]:
        return self.element.findall(f"d:propstat/d:prop/{path}", _NAMES)

    def text(self, path: str) -> str:
        return next((it.text.strip() for it in self.all(path) if it.text), "")

    @property
    def name(self) -> str:
        return one_line(self.text("d:displayname") or self.url.path)

    @property
    def status(self) -> int:
        """Of the whole, or else of the property that says what it is."""
        parts = (self.element, *self.element.findall("d:propstat/d:prop/d:resourcetype/../..", _NAMES))
        found = re.search(r" (\d{3})\b", "".join(it.findtext("d:status", "", _NAMES) for it in parts))
        return int(found[1]) if found else 200

    @property
    def holds_events(self) -> bool:
        kinds = {it.get("name") for it in self.all("c:supported-calendar-component-set/c:comp")}
        return bool(self.all("d:resourcetype/c:calendar")) and (not kinds or "VEVENT" in kinds)

    @property
    def is_writable(self) -> bool:
        rights = {it.tag for it in self.all("d:current-user-privilege-set/d:privilege/*")}
        return not rights or any(f"{{DAV:}}{right}" in rights for right in ("all", "write", "bind"))


class CalDav(Source):
    def __init__(self, host: Host, address: str, user: str) -> None:
        self._host = host
        self._address = address
        self._user = user
        self._home: URL | str = address
        self._found: list[_Resource] = []
        self._readings = parser.Readings()

    async def _request(self, method: str, url: URL | str, headers: dict[str, str], data: bytes = b"") -> web.Reply:
        if self._user:
            pair = f"{self._user}:{self._host.login.get('password', '')}".encode()
            headers = {**headers, "Authorization": f"Basic {base64.b64encode(pair).decode()}"}
        reply = await web.request(method, url, changes=method in ("PUT", "DELETE"), headers=headers, data=data)
        if reply.status == 401:
            raise Refused(
                f"{reply.url.host} refused the login of {self._user!r}. It may need an app password. "
                f"For a calendar that is added, log in again (`clawmini calendar login {self._host.key}`)."
            )
        return reply

    async def _ask(self, method: str, url: URL | str, depth: int, body: str) -> list[_Resource]:
        headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
        reply = await self._request(method, url, headers, body.encode())
        if reply.status == 200 and reply.is_page:
            raise NotFound(f"{reply.url.host} gave a web page, most likely a login page. Check its CalDAV address.")
        if reply.status != 207:
            raise NotFound(str(reply.failure())) if reply.status < 500 else reply.failure()
        try:
            root = await asyncio.to_thread(fromstring, reply.body)
            if root.tag != "{DAV:}multistatus":
                raise ValueError
            found = [
                (reply.url.join(URL(it.findtext("d:href", "", _NAMES).strip())), it)
                for it in root.iterfind("d:response", _NAMES)
            ]
        except (ParseError, ValueError):
            raise Refused(f"{reply.url.host} gave an answer that is no CalDAV. Check the address.") from None
        return [_Resource(web.check_same_site(reply.url, url), element) for url, element in found]

    async def _linked(self, resource: _Resource, name: str) -> _Resource | None:
        if not (href := resource.text(f"{name}/d:href")):
            return None
        url = web.check_same_site(resource.url, resource.url.join(URL(href)))
        return next(iter(await self._ask("PROPFIND", url, 0, _PROPERTIES)), None)

    async def _calendars_from(self, address: URL | str) -> list[_Resource]:
        """The address may be a calendar's, a home's, a principal's or the server's."""
        found = await self._ask("PROPFIND", address, 1, _PROPERTIES)
        if found and not any(it.holds_events for it in found):
            principal = await self._linked(found[0], "d:current-user-principal") or found[0]
            if home := await self._linked(principal, "c:calendar-home-set"):
                address, found = home.url, await self._ask("PROPFIND", home.url, 1, _PROPERTIES)
        if failed := next((it for it in found if it.status >= 500), None):
            raise Refused(f"{failed.url.host} gave only a part of the list of calendars. Try again later.")
        if not (calendars := sorted((it for it in found if it.holds_events), key=lambda it: str(it.url))):
            raise NotFound("No calendar was found at that address. Check it, or make a calendar there first.")
        self._home, self._found = address, calendars
        return calendars

    async def _calendars(self) -> list[_Resource]:
        """They are listed each time, since the user may add one."""
        try:
            return await self._calendars_from(self._home)
        except NotFound as first:
            self._home, given = self._address, URL(self._address)
            if given.path.strip("/"):  # A calendar that has gone must not be replaced by all the others.
                raise
            try:
                return await self._calendars_from(given.with_path("/.well-known/caldav"))
            except NotFound:
                raise first from None

    async def _objects(self, condition: str) -> list[_Resource]:
        found, size = [], 0
        for calendar in await self._calendars():
            for it in await self._ask("REPORT", calendar.url, 1, _QUERY.format(condition)):
                is_own = it.url.path.rstrip("/") == calendar.url.path.rstrip("/")
                if not it.text("c:calendar-data") and (not is_own or it.status >= 400):
                    raise Refused(f"{it.url.host} gave only a part of the calendar {calendar.name}. Try again later.")
                found += [] if is_own else [it]
                size += len(it.text("c:calendar-data"))
            if size > limits.CALENDAR_BYTES:
                raise web.too_large()
        return found

    async def read(self, span: Span) -> Reading:
        start, end = (f"{it.astimezone(UTC):%Y%m%dT%H%M%SZ}" for it in (span.start - _MARGIN, span.end + _MARGIN))
        objects = await self._objects(f'<c:time-range start="{start}" end="{end}"/>')
        return await self._readings.of("\n".join(sorted(it.text("c:calendar-data") for it in objects)).encode(), span)

    def remarks(self) -> list[str]:
        first, url = next((it.name for it in self._found if it.is_writable), None), URL(self._address)
        remarks = [f"Calendars: {', '.join(it.name for it in self._found)}."]
        remarks += [f"New events go into {first}."] if first and len(self._found) > 1 else []
        is_exposed = url.scheme == "http" and url.host not in ("localhost", "127.0.0.1", "::1")
        return remarks + ["Warning: over http://, others on the network can read the password."] * is_exposed

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._host.clock() // 1000, UTC)

    async def _organizer(self, calendar: _Resource) -> str:
        principal = await self._linked(calendar, "d:current-user-principal")
        known = [it.text or "" for it in principal.all("c:calendar-user-address-set/d:href")] if principal else []
        for address in (*known, f"mailto:{self._user}"):
            if address.lower().startswith("mailto:") and "@" in address:
                return address[len("mailto:") :]
        raise Refused("The server knows no mail address of the user, so it can invite nobody. Leave out the attendees.")

    async def create(self, draft: Draft) -> str:
        calendar = next((it for it in await self._calendars() if it.is_writable), None)
        if calendar is None:
            raise Refused("This login may write to none of the calendars. Tell the user.")
        uid, organizer = str(uuid.uuid4()), await self._organizer(calendar) if draft.attendees else ""
        data = (await parser.run(parser.Create(uid, draft, organizer, self._now()))).data
        (await self._request("PUT", calendar.url / f"{uid}.ics", {**_ICAL, "If-None-Match": "*"}, data)).check_written()
        return uid

    async def _change(self, event_id: str, draft: Draft | None) -> None:
        named = _INSTANCE.fullmatch(event_id)
        assert named is not None
        uid, stamp = named[1], named[2] or ""
        like = await self._objects(
            f'<c:prop-filter name="UID"><c:text-match>{escape(uid)}</c:text-match></c:prop-filter>'
        )
        for it in like:  # A server matches any part of the id.
            written = it.text("c:calendar-data")
            if f"UID:{uid}" in re.sub(r"\r?\n[ \t]", "", written).splitlines():
                break
        else:
            raise NotFound("There is no event with that id. List the events again, and use an id from there.")
        unchanged, data = {"If-Match": it.text("d:getetag") or "*"}, b""
        if draft or stamp:
            data = (await parser.run(parser.Change(written.encode(), stamp, draft, self._now()))).data
        (await self._request("PUT" if data else "DELETE", it.url, {**_ICAL, **unchanged}, data)).check_written()

    async def update(self, event_id: str, draft: Draft) -> None:
        await self._change(event_id, draft)

    async def delete(self, event_id: str) -> None:
        await self._change(event_id, None)
