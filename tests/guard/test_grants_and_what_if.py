"""Read grants on a real integration, and the guard's past decisions under other rules."""

import json
import re
import shlex

import pytest

from clawmini.adapters.discord import buttons as discord
from clawmini.adapters.platform import Card
from clawmini.adapters.telegram import buttons as telegram
from clawmini_cli.terminal.desk import Desk
from tests.chats.shared import Chat
from tests.integrations.test_gateway import Mailbox
from tests.permissions.test_hook import AGENT, hook
from tests.support import mcp_server


@pytest.fixture
def mail(shared):
    mailbox = Mailbox(shared)
    mailbox.write(deniedTools=["send_email"], askTools=["create_draft"], sensitiveTools=["read_email"])
    return mailbox


def asked_to_read(mail):
    return re.search(r"in request (\w+)", mail.call("read_email", text="x"))[1]


def tried(claw, chat, **files):
    options = [word for name, rules in files.items() for word in (f"--{name}", claw.write(f"{name}.json", rules))]
    found = claw.json("audit", "what-if", "--chat", chat.id, *map(str, options))
    sorts = ("rejectedButUnasked", "different", "unknown")
    return [[(it["subject"].rpartition("__")[2], it["before"], it["after"]) for it in found[sort]] for sort in sorts]


def test_a_read_grant_for_a_time_outlasts_its_session_until_it_is_revoked(shared, mail):
    request = asked_to_read(mail)
    assert asked_to_read(mail) == request
    desk = Desk()
    desk.cards[request] = shared.transcript(mail.chat.id, "policy")[-1]
    desk.advance()
    assert desk.choices == ("This session", "One hour", "Reject", "Later")

    shared.run("requests", "approve", request, "--scope", "2h")
    mail.chat.settle()
    mail.chat.send("/new")

    assert mail.call("read_email", text="x") == "read_email done: x"
    assert re.search(rf"- read:{mail.key}: \S+ may read it, until 20", mail.chat.reply("/grants"))
    assert f"read:{mail.key}" in shared.run("audit", "state", "--at", "now", "--chat", mail.chat.id).stdout
    mail.chat.send(f"/grants revoke {mail.key}")
    assert asked_to_read(mail) != request
    assert len(mail.calls()) == 1


def test_a_read_grant_in_the_settings_is_for_one_agent(shared, mail):
    shared.configure(readGrants={mail.chat.id: [mail.key]})

    assert mail.call("read_email", text="x") == "read_email done: x"
    mail.chat = Chat(shared)
    assert asked_to_read(mail)


def test_every_choice_of_a_card_has_a_button_that_is_read_back():
    card = Card("ABC234", "main", "", "", ("approve", "session", "timed", "reject"), "Run")
    (row,) = discord.row(card)
    keys = [key for keys in telegram.keyboard(card)["inline_keyboard"] for key in keys][:4]

    assert [it["label"] for it in row["components"]] == [it["text"] for it in keys]
    assert [it["text"] for it in keys] == ["Run", "This session", "One hour", "Reject"]
    assert tuple(discord.read(it["custom_id"]).choice for it in row["components"]) == card.choices
    assert tuple(telegram.CHOICES[telegram.read(it["callback_data"])[0]] for it in keys) == card.choices


def test_tool_calls_are_decided_again(shared, mail):
    for tool in ("search_emails", "send_email"):
        mail.call(tool)
    rejected, _ = mail.ask("create_draft", text="no"), mail.ask("create_draft", text="maybe")
    shared.api("POST", f"/api/requests/{rejected}/reject", {})
    same = json.loads(shared.workspace.integrations_file.read_text())
    other = {"integrations": {mail.key: mcp_server.entry(mail.folder, deniedTools=["search_*"])}}

    assert tried(shared, mail.chat, integrations=same) == [[], [], []]
    lifted = ("create_draft", "ask", "allowed")
    different = [("search_emails", "allowed", "refused"), ("send_email", "refused", "allowed"), lifted]
    assert tried(shared, mail.chat, integrations=other) == [[lifted], different, []]


def test_commands_are_decided_again(shared):
    rules = {"rules": [{"command": "rm", "action": "deny"}, {"command": "git push", "action": "stage"}]}
    shared.write(".clawmini/permissions.json", rules)
    chat = Chat(shared, AGENT)
    chat.reply("!" + hook("ls && rm x") + hook("git push"))
    (request,) = chat.state()["requests"]
    chat.send(f"/reject {request}")

    assert tried(shared, chat, permissions=rules) == [[], [], []]
    assert tried(shared, chat, permissions={"rules": [{"command": "ls", "action": "ask"}]}) == [
        [("git push", "staged", "allowed")],
        [("ls && rm x", "refused", "ask")],
        [],
    ]


def test_a_command_that_matched_no_rule_is_tried_too_and_none_twice(shared):
    def reported(command, tool="Bash"):
        return f"clawmini-lite tool {tool} {shlex.quote(json.dumps({'command': command}))};"

    rules = {"rules": [{"command": "rm", "action": "deny"}]}
    shared.write(".clawmini/permissions.json", rules)
    chat = Chat(shared, AGENT)
    by_codex = [reported(f"/bin/sh -lc '{command}'", "command_execution") for command in ("rm y", "ls")]
    chat.reply("!" + "".join([reported("rm x"), hook("rm x"), hook("rm y"), *by_codex]))

    assert tried(shared, chat, permissions=rules) == [[], [], []]
    rules["rules"].append({"command": "ls", "action": "ask"})
    assert tried(shared, chat, permissions=rules) == [[], [("ls", "allowed", "ask")], []]


def test_a_proposal_names_only_real_tools_and_starts_no_server_of_its_own(shared, mail):
    def propose(change):
        return mail.chat.reply(f"clawmini-lite propose integrations {change} 2>&1; :")

    denying = f"add integrations.{mail.key}.deniedTools"
    assert "Did you mean 'create_draft'?" in propose(f"{denying} create_drafd")
    request = re.search(r"Request ID: (\w+)", propose(f"{denying} create_draft"))[1]
    refusal = shared.api("POST", f"/api/requests/{request}/approve", {"args": [f"{denying} nothing*"]}, 400)
    assert "has no tool 'nothing*'" in refusal["error"]

    mark = mail.folder / "started"
    entry = {"command": "touch", "args": [str(mark)], "deniedTools": ["any"]}
    assert "Request ID" in propose(f"set integrations.other {shlex.quote(json.dumps(entry))}")
    assert not mark.exists()


def test_cards_have_the_users_time_and_the_log_says_what_a_tool_was_asked(shared, mail):
    shared.configure(timezone="Asia/Kolkata")
    request = mail.ask("create_draft", text="hello")

    assert re.search(r"Expires: +[-\d]+ [:\d]+ IST", shared.request(request)["card"])
    log = shared.run("audit", "log").stdout
    assert f'{mail.key}__create_draft: {{"text":"hello"}}' in log
    assert re.search(rf"{mail.key} has \d+ known tools", log)
