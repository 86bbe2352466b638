import pytest

from clawmini.core.errors import Refused
from clawmini.integrations.calendar import oauth
from clawmini.service.tools import account_admin, calendars
from tests.calendars.fake_google import FakeGoogle, item
from tests.jobs.conftest import USER


@pytest.fixture
async def google(day):
    fake = FakeGoogle(
        lambda: day.now,
        item("trip", "2026-06-02", "2026-06-04"),
        item("call", "2026-06-02T08:00:00Z", "2026-06-02T09:00:00Z", recurringEventId="calls"),
        {"id": "calls_1", "status": "cancelled", "recurringEventId": "calls"},
    )
    fake.client = oauth.Client("my-client", "my-client-secret", await day.serve(fake))
    attempt = oauth.begin(fake.client)
    lasting = await oauth.finish(fake.client, attempt, fake.consent(attempt.url))
    settings = {"google": "primary", "clientId": "my-client", "apiBase": fake.client.api_base}
    await day.add_calendar(settings, {"clientSecret": "my-client-secret", "refreshToken": lasting})
    await day.poll()
    return fake


async def test_every_page_is_read_and_a_token_that_expires_is_renewed(day, google):
    day.now += 2 * 3_600_000
    assert await day.listed("tomorrow", "tomorrow") == [
        ("trip", "2026-06-02", "2026-06-04"),
        ("call", "2026-06-02T10:00:00+02:00", "2026-06-02T11:00:00+02:00"),
    ]

    google.tokens.clear()
    google.failing_page = 2
    with pytest.raises(Refused, match="HTTP 503"):
        await day.poll()
    google.failing_page = None
    assert await day.poll() == []


async def test_a_revoked_login_names_its_fix_and_a_new_one_goes_on_from_there(day, google):
    google.tokens.clear()
    google.lasting.clear()
    del google.items["trip"]
    with pytest.raises(Refused, match="`clawmini calendar login home`"):
        await day.poll()

    client = oauth.Client("my-client", api_base=google.client.api_base)
    attempt = oauth.begin(client)
    for pasted, cause in (("?error=access_denied", "no access"), ("?code=1&state=old", "another"), ("[", "no code")):
        with pytest.raises(Refused, match=cause):
            await oauth.finish(client, attempt, pasted)
    finishing = calendars.Finishing(client, attempt, google.consent(attempt.url), "home")
    login = await calendars.finish_login(day.runtime, finishing)
    await account_admin.log_in_again(day.runtime, USER, "home", account_admin.Renewing(login))

    assert await day.poll() == ["Removed: trip, Tue 2026-06-02 to Wed 2026-06-03, all day"]
    assert day.workspace.logins_file.read_text().count("refresh-token") == 1


async def test_events_are_created_moved_and_deleted(day, google):
    made = await day.call("create_event", title="Lunch", start="2026-06-05T12:30", attendees=["bo@example.com"])
    await day.call("update_event", id="trip", start="2026-06-03T09:00", end="2026-06-03T18:00")
    await day.call("delete_event", id="call")

    assert google.items[made["created"]]["attendees"] == [{"email": "bo@example.com"}]
    assert await day.listed("today", "2026-06-09") == [
        ("trip", "2026-06-03T09:00:00+02:00", "2026-06-03T18:00:00+02:00"),
        ("Lunch", "2026-06-05T12:30:00+02:00", "2026-06-05T13:30:00+02:00"),
    ]
    with pytest.raises(Refused, match="no event with that id"):
        await day.call("delete_event", id="../..")
