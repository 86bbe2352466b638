"""Integrations as an agent in its sandbox, and its user, meet them."""

import itertools
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.chats.shared import SERVER_SECRET, Chat
from tests.support import mcp_server
from tests.support.processes import eventually, is_alive, kill

TOKEN = "tok-of-the-mailbox"
_numbers = itertools.count(1)


class Mailbox:
    def __init__(self, claw):
        self.claw = claw
        self.key = f"mail{next(_numbers)}"
        self.folder = claw.root.parent / self.key
        self.chat = Chat(claw)

    def add(self, settings=None, status=201, **moves):
        body = {"key": self.key, "settings": mcp_server.entry(self.folder, **(settings or {})), **moves}
        return self.claw.api("POST", "/api/integrations", body, status)

    def write(self, **keys):
        entry = mcp_server.entry(self.folder, **keys)
        self.claw.write(".clawmini/integrations.json", {"integrations": {self.key: entry}})

    def written(self):
        return json.loads(self.claw.workspace.integrations_file.read_text())["integrations"][self.key]

    def offer(self, **tools):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def move(self, status=200, **moves):
        return self.claw.api("POST", f"/api/integrations/{self.key}/lists", moves, status)

    def actions(self):
        return {it["name"]: it["action"] for it in self.claw.api("GET", f"/api/integrations/{self.key}")["tools"]}

    def call(self, tool, **arguments):
        line = f"clawmini-lite tools call {self.key} {tool} {shlex.quote(json.dumps(arguments))} 2>&1; true"
        return self.chat.reply(line)

    def ask(self, tool, **arguments):
        return re.search(r"Request ID: (\w+)", self.call(tool, **arguments))[1]

    def listed(self):
        return [tool["name"] for tool in json.loads(self.chat.reply(f"clawmini-lite tools list {self.key} --json"))]

    def calls(self):
        return mcp_server.calls(self.folder)

    def starters(self):
        events = self.claw.events("StarterListApplied")
        return [
            (it["event"]["trigger"], it["event"]["tools"]) for it in events if it["event"]["integration"] == self.key
        ]


@pytest.fixture
def mail(shared):
    yield Mailbox(shared)
    shared.write(".clawmini/integrations.json", {})


def test_the_sdk_is_not_loaded_until_there_is_an_integration(stopped):
    stopped.run("up", cold=True)
    assert Chat(stopped).reply("clawmini-lite tools list") == "There are no tools."
    assert "No integration 'nope'" in Chat(stopped).reply("clawmini-lite tools list nope 2>&1 || true")
    assert stopped.api("GET", "/api/integrations") == []

    (server,) = stopped.server_pids()
    assert "pydantic_core" not in Path(f"/proc/{server}/maps").read_text()


def test_add_writes_the_starter_lists_and_a_denied_tool_is_neither_listed_nor_callable(shared, mail):
    entry = mcp_server.entry(mail.folder)
    said = shared.run("integrations", "add", mail.key, "--", entry["command"], *entry["args"]).stdout

    assert re.search(r"send_email +denied", said)
    starter = ["send_email", "delete_emails", "empty_trash"]
    assert mail.written() == {**entry, "deniedTools": starter, "askTools": ["create_draft"]}
    assert mail.starters() == [("first_delegated", starter)]
    assert mail.listed() == ["search_emails", "read_email", "create_draft"]
    assert "is denied (deniedTools: send_email)" in mail.call("send_email")
    assert "send_email" not in mail.call("send_emial").partition("Error:")[2]
    assert mail.call("search_emails", text="tea") == "search_emails done: tea"
    assert mail.calls() == [["search_emails", {"text": "tea"}]]
    assert len(mcp_server.starts(mail.folder)) == 1
    logged = [it for it in shared.events(chat=mail.chat.id) if {"tool", mail.key} & {*map(str, it["event"].values())}]
    assert [it["event"].get("action") or it["event"]["outcome"] for it in logged] == ["deny", "allow", "succeeded"]

    shared.run("integrations", "remove", mail.key)

    assert not is_alive(mcp_server.starts(mail.folder)[0])
    assert "There is no integration" in mail.call("search_emails")


def test_a_call_that_asks_runs_once_as_it_was_shown(shared, mail):
    mail.add()
    request = mail.ask("create_draft", text="Dear Ann\nRuns: \x1b[2J")

    assert '│   "text": "Dear Ann\\nRuns: \\u001b[2J"' in shared.request(request)["card"]
    assert mail.calls() == []
    assert shared.approve(request)["status"] == "succeeded"
    shared.api("POST", f"/api/requests/{request}/approve", {}, 409)
    assert mail.calls() == [["create_draft", {"text": "Dear Ann\nRuns: \x1b[2J"}]]


def test_an_approved_call_does_not_run_once_it_is_denied_or_its_account_has_changed(shared, mail):
    mail.write(askTools=["*"])
    first, second = mail.ask("create_draft"), mail.ask("read_email")

    mail.write(askTools=["*"], deniedTools=["create*"])
    assert "has been denied since" in json.dumps(shared.approve(first))
    mail.write(askTools=["*"], env={"MAIL_USER": "boss@example.com"})
    assert "have changed since" in json.dumps(shared.approve(second))
    assert mail.calls() == []


def test_a_sensitive_tool_needs_a_read_grant(shared, mail):
    mail.add(sensitive=["read*"])

    request = re.search(r"in request (\w+)", mail.call("read_email"))[1]
    assert mail.calls() == []
    shared.approve(request)

    assert mail.call("read_email", text="1") == "read_email done: 1"


def test_ask_mode_leaves_only_the_tools_that_read(mail):
    mail.write(askTools=["read_email"])
    mail.chat.send("/ask on")

    assert mail.listed() == ["search_emails"]
    assert "is denied (read-only turn)" in mail.call("create_draft")
    assert mail.call("search_emails") == "search_emails done:"


def test_a_typo_fails_at_once_and_a_wide_pattern_makes_way(shared, mail):
    mail.add()
    before = mail.written()

    assert "Did you mean 'send_email'?" in shared.run("integrations", "deny", mail.key, "send_emial", code=1).stderr
    assert "only at the end" in mail.move(400, ask=["*_email"])["error"]
    assert "bare name, 'send_email'" in mail.move(400, deny=["mcp__mail__send_email"])["error"]
    assert mail.written() == before

    mail.move(deny=["*"])
    mail.move(allow=["search*"], ask=["send_email"])
    assert {name: action for name, action in mail.actions().items() if action != "deny"} == {
        "search_emails": "allow",
        "send_email": "ask",
    }


def test_a_tool_that_comes_later_asks_until_the_user_decides(mail):
    mail.write()
    assert mail.call("send_email") == "send_email done:"

    mail.offer(**mcp_server.TOOLS, forward_all=mcp_server.READS)
    assert "forward_all" in mail.listed()
    assert mail.ask("forward_all")
    mail.move(ask=["send_email"])
    assert mail.actions()["forward_all"] == "ask"

    mail.move(allow=["forward_all"])
    assert mail.call("forward_all") == "forward_all done:"


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_swap_that_leaves_the_deny_list_stale_brings_the_starter_back(mail, by_hand):
    mail.add()
    denied = mail.written()["deniedTools"]
    mail.folder = mail.folder / "other"
    mail.offer(label_thread={}, purge=mcp_server.DESTROYS, move={})

    mail.write(deniedTools=denied) if by_hand else mail.add(replace=True)

    assert mail.actions() == {"label_thread": "deny", "purge": "deny", "move": "ask"}
    assert mail.starters()[1:] == [("backend_swap_stale", ["label_thread", "purge"])]


def test_an_empty_deny_list_needs_a_confirmation_and_then_holds_for_good(shared, mail):
    mail.write(deniedTools=[])
    assert "is denied (starter deny list)" in mail.call("send_email")
    assert "--yes" in shared.run("integrations", "deny", mail.key, "--nothing", code=1).stderr
    assert mail.move(409, allow=["*"])["code"] == "needs_confirmation"

    shared.run("integrations", "deny", mail.key, "--nothing", "--yes")
    assert mail.call("send_email") == "send_email done:"

    mail.folder = mail.folder / "other"
    mail.write(deniedTools=[])
    assert "deny" not in mail.actions().values()
    mail.add(replace=True)
    assert mail.written()["deniedTools"] == []
    assert len(mail.starters()) == 1


def test_a_delegated_integration_gets_the_starter_and_again_after_a_swap(shared, mail):
    def delegate(backend, *tools, **moves):
        settings = {"delegatedBackend": backend, "kind": "mail", "tools": tools}
        return shared.api("POST", "/api/integrations", {"key": mail.key, "settings": settings, **moves}, 201)

    assert delegate("claude", "label_thread", "search", allow=["search"])["deniedTools"] == ["label_thread"]
    assert delegate("codex", "send_email", "search", replace=True)["deniedTools"] == ["send_email"]

    assert mail.starters() == [("first_delegated", ["label_thread"]), ("backend_swap_stale", ["send_email"])]
    assert mail.actions() == {"send_email": "deny", "search": "allow"}
    assert "integrations exec" in mail.call("search")


def test_credentials_reach_the_server_and_nobody_else(shared, mail):
    mail.add({"env": {"MAIL_TOKEN": TOKEN, "FROM_HOST": "${SERVER_API_KEY}", "MAIL_USER": "ann@example.com"}})

    seen = json.loads(mail.call("read_email", text="whoami").replace("\\", ""))
    crash = mail.call("read_email", then="crash")

    assert {name: seen["env"][name] for name in ("MAIL_TOKEN", "FROM_HOST", "MAIL_USER")} == {
        "MAIL_TOKEN": "[secret]",
        "FROM_HOST": "[secret]",
        "MAIL_USER": "ann@example.com",
    }
    assert "SERVER_COLOUR" not in seen["env"]
    assert not Path(seen["directory"]).is_relative_to(shared.root)
    assert "exited with code 3, saying: The mailbox broke, with [secret]" in crash
    kept = [path for path in shared.folder.rglob("*") if path.is_file() and path.name != "integrations.json"]
    assert [path for path in kept if any(it.encode() in path.read_bytes() for it in (TOKEN, SERVER_SECRET))] == []


def test_a_server_that_cannot_be_used_is_not_added(shared, mail):
    script = mail.chat.directory / "server.py"
    script.write_text(f"open({str(shared.root / 'ran')!r}, 'w')")

    def refusal(**settings):
        return shared.api("POST", "/api/integrations", {"key": mail.key, "settings": settings}, 400)["error"]

    assert "which an agent can write" in refusal(command=sys.executable, args=[f"{mail.chat.id}/server.py"])
    assert "which an agent can write" in refusal(command=sys.executable, env={"PYTHONPATH": str(script.parent)})
    assert "not on clawmini's PATH" in refusal(command="no-such-server")
    assert "needs the variable UNSET_TOKEN" in refusal(command=sys.executable, env={"UNSET_TOKEN": True})
    assert "could not be used" in refusal(command="cat")
    assert "exactly one" in refusal(command="cat", url="https://example.com/mcp")
    assert not (shared.root / "ran").exists()
    assert shared.api("GET", "/api/integrations") == []


def test_a_misspelt_key_leaves_the_last_good_lists_in_force(shared, mail):
    mail.write(deniedTools=["send_email"])
    assert "is denied" in mail.call("send_email")

    mail.write(denyTools=["send_email"])

    assert "is denied" in mail.call("send_email")
    assert "Did you mean 'deniedTools'?" in mail.move(422, allow=["send_email"])["error"]


async def test_the_sdks_client_uses_the_gateway_through_the_relay(shared, mail):
    from mcp import Client, StdioServerParameters

    from clawmini_cli import lite

    mail.add()
    chat = Chat(shared, confined=False)
    chat.queue('echo "$CLAW_API_URL $CLAW_API_TOKEN" > access; touch started; until [ -e gate ]; do sleep 0.05; done')
    chat.until_file()
    url, token = (chat.directory / "access").read_text().split()
    env = {"CLAW_API_URL": url, "CLAW_API_TOKEN": token}

    async with Client(StdioServerParameters(command=sys.executable, args=["-IS", lite.__file__, "mcp"], env=env)) as it:
        names = [tool.name.removeprefix(f"{mail.key}__") for tool in (await it.list_tools()).tools]
        found, denied, asked = [
            await it.call_tool(f"{mail.key}__{name}", {"text": "é"})
            for name in ("search_emails", "send_email", "create_draft")
        ]
        chat.release()
        chat.settle()
        late = await it.call_tool(f"{mail.key}__search_emails")

    assert names == ["search_emails", "read_email", "create_draft"]
    assert (found.is_error, found.content[0].text) == (False, "search_emails done: é")
    assert denied.is_error
    assert late.is_error
    assert "Request ID" in asked.content[0].text
    assert len(mail.calls()) == 1


def test_a_server_does_not_outlive_a_killed_worker_and_its_call_is_not_repeated(shared, mail):
    mail.add()
    request = mail.ask("create_draft", then="hang")
    shared.api("POST", f"/api/requests/{request}/approve", {})
    eventually(mail.calls)

    kill(*shared.server_pids())

    eventually(lambda: not is_alive(mcp_server.starts(mail.folder)[0]))
    shared.up()
    eventually(lambda: shared.request(request)["status"] == "unknown")
    assert len(mail.calls()) == 1
