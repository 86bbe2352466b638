"""The user's own look at their calendars, and what the last poll of each has seen."""

import asyncio
import contextlib
from typing import Any

import msgspec

from clawmini.config.accounts import CalendarAccount
from clawmini.config.timing import local, user_zone
from clawmini.config.validation import did_you_mean
from clawmini.core.content import Cursor
from clawmini.core.errors import NotFound, Refused, Unavailable
from clawmini.core.streams import OBSERVATIONS
from clawmini.integrations.calendar import oauth
from clawmini.integrations.calendar.changes import Seen
from clawmini.integrations.calendar.integration import Calendar, problems_of
from clawmini.integrations.calendar.model import Event, Span, span_of
from clawmini.service.runtime import Runtime
from clawmini.service.tools import gateway

_DAYS_LISTED = 7


class Finishing(msgspec.Struct):
    """`address` is where the browser ended. With the `name` of a calendar, the client's secret may be left out."""

    client: oauth.Client
    attempt: oauth.Attempt
    address: str
    name: str = ""


async def finish_login(runtime: Runtime, finishing: Finishing) -> dict[str, str]:
    """What Google's login adds to an account's."""
    client, known = finishing.client, configured(runtime).get(finishing.name)
    if known and not client.client_secret and client.api_base == known.api_base:
        client.client_secret = runtime.settings.current().logins.get(known.login or "", {}).get("clientSecret", "")
    lasting = await oauth.finish(client, finishing.attempt, finishing.address)
    return {"refreshToken": lasting}


def configured(runtime: Runtime) -> dict[str, CalendarAccount]:
    return {key: it for key, it in runtime.settings.current().accounts.items() if isinstance(it, CalendarAccount)}


async def last_seen(runtime: Runtime, key: str, account: CalendarAccount) -> Seen | None:
    """From the log, so it reaches no server."""
    with contextlib.suppress(NotFound):
        if seq := (await runtime.journal.state(OBSERVATIONS)).cursors.get(key):
            cursor = await runtime.log.content_at(OBSERVATIONS.name, seq, Cursor)
            return msgspec.convert(cursor.value, Seen) if cursor.source == account.place else None
    return None


async def _read(runtime: Runtime, key: str, span: Span, found: dict[str, list[Any]]) -> list[tuple[str, Event]]:
    try:
        calendar = (await gateway.view(runtime, key)).integration
        assert isinstance(calendar, Calendar)
        reading = await calendar.read(span)
    except Unavailable:
        raise
    except Refused as problem:
        found["failures"].append(f"{key}: {problem}")
        return []
    found["skipped"] += [f"{key}: {problem}" for problem in problems_of(reading)]
    return [(key, event) for event in reading.events]


async def events(runtime: Runtime, name: str | None, first: str | None, last: str | None) -> dict[str, list[Any]]:
    """Those of one calendar or all, as they are now. One that fails does not hide the others'."""
    known, zone = configured(runtime), user_zone(runtime.settings.current().file)
    if not known:
        raise NotFound("There is no calendar. Add one with `clawmini calendar add`.")
    if name is not None and name not in known:
        raise NotFound(f"There is no calendar {name[:80]!r}. {did_you_mean(name[:80], known)}")
    span = span_of(first, last, local(runtime.clock(), zone), zone, _DAYS_LISTED)
    found: dict[str, list[Any]] = {"skipped": [], "failures": []}
    read = await asyncio.gather(*(_read(runtime, key, span, found) for key in known if name in (None, key)))
    ordered = sorted((it for some in read for it in some), key=lambda it: it[1].times(zone)[0].timestamp())
    return {"events": [{**msgspec.to_builtins(it), "calendar": key, "when": it.when} for key, it in ordered], **found}
