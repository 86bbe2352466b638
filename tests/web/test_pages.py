"""Audit, Automation, Connections, Agents, and Usage and health, through a real server."""

import asyncio
import html
import json
import re
import subprocess
from urllib.parse import urlencode

import pytest

from clawmini.core import events as e
from clawmini.core.streams import chat_stream
from clawmini.service.runtime import Runtime, wall_clock
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from clawmini.store.private_redis import PrivateRedis
from tests.adapters.fake_telegram import FakeTelegram
from tests.calendars.conftest import feed
from tests.chats.shared import Chat
from tests.mail.servers import PASSWORD, Servers, User
from tests.support import mcp_server
from tests.support.processes import eventually
from tests.support.visitor import Visitor

HOSTILE = "<script>alert(1)</script>"


class Browser(Visitor):
    def page(self, path, status=200, **query):
        answer = self.ask("GET", f"{path}?{urlencode(query)}" if query else path, Accept="text/html")
        assert (answer.status, HOSTILE in answer.text) == (status, False), answer.text[-800:]
        return html.unescape(answer.text)

    def post(self, to, status=200, /, **fields):
        answer = self.ask("POST", to, urlencode(fields, doseq=True))
        assert answer.status == status, answer.text
        return answer.json

    def mistake(self, to, /, **fields):
        """The field that is marked."""
        return self.ask("POST", to, urlencode(fields, doseq=True)).json["field"]

    def finished(self, shown):
        """Follow long work to its end, as the page's script does."""
        if polled := re.search(r'data-poll="(.*?)"', shown):
            return eventually(lambda: "data-poll" not in (text := self.page(polled[1])) and text)
        return html.unescape(shown)


def version(page, action):
    return re.search(rf'action="{action}".*?name="version" value="(.*?)"', page, re.DOTALL)[1]


def record_usage(claw, chat, *uses, days_ago=0):
    """Each of `uses` is an agent, what it used, and the key of a delegated run."""

    async def record():
        identity = load_identity(claw.workspace)
        redis = Connection.to(PrivateRedis(claw.workspace).url, identity.id)
        runtime = Runtime(claw.workspace, identity, redis, "test", lambda: wall_clock() - days_ago * 86_400_000)
        recorded = [e.UsageRecorded(turn, who, "default", "claude", "a-model", it, None, key) for who, it, key in uses]
        await runtime.journal.decide(chat_stream(chat.id), runtime.actor, lambda log: list(map(log.emit, recorded)))
        await redis.close()

    turn = int(chat.send("true")["turnId"])
    asyncio.run(record())


@pytest.fixture(scope="module")
def browser(shared):
    return Browser(shared).log_in()


def test_a_new_workspace_says_what_to_do_next(claw):
    browser = Browser(claw).log_in()
    advice = {
        "/audit/receipt": "Type an id above",
        "/audit/replay": "send a message",
        "/audit/integrity": "Press Verify now",
        "/automation": "Press Add",
        "/connections": "Add a calendar",
        "/agents": "Add an agent",
        "/agents/show?id=main": "approve a request",
        "/usage": "Send a message",
        "/usage/health": "Run the checks",
    }
    assert [path for path, words in advice.items() if words not in browser.page(path)] == []
    assert "no such page" in browser.page("/audit/nothing", 404)


def test_the_timeline_pages_through_every_event_once_and_marks_a_wrong_filter(shared, browser):
    chat = Chat(shared, confined=False)
    for _ in range(14):
        chat.send(f"echo '{HOSTILE}'")
    seen, path = [], f"/audit?chat={chat.id}"
    while path:
        seen += re.findall(r" · (chat:\S+?)<", page := browser.page(path))
        path = (older := re.search(r'rel="next" href="(.*?)"', page)) and older[1]

    assert len(seen) > 50
    assert seen[::-1] == [event["id"] for event in shared.events(chat=chat.id)]
    assert browser.page("/audit", chat=chat.id, kind="message", grep="ALERT").count(HOSTILE) == 14
    assert re.search(r'name="since" value="soonish"[^>]* aria-invalid', browser.page("/audit", 400, since="soonish"))


def test_a_request_has_a_receipt_a_place_in_the_replay_and_a_what_if(shared, browser):
    shared.add_policy("greet", "echo", "a-password-in-a-policy")
    chat = Chat(shared)
    request = shared.ask(f"greet -- '{HOSTILE}'", chat.id)
    shared.api("POST", f"/api/requests/{request}/reject", {"reason": "no"})
    chat.settle()
    [opened] = shared.events("RequestOpened", chat.id)

    assert "Rejected by the user" in browser.page("/audit/receipt", id=request)
    assert "The turn" in browser.page("/audit/receipt", id=f"chat:{chat.id}/2")
    assert "aria-invalid" in browser.page("/audit/receipt", 404, id="ZZZZZZ")
    assert f"request {request} pending" in browser.page("/audit/steps", chat=chat.id, at=opened["seq"])
    assert f"request {request} pending" not in browser.page("/audit/replay", chat=chat.id)

    editor, before = browser.page("/audit/what-if"), shared.workspace.policies_file.read_bytes()
    rules = json.loads(re.search(r"<textarea.*?>(.*)</textarea>", editor, re.DOTALL)[1])
    assert "a-password" not in editor

    def tried():
        asked = browser.post("/audit/what-if", file="policies", rules=json.dumps(rules), chat=chat.id)
        return browser.finished(asked["html"])

    assert "Nothing would go differently" in tried()
    rules["policies"]["greet"]["autoApprove"] = True
    assert "You rejected this, and it would now go ahead unasked (1)" in tried()
    assert browser.mistake("/audit/what-if", file="policies", rules="{") == "rules"
    assert shared.workspace.policies_file.read_bytes() == before


def test_a_verification_is_remembered_and_an_export_checks(shared, browser, tmp_path):
    (chat := Chat(shared, confined=False)).send("true")
    assert "was intact" in browser.finished(browser.post("/audit/verify")["html"])
    assert "was intact" in browser.page("/audit/integrity")

    started = browser.post("/audit/export", chat=chat.id)["html"]
    with browser.open("GET", link := re.search(r'href="(.*?)"', started)[1]) as download:
        (tmp_path / "chats.tar").write_bytes(download.read())
    key = re.search(r"--public-key (.*?)<", browser.finished(started))[1]
    shared.run("audit", "verify", "--bundle", tmp_path / "chats.tar", "--public-key", key)
    assert browser.status(link) == 409


def test_jobs_routines_and_subagents(shared, browser):
    chat = Chat(shared)
    job = {"chat": chat.id, "name": "tidy", "kind": "every", "when": "4h", "message": f"echo '{HOSTILE}'"}
    assert browser.mistake("/automation/add-job", **job | {"when": "often"}) == "when"
    browser.post("/automation/add-job", **job)
    assert browser.mistake("/automation/add-job", **job) == "name"
    browser.post("/automation/job", chat=chat.id, name="tidy", verb="run")
    browser.post("/automation/routine", chat=chat.id, name="morning", at="06:30")
    chat.reply("clawmini-lite subagents spawn --id helper 'echo done-by-helper'")
    chat.settle()

    page = browser.page("/automation")
    tidy = shared.api("GET", f"/api/chats/{chat.id}/cron/tidy")
    assert [
        it for it in (tidy["nextRun"], tidy["lastResultAt"], "30 6 * * *", "done-by-helper") if it not in page
    ] == []
    assert "Its result" in browser.page("/automation/subagent", chat=chat.id, id="helper")
    browser.post("/automation/job", chat=chat.id, name="tidy", verb="delete")
    browser.post("/automation/routine", name="morning")
    assert shared.api("GET", f"/api/chats/{chat.id}/cron") == []


def test_an_agents_forms_save_but_never_over_a_file_that_changed(shared, browser):
    chat = Chat(shared, driver="claude", env={"MODEL": "old-model", "API_KEY": "the-agents-own-key"})
    page = browser.page("/agents/show", id=chat.id)
    assert ("old-model" in page, "the-agents-own-key" in page + browser.page("/agents")) == (True, False)
    changes = {
        "/agents/model": (shared.workspace.agent_file(chat.id), "model", {}),
        "/agents/access": (shared.workspace.sandbox_file, "entry", {"kind": "domain"}),
        "/agents/rule": (shared.workspace.permissions_file, "command", {"decision": "deny"}),
    }
    for action, (path, field, fields) in changes.items():
        form = {**fields, "agent": chat.id, "version": version(page, action)}
        browser.post(action, **form, **{field: "first.example.com"})
        assert "has changed" in browser.post(action, 409, **form, **{field: "second.example.com"})["error"]
        assert ("first.example.com" in path.read_text(), "second" in path.read_text()) == (True, False)

    page = browser.page("/agents/show", id=chat.id)
    access = {"agent": chat.id, "version": version(page, "/agents/access")}
    assert browser.mistake("/agents/access", **access, kind="write", entry=str(shared.folder)) == "entry"
    browser.post("/agents/access", **access, kind="domain", entry="first.example.com", remove="on")
    assert "first.example.com" not in shared.workspace.sandbox_file.read_text()
    assert browser.mistake("/agents/add", name="main", template="shell") == "name"


def test_a_grant_is_listed_and_revoked(shared, browser):
    (chat := Chat(shared)).reply("/sandbox off")
    assert "runs with no sandbox" in browser.page("/agents/show", id=chat.id)
    assert "Revoked" in browser.post("/agents/revoke", agent=chat.id, chat=chat.id, name="sandbox-off")["message"]
    assert "Nothing has been granted" in browser.page("/agents/show", id=chat.id)


def test_an_integration_is_added_switched_paused_and_removed(shared, browser, tmp_path):
    server = mcp_server.entry(tmp_path / "server")
    adding = {"key": "post", "way": "command", "command": " ".join([server["command"], *server["args"]])}
    assert browser.mistake("/connections/add-integration", **adding, env="TOKEN") == "env"
    page = browser.page(browser.post("/connections/add-integration", **adding, env="TOKEN=a-token-for-post")["to"])
    assert "a-token" not in page + browser.page("/connections") + browser.page("/audit/what-if", file="integrations")
    assert "3 of 6 tools on" in browser.page("/connections/health", key="post")

    form = {"key": "post", "version": version(page, "/connections/tools"), "tool": list(mcp_server.TOOLS)}
    assert browser.mistake("/connections/tools", **form, on=form["tool"]) == "confirmed"
    browser.post("/connections/tools", **form, on=["send_email", "read_email"], asks="send_email")
    tools = shared.api("GET", "/api/integrations/post")["tools"]
    left = {tool["name"]: tool["action"] for tool in tools if tool["action"] != "deny"}
    assert left == {"send_email": "ask", "read_email": "allow"}
    browser.post("/connections/tools", 409, **form)

    browser.post("/connections/integration", key="post", verb="pause")
    assert "is paused" in Chat(shared).reply("clawmini-lite tools call post read_email 2>&1 || true")
    browser.post("/connections/integration", key="post", verb="resume")
    assert "2 of 6 tools on" in browser.page("/connections/health", key="post")
    browser.post("/connections/integration", key="post", verb="remove")
    assert shared.api("GET", "/api/integrations") == []


def test_a_calendar_a_mailbox_and_a_repository(shared, browser, tmp_path, request):
    (tmp_path / "home.ics").write_text(feed())
    subprocess.run(["git", "init", "-q", tmp_path / "site"], check=True)
    request.addfinalizer((servers := Servers(tmp_path)).close)
    request.addfinalizer((ann := User(servers)).program.shutdown)
    mailbox = {"key": "inbox", **ann.settings()}

    assert browser.mistake("/connections/calendar", key="home", way="ics", ics=tmp_path / "none.ics") == "ics"
    assert browser.mistake("/connections/mail", **mailbox, password="a-wrong-password") == "password"
    assert browser.mistake("/connections/add-repository", path=tmp_path / "none") == "path"
    browser.post("/connections/calendar", key="home", way="ics", ics=tmp_path / "home.ics", reader="main")
    browser.post("/connections/mail", **mailbox, password=PASSWORD)
    browser.post("/connections/add-repository", path=tmp_path / "site")
    page = browser.page("/connections")
    assert (page.count(">healthy<"), PASSWORD in page) == (3, False)

    again = {"key": "inbox", "again": "on", "password": PASSWORD, "version": version(page, "/connections/mail")}
    browser.post("/connections/mail", **again)
    browser.post("/connections/mail", 409, **again)
    assert "create_draft" in browser.page("/connections/tools", key="inbox")
    for name in ("home", "inbox", "site"):
        browser.post("/connections/observer", name=name, verb="pause")
        assert ">paused<" in browser.page("/connections")
        browser.post("/connections/observer", name=name, verb="remove")
    assert shared.api("GET", "/api/observers") == []


def test_an_adapter_is_paired_paused_and_removed(shared, browser, request):
    request.addfinalizer((fake := FakeTelegram().start()).stop)
    form = {"name": "telegram", "version": "none", "api_base": fake.api_base}
    assert browser.mistake("/connections/add-adapter", **form, token="no token") == "token"
    started = browser.post("/connections/add-adapter", **form, token=fake.token)["html"]
    polled = re.search(r'data-poll="(.*?)"', started)[1]
    fake.say(eventually(lambda: re.search(r"<pre>(pair-.*)</pre>", browser.page(polled)))[1])
    assert "Paired" in browser.finished(started)
    assert fake.token not in eventually(lambda: ">connected<" in (page := browser.page("/connections")) and page)

    browser.post("/connections/adapter", name="telegram", verb="pause")
    eventually(lambda: not fake.is_heard)
    status = shared.api("GET", "/api/status")
    assert (status["healthy"], status["adapters"]["telegram"]["state"]) == (True, "paused")
    fake.say("echo after-the-pause")
    browser.post("/connections/adapter", name="telegram", verb="restart")
    eventually(lambda: fake.messages(holding="after-the-pause"))
    browser.post("/connections/adapter", name="telegram", verb="remove")
    assert not shared.workspace.adapter_file("telegram").exists()


def test_usage_shows_an_unknown_cost_as_unknown_and_delegated_runs_apart(shared, browser):
    priced, free = e.Usage(1000, 100, 0, 1.5), e.Usage(2000, 200)
    chat = Chat(shared, confined=False)
    record_usage(shared, chat, ("ann", priced, ""), ("bob", free, ""), ("ann", priced, "post"))

    own, delegated = browser.page("/usage").split("Delegated runs")

    def costs(part):
        return dict(re.findall(r'<th scope="row">(\w+)</th>.*?"Cost">(.*?)<', part, re.DOTALL))

    assert costs(own).items() >= {("ann", "$1.50"), ("bob", "unknown"), ("chat", "≥ $1.50"), (chat.id, "unknown")}
    assert re.search(rf'"row">{chat.id}</th>.*?"In">(.*?)<', own, re.DOTALL)[1] == "unknown"
    assert (costs(delegated), own.count("<rect")) == ({"post": "$1.50"}, 3)
    browser.page("/usage", 400, days=0)


def test_the_doctor_runs_on_demand_and_its_findings_stay(claw):
    claw.add_agent("loose", directory="open")
    claw.configure(environments={"./": "bubblewrap", "./open": "none"})
    browser = Browser(claw).log_in()

    assert "Every role is up" in browser.finished(browser.post("/usage/doctor")["html"])
    assert re.search(r"Fix:.*? · loose", browser.page("/usage/health"), re.DOTALL)
