"""One Google calendar, through its API. Google works out the instances of a series itself."""

import asyncio
import json
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from yarl import URL

from clawmini.config.accounts import CalendarAccount
from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.integrations.builtin import Host
from clawmini.integrations.calendar import model, oauth, web
from clawmini.integrations.calendar.model import Draft, Event, Reading, Skipped, Source, Span

_PAGE = 2500
_EARLY_SECONDS = 60
_TELL_GUESTS = {"sendUpdates": "all"}


def _time(part: dict[str, str], zone: ZoneInfo) -> model.When:
    if "date" in part:
        return model.when_of(part["date"])
    return model.moment(part["dateTime"], ZoneInfo(part["timeZone"]) if "timeZone" in part else zone)


def _event(item: dict[str, Any], zone: ZoneInfo) -> Event:
    is_declined = any(it.get("self") and it.get("responseStatus") == "declined" for it in item.get("attendees", ()))
    return model.event_of(
        item["id"],
        _time(item["start"], zone),
        _time(item["end"], zone),
        zone,
        series=item.get("recurringEventId", ""),
        title=item.get("summary"),
        location=item.get("location"),
        notes=item.get("description"),
        leaves_free=is_declined or item.get("transparency") == "transparent",
    )


def _take(items: list[dict[str, Any]], reading: Reading, zone: ZoneInfo) -> None:
    for item in items:
        try:
            reading.events.extend([] if item.get("status") == "cancelled" else [_event(item, zone)])
        except (KeyError, ValueError, TypeError, OverflowError):
            name = model.one_line(item.get("summary") or item.get("id"))
            reading.skipped.append(
                Skipped(str(item.get("id")), f"The event {name!r} is skipped: its times are invalid.")
            )
    model.check_count(reading)


def _body(draft: Draft) -> dict[str, Any]:
    body: dict[str, Any] = {"summary": draft.title, "location": draft.location, "description": draft.notes}
    body["attendees"] = [{"email": address} for address in draft.attendees] or None
    for name, written in (("start", draft.start), ("end", draft.end)):
        if written:  # A patch keeps the other form unless that is null.
            body[name] = {"date": None, "dateTime": None, "dateTime" if "T" in written else "date": written}
    return {name: value for name, value in body.items() if value is not None}


class Google(Source):
    def __init__(self, host: Host, account: CalendarAccount) -> None:
        self._host = host
        self._client = oauth.Client(account.client_id or "", host.login.get("clientSecret", ""), account.api_base)
        base = (account.api_base or "https://www.googleapis.com").rstrip("/")
        self._events = f"{base}/calendar/v3/calendars/{quote(account.google or '', safe='')}/events"
        self._token, self._expiry = "", 0
        self._expired = (
            f"The login to Google has expired or was revoked. Log in again (`clawmini calendar login {host.key}`). "
            "If that happens each week, publish your OAuth app: one in Testing loses its logins after 7 days."
        )

    async def _refresh(self) -> None:
        lasting = self._host.login.get("refreshToken", "")
        try:
            answer = await oauth.tokens(self._client, grant_type="refresh_token", refresh_token=lasting)
        except oauth.Expired:
            raise Refused(self._expired) from None
        self._token = answer["access_token"]
        self._expiry = self._host.clock() + 1000 * (int(answer.get("expires_in", 0)) - _EARLY_SECONDS)

    async def _request(self, method: str, event_id: str | None, query: dict[str, Any], body: Any = None) -> web.Reply:
        """A request that met an expired token has had no effect, so it is made again."""
        if event_id is not None and not event_id.strip("."):
            raise NotFound("That is no event's id. List the events, and use an id from there.")
        url = URL(self._events + (f"/{quote(event_id, safe='')}" if event_id else ""), encoded=True).with_query(query)
        for is_second in (False, True):
            if is_second or self._host.clock() >= self._expiry:
                await self._refresh()
            headers = {"Authorization": f"Bearer {self._token}"}
            reply = await web.request(method, url, changes=method != "GET", headers=headers, json=body)
            if event_id and reply.status in (404, 410):
                raise NotFound("There is no event with that id. List the events again, and use an id from there.")
            if reply.status != 401:
                return reply
        raise Refused(self._expired)

    async def _json(self, reply: web.Reply) -> dict[str, Any]:
        try:
            answer = dict(await asyncio.to_thread(json.loads, reply.body))
            cause = model.one_line(answer.get("error", {}).get("message"))
        except (ValueError, TypeError, AttributeError):
            raise reply.failure() from None
        if reply.status != 200:
            fix = {403: "See that the Calendar API is enabled for your project.", 404: "Check the calendar's id."}
            raise Refused(
                f"Google answered with HTTP {reply.status} ({cause}). {fix.get(reply.status, 'Try again later.')}"
            )
        return answer

    async def read(self, span: Span) -> Reading:
        query = {
            "singleEvents": "true",
            "maxResults": _PAGE,
            "timeMin": span.start.isoformat(),
            "timeMax": span.end.isoformat(),
        }
        query |= {"timeZone": span.zone.key} if "/" in span.zone.key else {}
        reading = Reading([], [])
        for _ in range(limits.CALENDAR_PAGES):
            page = await self._json(await self._request("GET", None, query))
            if "items" not in page and page.get("kind") != "calendar#events":
                raise Refused("Google's answer is no list of events. Try again later.")
            await asyncio.to_thread(_take, page.get("items", []), reading, span.zone)
            if not page.get("nextPageToken"):  # An empty page may have more behind it.
                return reading
            query["pageToken"] = page["nextPageToken"]
        raise Refused(f"Google's answer has over {limits.CALENDAR_PAGES} pages. Ask for fewer days.")

    async def create(self, draft: Draft) -> str:
        reply = await self._request("POST", None, _TELL_GUESTS, _body(draft))
        reply.check_written()
        return str((await self._json(reply)).get("id"))

    async def update(self, event_id: str, draft: Draft) -> None:
        if draft.start and "recurrence" in await self._json(await self._request("GET", event_id, {})):
            raise Refused(model.WHOLE_SERIES)
        (await self._request("PATCH", event_id, _TELL_GUESTS, _body(draft))).check_written()

    async def delete(self, event_id: str) -> None:
        (await self._request("DELETE", event_id, _TELL_GUESTS)).check_written()
