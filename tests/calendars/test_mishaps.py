"""Servers that redirect, break off or fail in part, and feeds whose ids cannot be relied on."""

import pytest
from aiohttp import web as server
from yarl import URL

from clawmini.core import events as e
from clawmini.core.content import Cursor
from clawmini.core.errors import Refused
from clawmini.core.integration import Interrupted, confirmed_by
from clawmini.core.streams import OBSERVATIONS
from clawmini.integrations.calendar import web
from clawmini.service.observing.reminders import Reminders
from clawmini.service.tools import calendars
from tests.calendars.conftest import event, feed


@pytest.mark.parametrize(
    ("known", "other", "may"),
    [
        ("https://example.com/", "https://dav.example.com:8443/", True),
        ("http://example.com/", "https://example.com/", True),
        ("https://caldav.icloud.com/", "https://p42-caldav.icloud.com/", True),
        ("https://ann.example.com/", "https://bo.example.com/", False),
        ("https://example.co.uk/", "https://other.co.uk/", False),
        ("https://example.com/", "https://notexample.com/", False),
        ("https://example.com/", "http://example.com/", False),
        ("http://example.com:5232/", "http://example.com:8000/", False),
    ],
)
def test_a_login_goes_only_to_its_own_server(known, other, may):
    if may:
        assert web.check_same_site(URL(known), URL(other)) == URL(other)
    else:
        with pytest.raises(Refused, match="its login does not go"):
            web.check_same_site(URL(known), URL(other))


async def test_a_feed_is_not_followed_out_of_tls(monkeypatch):
    async def redirecting(session, method, url, **options):
        return web.Reply(302, url, {"Location": str(url.with_scheme("http"))}, b"")

    monkeypatch.setattr(web, "_once", redirecting)
    with pytest.raises(Refused, match="without TLS"):
        await web.request("GET", "https://example.com/private.ics")


async def test_no_login_comes_from_netrc(day, tmp_path, monkeypatch):
    async def handler(request):
        return server.Response(text=request.headers.get("Authorization", "none"))

    (tmp_path / "netrc").write_text("default login ann password dummy-password\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    base = await day.serve(handler)

    assert (await web.request("GET", base)).body == b"none"
    assert (await web.request("GET", base, headers={"Authorization": "own"})).body == b"own"


@pytest.mark.parametrize(
    ("mishap", "outcome"), [("cut", Interrupted), (303, Interrupted), (302, Refused), (200, Refused)]
)
async def test_a_change_is_sent_once_and_a_login_page_is_no_success(day, mishap, outcome):
    received = []

    async def handler(request):
        received.append(await request.read())
        if mishap == "cut":
            request.transport.close()
            return server.Response()
        return server.Response(status=mishap, headers={"Location": "/next"}, text="<html>Sign in</html>")

    base = await day.serve(handler)
    with pytest.raises(outcome) as raised:
        (await web.request("PUT", base, changes=True, data=b"event")).check_written()

    assert (raised.type, received) == (outcome, [b"event"])


async def test_a_calendar_that_fails_within_an_answer_removes_nothing(day):
    def found(path, properties):
        return f"<response><href>{path}</href><propstat><prop>{properties}</prop></propstat></response>"

    def failed(path, status):
        return f"<response><href>{path}</href><status>HTTP/1.1 {status} Failed</status></response>"

    calendar = "<resourcetype><c:calendar/></resourcetype>"
    whole = {
        "/home/": found("/home/a/", calendar) + found("/home/b/", calendar) + failed("/home/others/", 403),
        "/home/a/": "",
        "/home/b/": found("/home/b/1", f"<c:calendar-data>{feed(event('tea', '20260602T1600'))}</c:calendar-data>"),
    }
    answers = whole

    async def handler(request):
        body = (
            f'<multistatus xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav">{answers[request.path]}</multistatus>'
        )
        return server.Response(status=207, text=body)

    await day.add_calendar({"caldav": f"{await day.serve(handler)}/home/"})
    await day.poll()

    for part in (
        {"/home/": found("/home/a/", calendar) + failed("/home/b/", 503)},
        {"/home/b/": failed("/home/b/", 403)},
    ):
        answers = whole | part
        with pytest.raises(Refused, match="only a part"):
            await day.poll()
    answers = whole
    assert await day.poll() == []
    assert {"update_event", "delete_event"} < set((await day.calendar()).sensitive)


async def test_new_ids_for_the_same_events_bring_no_change_and_no_second_reminder(day):
    day.configure()
    await day.add_file(event("first", "20260601T1405", title="Tea"), remindBefore="10m")
    account = calendars.configured(day.runtime)["home"]
    await Reminders(day.runtime).post("home", account)
    day.file.write_text(feed(*(event(uid, "20260601T1405", title=it) for uid, it in (("a", "Tea"), ("b", "Cake")))))

    assert await day.poll() == ["Added: Cake, Mon 2026-06-01 14:05-15:05"]
    await Reminders(day.runtime).post("home", account)
    assert len(await day.events(e.ReminderPosted)) == 2


async def test_an_id_is_short_and_cannot_pass_for_an_event_of_another_series(day):
    await day.add_file(
        event("gym", "20260602T1800", "RRULE:FREQ=DAILY;COUNT=2"),
        event("gym#20260602T160000Z", "20260602T2000", title="Spam"),
        event("x" * 100_000, "20260602T2100", title="Long"),
    )

    ids = [it["id"] for it in (await day.call("list_events", to="2026-06-09"))["events"]]

    assert (ids[0], len(set(ids))) == ("gym#20260602T160000Z", 4)
    assert max(map(len, ids)) < 100


async def test_an_address_that_was_written_by_hand_stays_out_of_the_log(day):
    async def handler(request):
        return server.Response(text=feed() if request.path == "/private-0123.ics" else "")

    await day.add_file(ics=f"{await day.serve(handler)}/private-0123.ics")

    seq = (await day.runtime.journal.state(OBSERVATIONS)).cursors["home"]
    assert "private" not in (await day.runtime.log.content_at(OBSERVATIONS.name, seq, Cursor)).source


async def test_a_change_that_is_closed_while_it_connects_is_not_sent(day):
    methods = []

    async def answer(request):
        methods.append(request.method)
        return server.Response()

    async def closed():
        raise Refused("It was closed.")

    address = await day.serve(answer)
    with confirmed_by(closed):
        with pytest.raises(Refused, match="was closed"):
            await web.request("DELETE", address, changes=True)
        await web.request("GET", address)

    assert methods == ["GET"]
