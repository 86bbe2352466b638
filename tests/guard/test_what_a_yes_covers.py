"""A yes covers what its card says, and a rule says where it does not hold."""

import re

from tests.chats.shared import Chat
from tests.integrations.test_gateway import Mailbox
from tests.permissions.test_hook import AGENT, RULES, answered, asked, hook


def test_a_grant_for_the_sandbox_does_not_cover_the_host(shared):
    shared.write(".clawmini/permissions.json", {"rules": RULES})
    chat = Chat(shared, AGENT)
    assert answered(chat, f"/approve {asked(chat, 'echo one')} session") == "exit 0"

    chat.send("/sandbox off")
    request = asked(chat, "echo one")

    assert "on the host" in shared.request(request)["card"]
    assert answered(chat, f"/reject {request}").endswith("exit 2")
    chat.send("/sandbox on")
    assert chat.reply("!" + hook("echo one")).strip() == "exit 0"


def test_a_yes_to_a_sensitive_call_covers_that_call_and_no_other(shared):
    mailbox = Mailbox(shared)
    mailbox.add(ask=["read_email"], sensitive=["read_email"])
    shared.approve(re.search(r"in request (\w+)", mailbox.call("read_email"))[1])
    request = mailbox.ask("read_email", text="one")

    assert "Revoked" in mailbox.chat.send(f"/grants revoke {mailbox.key}")["reply"]

    assert "even with no read grant" in shared.request(request)["card"]
    assert shared.approve(request)["status"] == "succeeded"
    assert "needs a read grant" in mailbox.call("read_email", text="two")
    assert mailbox.calls() == [["read_email", {"text": "one"}]]


def test_permissions_names_a_typo_and_an_agent_that_no_rule_holds_for(shared):
    chat = Chat(shared)
    assert "Did you mean 'deny'?" in chat.send("/permissions dney rm")["reply"]
    assert "No rule is enforced for" in chat.send("/permissions deny rm")["reply"]
    assert "No rule is enforced" not in Chat(shared, extends="claude").send("/permissions deny rm")["reply"]


def test_check_leaves_a_commands_short_options_alone(shared):
    shared.write(".clawmini/permissions.json", {"rules": [{"command": "git commit -am", "action": "deny"}]})
    assert shared.json("permissions", "check", "git", "commit", "-am", "x")["action"] == "deny"
