"""What a release stored opens, whole, in every later one."""

import json

import pytest

from clawmini.core import events
from tests.formats import stored
from tests.support.installation import Installation
from tests.support.redis_server import RedisServer

PRINTED = [json.loads(line) for line in (stored.VERSION_1 / "audit-log.jsonl").read_text().splitlines()]
SIGNER = "MCowBQYDK2VwAyEAO4fCHK6fX9FBGkP8SfcCS+pog6pnajyvt7QnAObS67c="


@pytest.fixture(scope="module")
def claw(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis")).start()
    claw = Installation(tmp_path_factory.mktemp("stored")).init("none")
    claw.env["CLAWMINI_REDIS_URL"] = server.url
    stored.unpack(stored.VERSION_1, claw.workspace, server.client())
    yield claw.up()
    claw.close()
    server.kill()


def is_within(old, new):
    """A later version may add keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    return old == new


def test_it_has_every_kind_of_event():
    missing = {kind.__name__ for kind in events.KINDS} - {event["type"] for event in PRINTED}

    assert not missing, "Add a chapter to tests/formats/chapters.py."


def test_it_verifies_and_every_event_reads_as_it_did(claw):
    assert claw.json("audit", "verify")["ok"]
    now = claw.events()[: len(PRINTED)]
    assert [old["id"] for old, new in zip(PRINTED, now, strict=True) if not is_within(old, new)] == []
    assert "Traceback" not in claw.run("audit", "log").stdout


def test_its_chats_requests_and_jobs_are_there_and_it_goes_on(claw):
    said = [line["content"] for chat in claw.api("GET", "/api/chats") for line in claw.transcript(chat["id"])]
    assert {"Grüße 👋", "Long. " * 6000, "From before", "Looked."} <= set(said)
    assert [line for line in said if "lost" in line] == []
    assert claw.request("AAAAAA")["outcome"]["stdout"] == "Copied"
    assert "│ The report" in claw.request("FFFFFF")["card"]
    assert "Author:    Ada <ada@example.com>" in claw.request("MMMMMM")["card"]
    assert claw.transcript("shell", "user")[0]["isShellOutput"]
    assert [job["id"] for job in claw.api("GET", "/api/chats/work/cron")] == ["tea"]
    assert "discord" in claw.run("audit", "explain", "AAAAAA").stdout.lower()

    assert claw.api("POST", "/api/requests/FFFFFF/reject")["status"] == "rejected"
    assert claw.reply("echo again", "turns", agent="main") == "again"


def test_its_backup_restores_and_its_bundle_verifies(tmp_path):
    """Both files were made once, and are never made again."""
    restored, passphrase = Installation(tmp_path / "restored"), tmp_path / "passphrase"
    passphrase.write_text("a passphrase from before\n")
    passphrase.chmod(0o600)

    told = restored.json("restore", stored.VERSION_1 / "encrypted.backup", "--passphrase-file", passphrase)
    proof = restored.json("audit", "verify", "--bundle", stored.VERSION_1 / "bundle.tar", "--public-key", SIGNER)

    assert (told["events"], (restored.root / "main/note.txt").read_text()) == (152, "From before")
    assert (proof["ok"], proof["events"]) == (True, 110)
