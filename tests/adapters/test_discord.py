"""What is particular to Discord: first through a running workspace, then with the platform alone."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawmini.adapters import pairing
from clawmini.adapters.discord import outgoing, rest
from clawmini.adapters.discord.platform import create, identify
from clawmini.adapters.platform import Card, Declined, Fatal, Passing, Post, Press, Quote, Unanswered, Upload
from clawmini.config.adapters import AdapterFile, AdapterSettings
from clawmini.core.errors import TooLarge
from tests.adapters.fake_discord import FakeDiscord, shown, units
from tests.adapters.rig import SILENT
from tests.support.loop_clock import skip_ahead
from tests.support.processes import eventually

MENTIONS = "@everyone <@&101>"


@pytest.fixture
def fake(rig):
    return rig.fakes["discord"]


def test_a_message_live_and_in_history_is_one_turn_through_five_reconnections_and_a_restart(rig, fake):
    room = rig.room(fake, SILENT)
    rig.kill("discord")
    fake.before_history = lambda: fake.saying("both ways", room.channel)
    rig.start("discord")
    room.heard("both ways")
    for fake.allows_resume in (False, True, True, True, True):
        fake.disconnect()
        eventually(lambda: fake.is_heard)
    rig.kill("discord")
    rig.start("discord")
    room.say("last")
    assert room.heard("last") == ["both ways", "last"]


def test_mentions_in_replies_cards_and_edits_notify_nobody(rig, fake):
    room, before = rig.room(fake), len(fake.bodies)
    room.answer(MENTIONS)
    room.ask(f"nothing -- '{MENTIONS}'")
    card = room.card()
    fake.press(card, "reject", reason=MENTIONS)
    eventually(lambda: card.edits)
    bodies = [body for body in fake.bodies[before:] if MENTIONS in json.dumps(body)]
    assert len(bodies) >= 3
    assert all(body["allowed_mentions"] == {"parse": [], "replied_user": False} for body in bodies)


def test_activity_grows_in_a_thread_on_the_users_message_and_goes_on_when_full(rig, fake):
    room = rig.room(fake)
    step = "clawmini-lite tool step$n $(seq -s, 200) >/dev/null; until [ -e go ]; do sleep 0.02; done"
    message = room.say(f"for n in 1 2 3 4 5 6; do {step}; done; echo over")
    eventually(lambda: fake.messages(message, "step1"))  # An adapter that is behind posts several steps at once.
    (room.directory / "go").touch()
    room.shows("over")
    first, second = eventually(lambda: fake.messages(message, "step6") and fake.messages(message))
    assert fake.threads[message]["auto_archive_duration"] == 1440
    assert [line.split()[1] for one in (first, second) for line in one.text.splitlines()] == [
        f"step{number}:" for number in range(1, 7)
    ]
    assert first.quiet
    assert first.edits
    assert [one.text for one in room.posted] == ["over"]


def test_menu_commands_act_like_typed_ones(rig, fake):
    room = rig.room(fake)
    request = room.ask("nothing")
    card = room.card()
    assert set(fake.commands) >= {"new", "stop", "approve", "reject", "pending", "show", "hide", "debug", "status"}
    fake.command("approve", room.channel, author=fake.stranger, policy_id=request)
    fake.command("reject", room.channel, rationale="too soon", policy_id=request.lower())
    eventually(lambda: "too soon" in card.text)
    fake.command("chat", room.channel)
    room.shows(f"{room.chat} (this channel)")


def test_a_channel_that_requires_a_mention_hears_only_what_addresses_the_bot(rig, fake):
    chat, channel = rig.new_chat(SILENT), fake.new_channel()
    entry = {"chatId": chat, "requireMention": True}
    rig.claw.write(".clawmini/adapters/discord/state.json", {"channelChatMap": {channel: entry}})
    eventually(lambda: channel in rig.health(fake)["channels"])
    fake.say("chatter", channel)
    fake.say("by name", channel, mention=True)
    fake.say(f"<@&{fake.bot_role}> by role", channel)
    fake.say("by reply", channel, reply_to=fake.say("I said", channel, author=fake.bot))
    lines = eventually(lambda: len(found := rig.claw.transcript(chat, "user")) == 3 and found)
    assert [line["content"].splitlines()[-1] for line in lines] == ["by name", "by role", "by reply"]


def test_what_was_ignored_is_not_caught_up_on_once_the_channel_is_heard(rig, fake):
    witness, chat = rig.room(fake, SILENT), rig.new_chat(SILENT)
    unbound, muted, state = fake.new_channel(), rig.room(fake, SILENT), ".clawmini/adapters/discord/state.json"
    entry = {"chatId": muted.chat, "requireMention": True}
    rig.claw.write(state, {"channelChatMap": {muted.channel: entry}})
    eventually(lambda: muted.channel in str(rig.claw.events("ChannelMapRead")))
    fake.say("chatter", unbound)
    muted.say("chatter")
    witness.say("passed")
    witness.heard("passed")
    rig.kill("discord")
    rig.claw.write(state, {"channelChatMap": {muted.channel: muted.chat, unbound: chat}})
    rig.start("discord")
    rig.until(fake, "connected")
    fake.say("meant", unbound)
    muted.say("meant")
    assert muted.heard("meant") == ["meant"]
    eventually(lambda: [line["content"] for line in rig.claw.transcript(chat, "user")] == ["meant"])


def test_the_command_writes_a_placeholder_and_exits_1_on_a_bad_config_or_login(stopped, server):
    def run(*arguments):
        command = [sys.executable, "-c", "from clawmini_cli.adapter_discord import main; main()", *arguments]
        done = subprocess.run(command, cwd=stopped.root, env=stopped.env, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    assert run("init")[0] == 0
    assert json.loads(stopped.workspace.adapter_file("discord").read_text())["botToken"] == "YOUR_DISCORD_BOT_TOKEN"
    code, said = run()
    assert (code, "authorizedUserId" in said) == (1, True)
    stopped.env["BOT"] = server.token
    path = stopped.write(".clawmini/adapters/discord/config.json", server.config(botToken="$BOT"))
    assert run("init")[0] == 0
    assert "$BOT" in path.read_text()
    server.has_intent = False
    code, said = run()
    assert (code, server.identifies) == (1, 1)
    assert "Message Content Intent" in said.splitlines()[-1]
    assert server.token not in said


# The platform alone


class Ear:
    def __init__(self, user):
        self.user, self.began = user, int(time.time() * 1000)
        self.heard, self.presses, self.last, self.connections = [], [], {}, 0
        self.has_log = asyncio.Event()
        self.has_log.set()

    def is_user(self, author):
        return author == self.user

    def connected(self):
        self.connections += 1

    def disconnected(self, cause):
        pass

    async def marks(self):
        return dict(self.last), self.began

    async def hear(self, heard):
        await self.has_log.wait()
        if heard.id not in [one.id for one in self.heard]:
            self.heard.append(heard)
            self.last |= {heard.channel: heard.id} if heard.in_history else {}

    async def press(self, press):
        await self.has_log.wait()
        self.presses.append(press)
        return "Taken."

    async def texts(self, count):
        await until(lambda: len(self.heard) >= count)
        return [heard.text for heard in self.heard]


async def until(probe):
    return await asyncio.to_thread(eventually, probe)


def platform_of(server, user=None):
    file = AdapterFile(server.token, user or server.user, api_base=server.api_base)
    return create(AdapterSettings("discord", file, 0))


@pytest.fixture
def server():
    server = FakeDiscord().start()
    yield server
    server.stop()
    assert not server.violations


@pytest.fixture
async def platform(server):
    platform = platform_of(server)
    yield platform
    await platform.close()


@contextlib.asynccontextmanager
async def listening(platform, ear):
    connections, task = ear.connections, asyncio.create_task(platform.listen(ear))
    try:
        await until(lambda: ear.connections > connections)
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@pytest.fixture
async def ear(server, platform):
    async with listening(platform, ear := Ear(server.user)):
        yield ear


async def test_a_first_start_hears_no_old_history_and_a_refused_resume_loses_nothing(server, platform):
    server.say("old")
    await asyncio.sleep(0.01)
    async with listening(platform, ear := Ear(server.user)):
        pass
    server.allows_resume = False
    server.say("one")
    server.say("two")
    async with listening(platform, ear):
        server.say("three")
        assert await ear.texts(3) == ["one", "two", "three"]
    assert (server.identifies, server.resumes) == (2, 0)
    assert all(heard.is_direct for heard in ear.heard)


async def test_live_messages_wait_for_pages_of_history_and_a_lost_channel_stops_nothing(server, platform):
    ear, gone, channel = Ear(server.user), server.new_channel(), server.new_channel()
    ear.last = {gone: "", channel: ""}
    server.delete_channel(gone)
    missed = [str(number) for number in range(250)]
    for text in missed:
        server.say(text, channel)
    server.before_history = lambda: server.saying("live", channel)
    async with listening(platform, ear):
        assert await ear.texts(251) == [*missed, "live"]
    assert not any(heard.is_direct for heard in ear.heard)


async def test_a_live_message_that_history_gave_too_is_passed_on_once(server, platform):
    ear, channel = Ear(server.user), server.new_channel()
    ear.last = {server.direct: "", channel: ""}
    server.before_history = lambda: server.saying("both ways", channel)
    async with listening(platform, ear):
        await ear.texts(1)
        server.say("last", channel)
        assert await ear.texts(2) == ["both ways", "last"]


async def test_a_closed_socket_is_resumed_without_a_new_login(server, ear):
    unknown = server.new_channel()  # History would not be read for it.
    await asyncio.to_thread(server.disconnect)
    server.say("meanwhile", unknown)
    assert await ear.texts(1) == ["meanwhile"]
    assert (server.identifies, server.resumes) == (1, 1)


async def test_the_last_logins_of_the_day_are_not_used(server, platform):
    server.logins_left = 50
    with pytest.raises(Passing, match="logins") as caught:
        await platform.listen(Ear(server.user))
    assert (caught.value.wait, server.identifies) == (3600, 0)


async def test_notices_bots_and_webhooks_are_not_heard_and_quotes_are(server, ear):
    server.say("pinned a message", type=6)
    server.say("hook", webhook_id="9")
    server.say("own", reply_to=server.say("first"))
    server.say("theirs", reply_to=server.say("words", server.direct, author=server.stranger))
    server.say("", voice=b"OggS")
    assert await ear.texts(4) == ["first", "own", "theirs", ""]
    assert [heard.quotes for heard in ear.heard[1:3]] == [(Quote("first"),), (Quote("words", "stranger"),)]
    assert ear.heard[3].attachments[0].is_voice


async def test_a_download_is_bounded_whatever_size_is_claimed_and_stays_on_discords_hosts(server, ear):
    elsewhere = FakeDiscord().start()
    server.say("", file=("a.bin", bytes(5000)), size=1)
    server.file_host = elsewhere.url
    server.say("", file=("b.bin", b"b"))
    await ear.texts(2)
    honest, astray = [heard.attachments[0] for heard in ear.heard]
    assert await honest.fetch(5000) == bytes(5000)
    with pytest.raises(TooLarge):
        await honest.fetch(4999)
    with pytest.raises(Declined, match="hosts"):
        await astray.fetch(5000)
    elsewhere.stop()


@pytest.mark.parametrize(
    ("custom_id", "chat", "choice"),
    [
        ("approve|AB3|work", "work", "approve"),
        ("always|AB3|work", "work", "always"),
        ("reject|AB3|work", "work", "reject"),
        ("approve_AB3", None, "approve"),
        ("reject_AB3", None, "reject"),
    ],
)
async def test_buttons_are_answered_at_once_even_while_the_log_is_away(server, platform, ear, custom_id, chat, choice):
    await platform.send(server.direct, Post("old card"))
    card = server.posted[0]
    card.buttons[choice] = custom_id
    ear.has_log.clear()
    await asyncio.to_thread(server.press, card, choice, reason="two\nlines")
    assert not server.answers
    ear.has_log.set()
    assert await until(lambda: server.answers) == ["Taken."]
    assert ear.presses == [Press(server.user, "AB3", chat, choice, "two lines" * (choice == "reject"))]


@pytest.mark.parametrize("has_embeds", [True, False])
async def test_the_largest_card_fits_and_shows_whole_also_without_embeds(server, platform, has_embeds):
    server.without_embeds = set() if has_embeds else {server.direct}
    text, choices = "".join(f"`{number}`*" for number in range(1000)), ("approve", "always", "reject")
    card = Card("AB3", "c" * 128, "*" * 250, "_" * 250, choices)
    post = Post(piece := platform.split(text, "card")[0], "card", note="*" * 80, card=card, key="k")
    message = await platform.send(server.direct, post)
    assert await platform.send(server.direct, post) == message == server.posted[-1].id
    whole = "".join(one.text.replace("*" * 80 + "\n", "", 1) for one in server.posted)
    assert piece in whole
    assert server.posted[-1].buttons == {choice: f"{choice}|AB3" for choice in choices}
    await platform.edit(server.direct, message, Post(piece, "card", card=Card("AB3", "c", "Title", "Done", ())))
    assert not server.posted[-1].buttons
    assert server.posted[-1].text.endswith("Done")


async def test_each_failure_is_one_try_and_says_whether_the_post_may_have_gone(server, platform):
    channel = await platform.direct_channel()
    for failure, kind in [("error", Passing), ("drop", Unanswered), ("decline", Declined), ("silence", Unanswered)]:
        server.inject("send", failure)
        sending = asyncio.create_task(platform.send(channel, Post(failure)))
        if failure == "silence":
            await until(lambda: server.messages(holding="silence"))
            skip_ahead(rest.CALL_SECONDS)
        with pytest.raises(kind) as caught:
            await sending
        assert isinstance(caught.value, Unanswered) == (kind is Unanswered)
    server.inject("send", "limit", seconds=600)
    for _ in range(2):  # The second is not even sent.
        with pytest.raises(Passing) as caught:
            await platform.send(channel, Post("limit"))
        assert 590 < caught.value.wait <= 600
    assert len(server.times("send")) == 5
    await asyncio.to_thread(server.go_down)
    with pytest.raises(Passing, match="Cannot reach"):
        await platform.send(server.new_channel(), Post("refused"))


async def test_a_burst_keeps_to_the_pace_in_the_headers_and_previews_no_link(server, platform):
    for number in range(12):
        await platform.send(server.direct, Post(f"https://example.com/{number}", file=Upload('a"\r\n.txt', b"x")))
    assert [message.files for message in server.posted] == [{"a___.txt": b"x"}] * 12
    assert all(body["flags"] & 4 for body in server.bodies)


async def test_only_a_servers_channel_gets_a_thread_and_only_one(server, platform):
    channel = server.new_channel()
    anchor = server.say("go", channel)
    assert [await platform.activity_channel(channel, anchor, "😀" * 200) for _ in range(2)] == [anchor, anchor]
    assert await platform.activity_channel(anchor, server.say("in the thread", anchor), "t") is None
    assert await platform.activity_channel(server.direct, server.say("direct"), "t") is None
    assert await platform.activity_channel(channel, "1", "its message is gone") is None


async def test_identify_checks_the_token_and_the_intent(server):
    name, link = await identify(server.token, server.api_base)
    assert (name, f"client_id={server.bot}" in link, "applications.commands" in link) == ("clawbot", True, True)
    with pytest.raises(Fatal, match="Reset Token"):
        await identify("wrong", server.api_base)
    with pytest.raises(Passing, match="apiBase"):
        await identify(server.token, server.url)
    server.has_intent = False
    with pytest.raises(Fatal, match="Message Content Intent"):
        await identify(server.token, server.api_base)


async def test_pairing_hears_the_code_from_a_user_who_is_not_known_yet(server):
    platform, code = platform_of(server, "0"), pairing.new_code()
    heard = await pairing.wait_for_code(platform, code, 0, lambda: server.say(code), pytest.fail)
    await platform.close()
    assert (heard.author, heard.channel) == (server.user, server.direct)


SCRAPS = ["`", "```", "\n", "\n```\n", "~~~", " ", "\\", "*", "_", "😀", "a", "|", "\n|-|\n", "https://example.com/_a_"]
texts = st.lists(
    st.builds(str.__mul__, st.sampled_from(SCRAPS), st.sampled_from([1, 1, 1, 2, 300])), min_size=1, max_size=15
).map("".join)


def body_of(piece, style):
    message = outgoing.message(Post(piece, style, note="😀" * 80))
    return message["embeds"][0]["description"] if style == "card" else message["content"]


@given(texts, st.sampled_from(["literal", "card"]))
def test_literal_text_fits_and_shows_character_for_character(text, style):
    pieces = outgoing.split(text, style)
    assert "".join(pieces) == text
    for piece in pieces:
        body = body_of(piece, style)
        assert units(body) <= (4096 if style == "card" else 2000)
        assert body.count("```") in (0, 2)
        if piece.strip("\n"):
            assert shown(body).partition("\n")[2].strip("\n") == piece.strip("\n")


@given(texts)
def test_markdown_fits_and_loses_no_word(text):
    pieces = outgoing.split(text, "markdown")
    assert all(units(body_of(piece, "markdown")) <= 2000 for piece in pieces)
    assert all("".join(pieces).count(word) >= text.count(word) for word in "😀a")


@pytest.mark.parametrize(
    ("markdown", "sent"),
    [
        ("| A | Long |\n|---|--:|\n| **one** | 2 |", "```\nA    Long\n───  ────\none  2\n```"),
        (f"A | B\n-|-\none | {'w' * 70}", f"- A: one\n  - B: {'w' * 70}"),
        ("~~~md\n```\n~~~", "```md\n`\u200b`\u200b`\n```"),
        ("##### Small\n\n---\n![a](https://example.com)", "### Small\n\n────────────\n[a](https://example.com)"),
        ("```\n| a |\n|---|\n---\n```", "```\n| a |\n|---|\n---\n```"),
    ],
)
def test_what_discord_cannot_show_is_made_readable(markdown, sent):
    assert outgoing.split(markdown, "markdown") == [sent]
