"""What is Telegram's alone: the real client code against the fake Bot API, with a plain list in place of the kit."""

import asyncio
import contextlib
import traceback

import pytest

from clawmini.adapters.platform import Card, Declined, Fatal, Passing, Post, Press, Quote, Unanswered, Upload
from clawmini.adapters.telegram import bundles, buttons, polling
from clawmini.adapters.telegram.pace import Pace
from clawmini.adapters.telegram.platform import create, identify
from clawmini.config.adapters import AdapterFile, AdapterSettings
from clawmini.core.errors import TooLarge
from tests.adapters.fake_telegram import BOT, FakeTelegram, person

CARD = Card("a1b2", "main", "Request a1b2", "Waiting for you", ("approve", "always", "reject"))


class Ear:
    def __init__(self, user):
        self.user = user
        self.is_connected = False
        self.got = asyncio.Queue()
        self.may_return = asyncio.Event()
        self.may_return.set()

    def is_user(self, author):
        return author == self.user

    def connected(self):
        self.is_connected = True

    async def moved(self, old, new):
        self.got.put_nowait((old, new))

    async def hear(self, heard):
        self.got.put_nowait(heard)
        await self.may_return.wait()

    async def press(self, press):
        self.got.put_nowait(press)
        return "Done. " * 50

    async def next(self):
        return await asyncio.wait_for(self.got.get(), 30)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def platform_for(fake, **keys):
    file = {"bot_token": fake.token, "authorized_user_id": fake.user, "api_base": fake.api_base, **keys}
    return create(AdapterSettings("telegram", AdapterFile(**file), 0))


@contextlib.asynccontextmanager
async def listening(fake):
    platform, ear = platform_for(fake), Ear(fake.user)
    task = asyncio.create_task(platform.listen(ear))
    try:
        yield ear
        assert not task.done(), task.exception()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await platform.close()


@pytest.fixture
def fake():
    fake = FakeTelegram().start()
    yield fake
    fake.stop()
    assert fake.violations == []


@pytest.fixture
async def bot(fake):
    platform = platform_for(fake)
    yield platform
    await platform.close()


@pytest.fixture
async def ear(fake):
    async with listening(fake) as ear:
        yield ear


async def test_an_update_stays_with_telegram_until_the_kit_has_it(fake):
    for word in ("one", "two", "three"):
        fake.say(word)
    async with listening(fake) as ear:
        ear.may_return.clear()
        assert (await ear.next()).text == "one"
    assert len(fake.updates) == 3

    async with listening(fake) as ear:
        assert [(await ear.next()).text for _ in range(3)] == ["one", "two", "three"]
        await until(lambda: not fake.updates)
    assert {"new", "stop", "pending", "approve", "reject", "chat", "agent", "show", "hide"} <= set(fake.commands)


async def test_what_is_no_new_message_of_the_users_is_passed_over(fake, ear):
    first = fake.say("hello")
    await ear.next()
    fake.push(edited_message={**fake.objects[first], "text": "hello again"})
    fake.push(message={"message_id": "of a shape that is yet to be invented"})
    fake.deliver(pinned_message=fake.objects[first])
    fake.deliver(fake.new_channel(), forum_topic_edited={"name": "Another name"})
    fake.say("/stop@another_bot", fake.new_channel())
    fake.say("hello", author=fake.stranger)
    fake.say("last")
    assert (await ear.next()).text == "last"


async def test_commands_and_mentions_lose_the_bots_name(fake, ear):
    group = fake.new_channel()
    cases = {
        "/new@Claw_Bot a  b": ("/new a  b", True),
        "/capture_request@claw_bot off": ("/capture-request off", True),
        "/capture-request": ("/capture-request", True),
        "@claw_bot, look": ("look", True),
        "ask @claw_bot_2 or me@claw_bot": ("ask @claw_bot_2 or me@claw_bot", False),
        "/usr/bin is full": ("/usr/bin is full", False),
        "/start": ("/help", True),
        "/start delete-everything": ("/help", True),
        "/start pair-abcd-efgh-2345": ("pair-abcd-efgh-2345", True),
    }
    for typed, expected in cases.items():
        fake.say(typed, group)
        heard = await ear.next()
        assert (heard.text, heard.addresses_bot) == expected
        assert (heard.channel, heard.is_direct, heard.quotes) == (group, False, ()), "no reply to the topic's creation"

    fake.deliver("-100777", text="a chain of replies is no topic", message_thread_id=5)
    assert (await ear.next()).channel == "-100777"


async def test_other_peoples_words_are_never_the_text(fake, bot, ear):
    async def heard(**fields):
        fake.deliver(**fields)
        found = await ear.next()
        return found.text, found.quotes

    hidden = {"type": "hidden_user", "sender_user_name": "Eve"}
    assert await heard(text="/approve a1b2", forward_origin=hidden) == ("", (Quote("/approve a1b2", "Eve", True),))
    assert await heard(text="/stop", via_bot={**person(9), "first_name": "Gif"}) == ("", (Quote("/stop", "Gif", True),))
    quoted = [{"type": "blockquote", "offset": 0, "length": 13}]
    assert await heard(text="/approve a1b2", entities=quoted) == ("> /approve a1b2", ())

    ours = fake.objects[await bot.send(fake.direct, Post("first and second"))]
    assert await heard(text="why?", reply_to_message=ours) == ("why?", (Quote("first and second", "Claw"),))
    assert await heard(text="?", reply_to_message=ours, quote={"text": "second"}) == ("?", (Quote("second", "Claw"),))
    elsewhere = {"origin": {"type": "channel", "chat": {"id": -1, "title": "News"}}}
    assert await heard(text="?", external_reply=elsewhere, quote={"text": "Rain"}) == ("?", (Quote("Rain", "News"),))
    own = {**ours, "from": person(fake.user)}
    assert await heard(text="?", reply_to_message=own) == ("?", (Quote("first and second"),))

    assert await heard(location={"latitude": 1.5, "longitude": 2.5}) == ("", (Quote("[Location: 1.5, 2.5]"),))
    poll = {"question": "Tea?", "options": [{"text": "Yes"}]}
    assert await heard(poll=poll) == ("", (Quote("[Poll: Tea?]\n- Yes"),))
    assert "cannot read" in (await heard(story={"id": 1}))[1][0].text


async def test_links_and_code_that_the_user_marked_come_as_markdown(fake, ear):
    entities = [
        {"type": "bold", "offset": 0, "length": 6},
        {"type": "text_link", "offset": 3, "length": 3, "url": "https://example.com/"},
        {"type": "pre", "offset": 7, "length": 5, "language": "py"},
    ]
    fake.deliver(text="😀 see\nx = 1", entities=entities)
    assert (await ear.next()).text == "😀 [see](https://example.com/)\n```py\nx = 1\n```"


async def test_an_album_is_one_message_though_its_parts_come_late(fake, monkeypatch):
    def photo(data, **fields):
        return fake.deliver(photo=[fake.store(b"small"), fake.store(data)], media_group_id="album", **fields)

    late = [lambda: photo(b"second")]
    real_sleep = asyncio.sleep

    async def sleep(seconds):
        if seconds == bundles.ALBUM_SECONDS and late:
            late.pop()()
        await real_sleep(0.001)

    monkeypatch.setattr(polling.asyncio, "sleep", sleep)
    fake.say("before")
    photo(b"first", caption="Which is better?")
    async with listening(fake) as ear:
        assert (await ear.next()).text == "before"
        heard = await ear.next()
        assert heard.text == "Which is better?"
        assert [await one.fetch(100) for one in heard.attachments] == [b"first", b"second"]
        fake.say("", voice=b"OggS")
        assert [(one.name, one.is_voice) for one in (await ear.next()).attachments] == [("voice.ogg", True)]


async def test_forwards_and_the_comment_before_them_are_one_message(fake):
    origin = {"type": "hidden_user", "sender_user_name": "Eve"}
    fake.deliver(text="earlier", date=1)
    fake.deliver(text="/stop", forward_origin=origin, date=5)
    fake.deliver(text="Is this true?", date=5)
    fake.deliver(text="/approve a1b2", forward_origin=origin, date=5)
    fake.deliver(caption="Look", photo=[fake.store(b"photo")], forward_origin=origin, date=6)
    fake.deliver(text="/status", date=6)
    fake.deliver(text="alone", forward_origin=origin, date=6)
    fake.deliver(text="/pending", date=6)
    async with listening(fake) as ear:
        heard = [await ear.next() for _ in range(6)]
    assert [(one.text, [quote.text for quote in one.quotes], len(one.attachments)) for one in heard] == [
        ("earlier", [], 0),
        ("", ["/stop"], 0),
        ("Is this true?", ["/approve a1b2", "Look"], 1),
        ("/status", [], 0),
        ("", ["alone"], 0),
        ("/pending", [], 0),
    ]


async def test_a_reply_to_an_imitation_of_the_question_rejects_nothing(fake, bot, ear):
    asked = buttons.question("a1b2")["text"]
    for imitation in (asked, f"__{asked}__", f"<u>{asked}</u>"):
        fake.say("why not", reply_to=await bot.send(fake.direct, Post(imitation)))
        assert (await ear.next()).text == "why not"


async def test_a_download_is_bounded_whatever_size_was_claimed(fake, ear):
    for data, most, refusal in ((b"x" * 101, 100, TooLarge), (bytes(20_000_001), 25 << 20, Declined)):
        fake.deliver(document={**fake.store(data), "file_size": 1})
        with pytest.raises(refusal, match=r"100 bytes|20 MB"):
            await (await ear.next()).attachments[0].fetch(most)


async def test_a_local_server_may_name_only_files_in_the_bots_own_folder(fake, ear, tmp_path):
    async def fetch(path, most=100):
        fake.deliver(document=fake.store(b"", str(path)))
        return await (await ear.next()).attachments[0].fetch(most)

    folder = tmp_path / fake.token
    folder.mkdir()
    (folder / "sent").write_bytes(b"sent")
    (tmp_path / "private").write_bytes(b"private")
    (folder / "link").symlink_to(tmp_path / "private")
    assert await fetch(folder / "sent") == b"sent"
    with pytest.raises(TooLarge):
        await fetch(folder / "sent", 3)
    for path in (tmp_path / "private", folder / ".." / "private", folder / "link", folder / "missing"):
        with pytest.raises(Declined) as refusal:
            await fetch(path)
        assert fake.token not in "".join(traceback.format_exception(refusal.value))


async def test_buttons_and_the_question_for_a_reason_outlive_a_restart(fake, bot):
    await bot.send(fake.direct, Post("rm -r x", "card", card=CARD))
    await bot.send(fake.direct, Post("rm -r y", "card", card=Card("c3d4", "c" * 64, "", "", ("approve", "reject"))))
    card, long_named = fake.posted
    async with listening(fake) as ear:
        fake.press(card, "approve", author=fake.stranger)
        fake.press(card, "always")
        assert await ear.next() == Press(fake.user, "a1b2", "main", "always")
        fake.press(long_named, "approve")
        assert await ear.next() == Press(fake.user, "c3d4", None, "approve")
        fake.press(card, "reason")
        await until(lambda: len(fake.answers) == 4 and not fake.updates)
    assert "owner" in fake.answers[0]

    question = fake.posted[-1].id
    fake.say("/stop", reply_to=question)
    fake.say("too risky", reply_to=question)
    async with listening(fake) as ear:
        assert (await ear.next()).text == "/stop"
        assert await ear.next() == Press(fake.user, "a1b2", None, "reject", "too risky")


async def test_refused_markup_is_sent_again_as_plain_text(fake, bot):
    fake.refuses_markup = True
    await bot.send(fake.direct, Post("**Ask** @somebody", quiet=True))
    assert [(one.text, one.quiet) for one in fake.posted] == [("**Ask** @somebody", True)]


async def test_an_edit_that_changes_nothing_is_no_failure(fake, bot):
    topic = fake.new_channel()
    message = await bot.send(await bot.activity_channel(topic, None, "title"), Post("one", "literal"))
    for text in ("one", "two"):
        await bot.edit(topic, message, Post(text, "literal"))
    assert [(one.text, one.edits) for one in fake.messages(topic)] == [("two", 1)]
    with pytest.raises(Declined, match="not found"):
        await bot.edit(topic, "1", Post("three"))


async def test_files_arrive_as_files_and_a_long_text_is_not_repeated_with_them(fake, bot, tmp_path):
    (tmp_path / "blob").write_bytes(b"data")
    await bot.send(fake.new_channel(), Post("A *chart*", file=Upload("café.png", tmp_path / "blob")))
    post = Post("x" * 2000, file=Upload("a.txt", b"a"), key="1")
    fake.inject("send", "error", after=1)
    with pytest.raises(Passing):
        await bot.send(fake.direct, post)
    await bot.send(fake.direct, post)
    assert [(one.text, one.files) for one in fake.posted] == [
        ("A chart", {"café.png": b"data"}),
        ("x" * 2000, {}),
        ("", {"a.txt": b"a"}),
    ]


async def test_a_group_that_becomes_a_supergroup_is_followed(fake, bot, ear):
    fake.migrated[-5] = -1005
    message = await bot.send("-5", Post("one"))
    await bot.edit("-5", message, Post("two"))
    assert [one.text for one in fake.messages("-1005")] == ["two"]
    fake.deliver("-5", fake.stranger, migrate_to_chat_id=-1005)
    assert await ear.next() == ("-5", "-1005")


async def test_each_failure_has_its_kind_and_none_shows_the_token(fake, bot):
    async def trouble(work):
        with pytest.raises((Passing, Declined, Fatal)) as raised:
            await work
        assert fake.token not in "".join(traceback.format_exception(raised.value))
        return raised.value

    fake.repeats_token = True
    for failure, kind in (("drop", Unanswered), ("error", Unanswered), ("decline", Declined), ("limit", Passing)):
        fake.inject("send", failure, seconds=40)
        assert type(await trouble(bot.send(fake.direct, Post("hello")))) is kind
    calls = len(fake.calls)
    assert 30 < (await trouble(bot.send(fake.direct, Post("hello")))).wait <= 40
    await bot.show_typing(fake.direct)
    assert len(fake.calls) == calls, "the chat is left alone for as long as Telegram asked"

    assert await identify(fake.token, fake.api_base + "/") == ("@claw_bot", f"https://t.me/{BOT['username']}")
    wrong = await trouble(identify("1:wrong", fake.api_base))
    assert (type(wrong), "@BotFather" in str(wrong)) == (Fatal, True)
    assert "Check apiBase" in str(await trouble(identify(fake.token, fake.api_base + "/elsewhere")))
    fake.has_webhook = True
    webhook = await trouble(bot.listen(Ear(fake.user)))
    assert (type(webhook), "deleteWebhook" in str(webhook)) == (Fatal, True)
    fake.go_down()
    assert type(await trouble(identify(fake.token, fake.api_base))) is Passing


async def test_a_second_poller_is_explained_and_counts_as_trouble_until_a_whole_poll_passes(fake, bot, monkeypatch):
    first = asyncio.create_task(bot.listen(Ear(fake.user)))
    await until(lambda: fake.is_heard)
    async with listening(fake):
        with pytest.raises(Passing, match="Another program polls"):
            await first

    monkeypatch.setattr(polling, "_POLL_SECONDS", 0.2)
    ear = Ear(fake.user)
    fake.say("hello")
    again = asyncio.create_task(bot.listen(ear))
    assert ((await ear.next()).text, ear.is_connected) == ("hello", False)
    await until(lambda: ear.is_connected)
    again.cancel()


@pytest.mark.parametrize(("chats", "seconds", "most"), [([1], 10, 15), ([-1], 60, 20), (range(1, 200), 1, 30)])
def test_the_pace_allows_a_burst_and_then_keeps_to_the_limits(chats, seconds, most):
    now, times = [0.0], []
    pace = Pace(lambda: now[0])
    for number in range(150):
        while wait := pace.take(chats[number % len(chats)]):
            now[0] += wait + 1e-6
        times.append(now[0])
    assert times[:5] == [0] * 5
    assert most - 1 <= max(sum(start <= at <= start + seconds for at in times) for start in times) <= most
