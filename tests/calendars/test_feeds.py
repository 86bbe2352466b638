import re
import stat
from pathlib import Path

import pytest
from aiohttp import web

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.integrations.calendar import parser
from clawmini.service.known_secrets import known_secrets
from clawmini.service.tools import account_admin, calendars
from tests.calendars.conftest import event, feed
from tests.jobs.conftest import USER

FEEDS = Path(__file__).parent / "feeds"
MARCH = {
    "google": [
        ("Stand-up", "2026-03-02T15:00:00+01:00", "2026-03-02T15:30:00+01:00"),
        ("Stand-up", "2026-03-09T14:00:00+01:00", "2026-03-09T14:30:00+01:00"),
        ("Stand-up, late", "2026-03-24T16:00:00+01:00", "2026-03-24T16:30:00+01:00"),
        ("Late call", "2026-03-31T23:30:00+02:00", "2026-04-01T00:30:00+02:00"),
    ],
    "outlook": [
        ("Seattle", "2026-03-10T16:00:00+01:00", "2026-03-10T17:00:00+01:00"),
        ("Review", "2026-03-24T11:00:00+01:00", "2026-03-24T12:00:00+01:00"),
        ("Review", "2026-03-31T11:00:00+02:00", "2026-03-31T12:00:00+02:00"),
    ],
    "apple": [
        ("Zoë's birthday", "2026-03-01", "2026-03-02"),
        ("Run", "2026-03-05T07:00:00+01:00", "2026-03-05T08:00:00+01:00"),
    ],
    "nextcloud": [
        ("Trip", "2026-02-27", "2026-03-03"),
        ("Choir", "2026-03-25T19:00:00+01:00", "2026-03-25T20:30:00+01:00"),
        ("Choir", "2026-03-30T18:00:00+02:00", "2026-03-30T19:30:00+02:00"),
        ("(no title)", "2026-03-31", "2026-04-01"),
    ],
}
SAVED = {
    "google": lambda data: data.replace(b"\n", b"\r\n"),
    "outlook": lambda data: data.decode().encode("utf-16"),
    "apple": lambda data: b"\xef\xbb\xbf" + data.replace(b"\xc3", b"\xc3\r\n "),
    "nextcloud": lambda data: data.strip().replace(b"\n", b" \n"),
}


@pytest.mark.parametrize("writer", MARCH)
async def test_a_calendar_reads_right_whoever_wrote_it(day, writer):
    day.at("2026-03-01T08:00:00Z")
    day.file.write_bytes(SAVED[writer]((FEEDS / f"{writer}.ics").read_bytes()))

    added = await day.add_calendar({"ics": str(day.file)})

    assert len(added["found"]) == 1
    assert await day.listed("2026-03-01", "2026-03-31") == MARCH[writer]


async def test_bad_and_endless_events_are_named_and_skipped_and_never_read_as_removed(day):
    await day.add_file(event("good", "20260602T0900"), event("date", "20260603T0900"))
    day.file.write_text(
        feed(
            event("date", "2026-13-45T99"),
            event("rule", "20260602T0900", "RRULE:FREQ=SOMETIMES"),
            event("zone", "20260602T0900").replace("Europe/Berlin", "Middle Earth"),
            event("endless", "20200602T0900", "RRULE:FREQ=SECONDLY"),
            event("good", "20260602T0900", "a stray line").removesuffix("END:VEVENT"),
        )
    )

    seen = await day.poll()

    assert [re.match(r"The event '(\w+)' is skipped", it)[1] for it in seen] == ["date", "rule", "zone", "endless"]
    assert "beyond the limit of 5,000 times, or 3 s" in seen[3]
    assert await day.poll() == []
    assert [title for title, *_ in await day.listed("today", "2026-06-09")] == ["good"]


async def test_changes_are_observed_once_and_the_passing_of_days_is_none(day, monkeypatch):
    gym = event("gym", "20260501T1800", "RRULE:FREQ=DAILY")
    await day.add_file(gym, event("tea", "20260602T1600"), event("far", "20260603T1000"), event("off", "20260604T1000"))
    changed = [
        gym.replace("T1800", "T1900"),
        event("tea", "20260602T1700"),
        event("far", "20260815T1000"),
        event("new", "20260605T0800", "RRULE:FREQ=WEEKLY;COUNT=3", "DTSTAMP:20260601T120000Z"),
    ]
    day.file.write_text(feed(*changed))

    assert sorted(await day.poll()) == [
        "Added: new, Fri 2026-06-05 08:00-09:00, and 2 more of its series",
        "Moved: far, from Wed 2026-06-03 10:00-11:00 to Sat 2026-08-15 10:00-11:00",
        "Moved: gym, from Mon 2026-06-01 18:00-19:00 to Mon 2026-06-01 19:00-20:00, and 60 more of its series",
        "Moved: tea, from Tue 2026-06-02 16:00-17:00 to Tue 2026-06-02 17:00-18:00",
        "Removed: off, Thu 2026-06-04 10:00-11:00",
    ]

    monkeypatch.delattr(parser, "run")  # Only its stamps change, so nothing may be parsed.
    day.file.write_text(feed(*changed).replace("T120000Z", "T130000Z"))
    for later in ("2026-06-02T12:00:00Z", "2026-06-25T12:00:00Z"):
        day.at(later)
        assert await day.poll() == []


async def test_a_feeds_address_is_a_secret_and_its_failures_remove_nothing(day, monkeypatch):
    whole = feed(event("tea", "20260602T1600"))
    answer = {"text": whole}

    async def handler(request):
        return web.Response(**answer) if "private-0123" in request.path else web.Response(status=404)

    base = await day.serve(handler)
    with pytest.raises(Refused, match=r"Nothing was saved.*HTTP 404"):
        await day.add_calendar({"ics": f"{base}/wrong.ics"})
    assert not day.workspace.integrations_file.exists()
    added = await day.add_calendar({"ics": f"{base}/private-0123/basic.ics"})
    await day.poll()

    assert "private-0123" not in f"{added} {day.workspace.integrations_file.read_text()}"
    assert stat.S_IMODE(day.workspace.logins_file.stat().st_mode) == 0o600
    assert f"{base}/private-0123/basic.ics" in known_secrets(day.runtime, day.runtime.settings.current()).values

    monkeypatch.setattr(limits, "CALENDAR_BYTES", 1024)
    for failure, cause in (
        ({"text": "<!DOCTYPE html><html><form>Sign in</form></html>"}, "login page"),
        ({"status": 403}, "wants a login.*clawmini calendar login home"),
        ({"status": 503}, "HTTP 503"),
        ({"text": ""}, "empty"),
        ({"text": whole[:60]}, "cut off"),
        ({"text": whole * 20}, "limit of 1 KiB"),
        ({"status": 302, "headers": {"Location": "/private-0123"}}, "without end"),
    ):
        answer = failure
        with pytest.raises(Refused, match=cause):
            await day.poll()
    answer = {"text": whole}
    assert await day.poll() == []

    await account_admin.remove(day.runtime, USER, "home")
    assert "private" not in day.workspace.logins_file.read_text()


async def test_free_time_lies_between_the_events_and_not_in_the_past(day):
    await day.add_file(
        event("a", "20260601T1500"),
        event("b", "20260601T1530"),
        event("free", "20260602T1000", "TRANSP:TRANSPARENT"),
        event("c", "20260602T1630"),
    )

    free = (await day.call("find_free_time", to="tomorrow", minutes=45))["free"]

    assert [(it["start"][8:16], it["minutes"]) for it in free] == [("01T14:00", 60), ("02T09:00", 450)]
    for first, last, cause in (("31.1.2026", None, "not a date"), ("2026-02-02", "2026-02-01", "Swap them")):
        with pytest.raises(Refused, match=cause):
            await calendars.events(day.runtime, None, first, last)
