"""Against a real Radicale."""

import base64
import json
import re
import shlex
import socket
import subprocess
import sys
import urllib.request

import pytest

from clawmini.core.errors import Refused
from tests.calendars.conftest import event, feed
from tests.chats.shared import Chat
from tests.support.processes import eventually
from tests.support.redis_server import free_port

PASSWORD = "correct hörse"


class Radicale:
    def __init__(self, folder):
        self.port = free_port()
        self.url, self.users = f"http://127.0.0.1:{self.port}", folder / "users"
        self.users.write_text(f"ann:{PASSWORD}\nbo@example.com:{PASSWORD}\n", encoding="utf-8")
        options = {
            "server-hosts": f"127.0.0.1:{self.port}",
            "storage-filesystem-folder": folder / "data",
            "auth-type": "htpasswd",
            "auth-htpasswd-filename": self.users,
            "auth-htpasswd-encryption": "plain",
            "auth-delay": 0,
            "logging-level": "error",
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        self.process = subprocess.Popen([sys.executable, "-m", "radicale", "--config", "", *flags])

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def ask(self, method, path, text=None):
        login = base64.b64encode(f"{path.split('/')[1]}:{PASSWORD}".encode()).decode()
        request = urllib.request.Request(self.url + path, text and text.encode(), method=method)
        request.add_header("Authorization", f"Basic {login}")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read().decode()


@pytest.fixture(scope="module")
def radicale(tmp_path_factory):
    server = Radicale(tmp_path_factory.mktemp("radicale"))
    try:
        eventually(server.is_up)
        yield server
    finally:
        server.process.kill()
        server.process.wait()


async def test_calendars_are_found_and_single_events_of_a_series_are_changed(day, radicale):
    for name in ("home", "work"):
        radicale.ask("MKCALENDAR", f"/ann/{name}/")
    radicale.ask("PUT", "/ann/work/gym.ics", feed(event("gym", "20260602T1800", "RRULE:FREQ=DAILY;COUNT=3")))
    radicale.ask("PUT", "/ann/home/bag.ics", feed(event("gym-bag", "20260602T0800")))
    with pytest.raises(Refused, match="refused the login of 'ann'"):
        await day.add_calendar({"caldav": radicale.url, "user": "ann"}, {"password": "wrong"})
    added = await day.add_calendar({"caldav": radicale.url, "user": "ann"}, {"password": PASSWORD})
    assert "It has 4 events" in added["found"][0]
    await day.poll()

    ids = [it["id"] for it in (await day.call("list_events", to="2026-06-09"))["events"]]
    assert (await day.calendar()).card("delete_event", {"id": ids[3]}).startswith("Delete gym, Thu 2026-06-04 18:00")
    await day.call("update_event", id=ids[2], start="2026-06-03T07:00", end="2026-06-03T07:45")
    await day.call("delete_event", id=ids[3])
    await day.call("delete_event", id="gym-bag")

    assert sorted(await day.poll()) == [
        "Moved: gym, from Wed 2026-06-03 18:00-19:00 to Wed 2026-06-03 07:00-07:45",
        "Removed: gym, Thu 2026-06-04 18:00-19:00",
        "Removed: gym-bag, Tue 2026-06-02 08:00-09:00",
    ]


def test_a_user_adds_a_calendar_and_the_guard_decides_each_call(shared, radicale):
    claw, reader, other = shared, Chat(shared), Chat(shared)
    claw.configure(timezone="UTC")
    home = "/bo@example.com/home/"
    radicale.ask("MKCALENDAR", home)
    flags = ("--caldav", radicale.url + home, "--user", "bo@example.com", "--agent", reader.id)
    assert "Denied: update_event, delete_event" in claw.run("calendar", "add", "home", *flags, stdin=PASSWORD).stdout

    def command(tool, **arguments):
        return f"clawmini-lite tools call home {tool} {shlex.quote(json.dumps(arguments))} 2>&1; true"

    assert "created" in reader.reply(command("create_event", title="Tea\nATTENDEE:x", start="2100-01-02"))
    assert "is denied" in reader.reply(command("delete_event", id="any"))
    assert "Tea ATTENDEE:x" in reader.reply(command("list_events", **{"from": "2100-01-02"}))
    assert "needs a read grant" in other.reply(command("list_events"))

    inviting = command("create_event", title="Lunch", start="2100-01-01T12:00", attendees=["cy@example.com"])
    request = re.search(r"Request ID: (\w+)", reader.reply(inviting))[1]
    assert "Sends invitations to: cy@example.com" in claw.request(request)["card"]
    assert "Lunch" not in radicale.ask("GET", home)
    claw.approve(request)
    assert "mailto:cy@example.com" in radicale.ask("GET", home).replace("\r\n ", "")

    request = re.search(r"Request ID: (\w+)", reader.reply(inviting))[1]
    claw.configure(timezone="Asia/Tokyo")  # The same arguments would now mean another time than the card's.
    claw.approve(request)
    assert claw.request(request)["status"] == "failed"
    claw.configure(timezone="UTC")

    planner = Chat(shared, command("create_event", title="No", start="2100-01-01"))
    jobs = f"/api/chats/{planner.id}/cron"
    claw.api("POST", jobs, {"id": "plan", "schedule": {"every": "1d"}, "message": "Plan"}, 201)
    assert "The user has been asked" in claw.api("POST", f"{jobs}/plan/run", {"wait": True})["messages"][-1]["content"]
    assert claw.json("calendar", "list", "--from", "2100-01-01", "--to", "2100-01-02") == [
        {"title": "Lunch", "start": "2100-01-01T12:00:00+00:00", "end": "2100-01-01T13:00:00+00:00", "allDay": False},
        {"title": "Tea ATTENDEE:x", "start": "2100-01-02", "end": "2100-01-03", "allDay": True},
    ]

    radicale.ask("PUT", f"{home}gym.ics", feed(event("gym", "20200101T1800", "RRULE:FREQ=WEEKLY")))
    claw.api("POST", "/api/observers/poll", {})
    assert ["gym" in chat.reply("clawmini-lite observations list") for chat in (reader, other)] == [True, False]

    radicale.users.write_text(f"ann:{PASSWORD}\nbo@example.com:a new password\n", encoding="utf-8")
    claw.api("POST", "/api/observers/poll", {})
    assert "`clawmini calendar login home`" in claw.api("GET", "/api/status")["failingObservers"]["home"]
    assert "healthy" in claw.run("calendar", "login", stdin="a new password\r\n").stdout
    assert claw.api("POST", "/api/observers/home/pause")["nextPoll"] is None
    assert claw.api("POST", "/api/observers/poll", {}) == []
    claw.api("DELETE", "/api/accounts/home")
    assert "home" not in claw.workspace.settings_file.read_text()
