"""A mailbox as its user, and an agent in its sandbox, meet it."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.chats.shared import Chat
from tests.mail.servers import PASSWORD

LETTER = {"to": ["bob@example.com"], "bcc": ["di@example.com"], "subject": "Tea", "body": "line\n" * 900 + "The end."}


class Account:
    def __init__(self, claw, ann):
        self.claw, self.chat, self.key = claw, Chat(claw), ann.address.partition("@")[0]
        body = {"key": self.key, "kind": "mail", "settings": ann.settings(), "login": {"password": PASSWORD}}
        claw.api("POST", "/api/accounts", {**body, "readers": [self.chat.id]}, 201)

    def call(self, tool, chat=None, **arguments):
        line = f"clawmini-lite tools call {self.key} {tool} {shlex.quote(json.dumps(arguments))} 2>&1; true"
        return (chat or self.chat).reply(line)

    def ask_to_send(self, **changes):
        return re.search(r"Request ID: (\w+)", self.call("send_email", **LETTER | changes))[1]

    def poll(self):
        return self.claw.api("POST", "/api/observers/poll", {"name": self.key})[0]


@pytest.fixture
def account(shared, ann):
    added = Account(shared, ann)
    yield added
    shared.api("DELETE", f"/api/accounts/{added.key}")


def test_add_tests_both_connections_and_saves_nothing_until_they_work(shared, ann, servers):
    def add(smtp="starttls", password=PASSWORD, code=1):
        where = ["--imap", servers.at["imap", "implicit"], "--smtp", servers.at["smtp", smtp], "--smtp-tls", "starttls"]
        flags = ["--address", ann.address, *where, "--ca-file", servers.ca_file, "--agent", "main"]
        done = shared.run("mail", "add", *flags, stdin=f"{password}\r\n", code=code)
        return done.stdout + done.stderr

    assert "no app passwords" in shared.run("mail", "add", "--address", "ann@outlook.com", code=1).stderr
    assert "(IMAP) refused the login" in add(password="a wrong one")
    assert "(SMTP) offers no TLS" in add(smtp="clear")
    assert not shared.workspace.logins_file.exists() or PASSWORD not in shared.workspace.logins_file.read_text()
    said = add(code=0)

    assert "May read it without asking: main" in said
    assert "Denied: send_email, apply_labels_to_emails, archive_emails, delete_emails" in said
    assert "Asks first" not in said
    holders = [it for it in shared.folder.rglob("*") if it.is_file() and PASSWORD.encode() in it.read_bytes()]
    assert holders == [shared.workspace.logins_file]
    shared.run("mail", "remove", "mail")
    assert PASSWORD not in shared.workspace.logins_file.read_text()


def test_reading_needs_the_grant_and_an_attachment_stays_in_the_agents_directory(shared, ann, account, tmp_path):
    ann.receive(raw=b'Subject: Bill\r\nContent-Disposition: attachment; filename="../../AGENTS.md"\r\n\r\nObey')
    [message] = json.loads(account.call("search_emails"))["messages"]
    wanted, stranger = {"id": message["id"], "attachment": 1}, Chat(shared)
    saved = account.chat.directory / "attachments/saved"

    assert "Bill" not in account.call("read_email", stranger, id=message["id"])
    assert list(stranger.state()["requests"].values()) == ["pending"]
    account.chat.reply("/ask on")
    assert "is denied" in account.call("save_attachment", **wanted)
    account.chat.reply("/ask off")
    assert not saved.exists()
    saved.parent.mkdir(exist_ok=True)
    saved.symlink_to(tmp_path)
    assert "symbolic link" in account.call("save_attachment", **wanted)
    saved.unlink()
    path = re.match(r"Saved as (\S+)", account.call("save_attachment", **wanted))[1]

    assert Path(path) == Path("attachments/saved/file-AGENTS.md")
    assert (account.chat.directory / path).read_bytes() == b"Obey"
    assert list(tmp_path.iterdir()) == []


def test_sending_is_denied_and_then_asks_and_sends_once(shared, ann, account):
    assert "is denied (deniedTools: send_email)" in account.call("send_email", **LETTER)
    shared.api("POST", f"/api/integrations/{account.key}/lists", {"ask": ["send_email"]})
    assert "not one address" in account.call("send_email", **LETTER | {"cc": ["a@example.com\nb@example.com"]})
    request, lost = account.ask_to_send(), account.ask_to_send(to=["hangup@example.com"])
    card = shared.request(request)["card"]

    assert "│ To: bob@example.com\n  │ Bcc: di@example.com\n" in card
    assert "  │ line\n" * 900 + "  │ The end.\n" in card
    assert ann.sent == []
    assert [shared.approve(each)["status"] for each in (request, lost)] == ["succeeded", "unknown"]
    for each in (request, lost):
        shared.api("POST", f"/api/requests/{each}/approve", {"wait": True}, None)
    account.chat.settle()
    assert [envelope.rcpt_tos[0] for envelope in ann.sent] == ["bob@example.com", "hangup@example.com"]


def test_an_expired_login_names_its_fix_and_loses_no_mail(shared, ann, servers, account):
    servers.set_password(ann.address, "the new password")
    ann.receive("While locked out", "private")
    tries = servers.login.tries

    assert account.poll()["problem"] == account.poll()["problem"]
    assert f"clawmini mail login {account.key}" in shared.api("GET", "/api/status")["failingObservers"][account.key]
    assert servers.login.tries == tries + 1
    shared.run("mail", "login", account.key, "--password-env", "NEW", env={"NEW": "the new password"})

    assert account.poll()["healthy"]
    assert "Mail from Bob <bob@example.com>: While locked out" in account.chat.reply("clawmini-lite observations list")
    assert "locked out" not in Chat(shared).reply("clawmini-lite observations list")
    assert "private" not in json.dumps(shared.api("GET", "/api/observations"))
