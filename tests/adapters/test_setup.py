"""`clawmini adapters`, as a user runs it, against the fake platforms."""

import json
import re
import stat

import pytest

from tests.adapters.fake_discord import FakeDiscord
from tests.adapters.fake_telegram import BOT, FakeTelegram
from tests.chats.shared import Chat
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually


@pytest.fixture
def fake(request, shared):
    fake = getattr(request, "param", FakeTelegram)().start()
    yield fake
    shared.workspace.adapter_file(fake.name).unlink(missing_ok=True)
    eventually(lambda: not fake.is_heard)
    fake.stop()
    assert fake.violations == []


class Pairing:
    """`adapters add`, up to where it waits for the code."""

    def __init__(self, claw, fake, *options):
        script = 'output=$1; shift; printf "%s\\r\\n" "$TOKEN" | "$@" > "$output" 2>&1'
        self._output = claw.write(".pairing", "")
        command = (CLAWMINI, "adapters", "add", fake.name, "--token-stdin", "--api-base", fake.api_base, *options)
        self._process = claw.spawn("sh", "-c", script, "sh", self._output, *command, env={"TOKEN": fake.token})
        self.code = eventually(lambda: re.search(r"  (pair-\S+)\n", self._output.read_text()))[1]

    def finish(self):
        assert self._process.wait(60) == 0, self._output.read_text()
        return self._output.read_text()


@pytest.mark.parametrize("fake", [FakeTelegram, FakeDiscord], indirect=True)
def test_the_code_pairs_whoever_sends_it_directly_and_is_never_a_turn(shared, fake):
    chat = Chat(shared, confined=False)
    pairing = Pairing(shared, fake, "--chat", chat.id)
    fake.say("pair-aaaa-bbbb-cccc", author=fake.stranger)
    fake.say(pairing.code, fake.new_channel(), author=fake.stranger)
    fake.say(f" {pairing.code.capitalize()}\n")
    said = pairing.finish()

    assert ("https://" in said, "is connected" in said, fake.token in said) == (True, True, False)
    path = shared.workspace.adapter_file(fake.name)
    assert json.loads(path.read_text()) == fake.config(chatId=chat.id)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    fake.say("echo hello")
    eventually(lambda: fake.messages(holding="hello"))
    assert (chat.said("user"), len(fake.messages(holding="Paired"))) == (["echo hello"], 1)
    [listed] = shared.json("adapters", "list")
    assert (listed["name"], listed["state"], listed["channels"]) == (fake.name, "connected", {fake.direct: chat.id})


def test_pairing_again_beside_the_running_adapter_loses_nothing_and_shuts_the_old_user_out(shared, fake):
    fake.user = fake.direct = "5000000003"
    chat = Chat(shared, confined=False)
    written = f"// Mine.\n{json.dumps(fake.config(chatId=chat.id, requireMention=True), indent=2)}"
    path = shared.write(".clawmini/adapters/telegram/config.json", written, 0o644)
    eventually(lambda: fake.is_heard)

    pairing = Pairing(shared, fake)
    fake.say("echo meanwhile")
    fake.say(f"/start {pairing.code}")
    pairing.finish()
    eventually(lambda: fake.messages(holding="meanwhile"))
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (written, 0o600)
    assert (chat.said("user"), fake.conflicts) == (["echo meanwhile"], 1)

    shared.run("adapters", "add", "telegram", "--user-id", fake.stranger)
    chat.reply("echo private")
    eventually(lambda: fake.messages(fake.stranger, "private"))
    assert not fake.messages(holding="private")


def test_a_group_keeps_its_chat_when_it_moves_and_a_new_bot_is_heard_from_its_first_message(shared, fake, monkeypatch):
    fake.user = fake.direct = "5000000004"
    chat = Chat(shared, confined=False)
    shared.write(".clawmini/adapters/telegram/config.json", fake.config(chatId=chat.id))
    fake.say("echo one", "-5")
    eventually(lambda: fake.messages("-5", "one"))
    fake.deliver("-5", migrate_to_chat_id=-1005)
    number = fake.say("echo two", "-1005")
    eventually(lambda: fake.messages("-1005", "two"))

    monkeypatch.setitem(BOT, "id", 7001)
    fake.has_webhook = True
    assert "deleteWebhook" in shared.run("adapters", "restart", "telegram", code=1).stderr
    fake.has_webhook = False
    fake.push(message={**fake.objects[number], "text": "echo three"})
    assert "is connected" in shared.run("adapters", "restart", "telegram").stdout
    eventually(lambda: fake.messages("-1005", "three"))

    shared.run("adapters", "remove", "telegram")
    eventually(lambda: not fake.is_heard)
    assert shared.json("adapters", "list") == []


def test_a_mistake_is_named_and_writes_nothing(stopped, fake):
    def add(*options, code=1, token=fake.token):
        command = ("adapters", "add", "telegram", "--api-base", fake.api_base, *options)
        done = stopped.run(*command, code=code, stdin=token, env={"BOT_TOKEN": token})
        assert token not in done.stdout + done.stderr
        return done.stderr

    assert "--token-stdin" in add()
    assert "@BotFather" in add("--token-stdin", token="1:wrong")
    assert "not the token" in add("--token-env", fake.token)
    assert "numeric" in add("--token-stdin", "--user-id", "@me")
    assert "expired" in add("--token-stdin", "--timeout", "0.1")
    assert not stopped.workspace.adapter_file("telegram").exists()

    add("--token-env", "BOT_TOKEN", "--user-id", fake.user, "--no-wait", code=0)
    assert json.loads(stopped.workspace.adapter_file("telegram").read_text()) == fake.config(botToken="$BOT_TOKEN")
    assert "clawmini is not running" in stopped.run("adapters", "list").stdout
