"""The kit in this process, on a real Redis, at the moments that no platform's fake can be made to hit."""

import asyncio
import contextlib

import pytest

from clawmini.adapters.kit import running
from clawmini.adapters.kit.courier import Courier
from clawmini.adapters.kit.inbox import Inbox
from clawmini.adapters.kit.ledger import Ledger, Superseded
from clawmini.adapters.kit.outbox import Outbox
from clawmini.adapters.kit.troubles import Troubles
from clawmini.adapters.platform import Card, Declined, Heard, Passing, Post
from clawmini.config.adapters import AdapterFile, AdapterSettings
from clawmini.core import chats, limits, turns
from clawmini.core import events as e
from clawmini.core.commands import COMMANDS
from clawmini.core.content import JobOrders, Message, ToolCall
from clawmini.core.streams import SYSTEM, chat_stream
from clawmini.service.auditing.inquiry import deliveries
from clawmini.service.auditing.inquiry.reading import Reading
from clawmini.service.runtime import Runtime
from clawmini.service.talk import transcript
from clawmini.store.connection import Connection
from clawmini.store.identity import load_identity
from tests.support.redis_server import RedisServer

USER = e.Actor("user", "cli")
MORNING = 7 * 3_600_000
CARD = [
    Post("first", "card"),
    Post("second", "card"),
    Post("last", "card", card=Card("A", "main", "", "", ("approve",))),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), appendonly="no").start()
    yield server
    server.kill()


class Kit:
    """It is its own platform. `trouble` is raised, once, for the first post that holds its key."""

    continues_activity = True
    now = 1

    def __init__(self, runtime):
        self.runtime, self.sent, self.trouble = runtime, [], {}
        self.ledger = Ledger(runtime, AdapterSettings("telegram", AdapterFile("token", "1"), 0))
        troubles = Troubles(self.ledger)
        self.courier, self.inbox = Courier(self.ledger, self, troubles), Inbox(self.ledger, troubles)

    def split(self, text, style):
        if "poison" in text:
            raise ValueError
        return [text]

    async def direct_channel(self):
        return "direct"

    async def activity_channel(self, channel, anchor, title):
        return channel

    async def send(self, channel, post):
        if trouble := self.trouble.pop(post.text, None):
            raise trouble
        self.sent.append((channel, post.text))
        return str(len(self.sent))

    async def write(self, *events):
        await self.ledger.decide(lambda adapter: [adapter.emit(event) for event in events])

    async def in_chat(self, event, content):
        def rule(chat):
            chats.create(chat)
            chat.emit(event, content)

        await self.runtime.journal.decide(chat_stream("main"), self.runtime.actor, rule)

    async def reply(self, text):
        await self.in_chat(e.AgentReplied(1, "session"), Message(text))

    @contextlib.asynccontextmanager
    async def posting(self):
        async with asyncio.timeout(20), asyncio.TaskGroup() as tasks:
            outbox = tasks.create_task(Outbox(self.ledger, self, self.courier).run())
            yield
            outbox.cancel()

    async def shown(self, count):
        while len(self.sent) < count:
            await asyncio.sleep(0.01)
        return [text for _, text in self.sent]


@pytest.fixture
async def kit(stopped, server):
    identity = load_identity(stopped.workspace)
    kit = Kit(Runtime(stopped.workspace, identity, Connection.to(server.url, identity.id), "first", lambda: kit.now))
    await kit.write(e.AdapterStarted("first", "1"), e.PositionReached(0))
    yield kit
    await kit.runtime.redis.close()


async def test_an_event_that_breaks_the_outbox_is_told_and_holds_up_nothing(kit):
    await kit.in_chat(e.ToolUsed(1, "session"), ToolCall("tool", "poison"))
    for text in ("before", "poison", "after"):
        await kit.reply(text)
    async with kit.posting():
        before, after, notice = await kit.shown(3)
    assert (before, after) == ("before", "after")
    assert "chat:main/4" in notice
    assert (await kit.ledger.fresh_state()).skipped == "chat:main/4"


@pytest.fixture
def night(kit, stopped):
    """A job's turn has said "news" and filed the request A, in quiet hours."""

    def speak(chat):
        chats.create(chat)
        added = chat.emit(e.JobAdded("job", e.Schedule("every", "1h", "UTC"), 1), JobOrders())
        turn = chat.emit(e.JobFired("job", added, "session", 1, None), cause=added)
        chat.emit(e.AgentReplied(turn, "session"), Message("news"), cause=turn)
        chat.emit(e.RequestOpened("A", "domain", "domain", "default", "session", turn, 2, "ask", ""), cause=turn)

    async def pass_it():
        """Give what is shown at once."""
        await kit.runtime.journal.decide(chat_stream("main"), kit.runtime.actor, speak)
        await kit.reply("answer")
        async with kit.posting():
            while "answer" not in await kit.shown(1) or (await kit.ledger.state()).progress.position:
                await asyncio.sleep(0.01)
        return await kit.shown(1)

    stopped.configure(timezone="UTC", quietHours="00:00-07:00")
    kit.runtime.settings.current()
    return pass_it


async def test_what_a_running_job_says_in_quiet_hours_is_posted_after_them_and_before_what_follows(kit, night):
    assert await night() == ["answer"]

    kit.now = MORNING
    await kit.reply("later")
    async with kit.posting():
        _, news, card, later = await kit.shown(4)
    assert (news, card.split(":")[0], later) == ("news", "Allowing", "later")
    assert (await kit.ledger.state()).held == ()
    found = await deliveries.of(Reading(kit.runtime), [("event", await kit.runtime.log.entry("chat:main", 4))])
    assert [delivery.outcome for delivery in found] == ["held", "delivered"]


async def test_a_held_card_comes_as_soon_as_the_user_waits_in_its_chat(kit, night):
    def write(chat):
        turns.enqueue(chat, chat.emit(e.MessageReceived("default", "session"), Message("hi")), "default", "session")

    await night()
    await kit.runtime.journal.decide(chat_stream("main"), USER, write)
    async with kit.posting():
        while not any(text.startswith("Allowing") for text in await kit.shown(1)):
            await asyncio.sleep(0.01)
    assert (await kit.ledger.state()).held == ("chat:main/4",)


async def test_a_held_card_that_was_answered_elsewhere_does_not_come(kit, night):
    await night()
    await kit.runtime.journal.decide(
        chat_stream("main"), USER, lambda chat: chat.emit(e.RequestApproved("A", 5, "ask", ""))
    )

    kit.now = MORNING
    await kit.reply("later")
    async with kit.posting():
        while "later" not in (shown := await kit.shown(1)):
            await asyncio.sleep(0.01)
    assert "news" in shown
    assert not any("Allowing" in text for text in shown)


async def test_only_so_much_is_held(kit, night, monkeypatch):
    monkeypatch.setattr(limits, "HELD_POSTS", 1)
    assert [text.split(":")[0] for text in await night()] == ["Allowing", "answer"]
    assert (await kit.ledger.state()).held == ("chat:main/4",)


async def test_a_copy_with_nothing_to_post_stops_when_another_has_taken_over(kit, monkeypatch):
    monkeypatch.setattr(running, "_LOOK_SECONDS", 0.001)
    keeping_up = asyncio.create_task(running._keep_up(kit.ledger))
    await kit.reply("news")
    assert not keeping_up.done()

    await kit.write(e.AdapterStarted("second", "1"))
    with pytest.raises(Superseded):
        await asyncio.wait_for(keeping_up, 30)


async def test_a_message_that_breaks_the_inbox_is_told_and_holds_up_nothing(kit):
    await kit.inbox.hear(Heard("1", "direct", "1", "half a pair: \ud83d", is_direct=True))
    await kit.inbox.hear(Heard("2", "direct", "1", "next", is_direct=True))
    assert [line["content"] for line in await transcript.tail(kit.runtime, "main", 0, None, None)] == ["next"]
    async with kit.posting():
        assert "not taken" in (await kit.shown(1))[0]


async def test_a_card_that_a_channel_declines_halfway_goes_to_the_direct_messages_whole(kit):
    kit.trouble["second"] = Declined("The channel is gone.")
    await kit.courier.deliver(5, "chat:main/1", "room", CARD, "From the chat main")
    assert kit.sent == [("room", "first"), ("direct", "first"), ("direct", "second"), ("direct", "last")]


async def test_a_card_ends_where_it_began_if_its_chat_moves_during_a_crash(kit):
    kit.trouble["last"] = RuntimeError()
    with pytest.raises(RuntimeError):
        await kit.courier.deliver(5, "chat:main/1", "old", CARD, "")
    await kit.courier.deliver(5, "chat:main/1", "new", CARD, "")
    assert kit.sent == [("old", "first"), ("old", "second"), ("old", "last")]


async def test_a_copy_that_is_superseded_while_it_waits_does_not_try_again(kit):
    async def call():
        kit.sent.append("try")
        await kit.write(e.AdapterStarted("second", "1"))
        if len(kit.sent) == 1:
            raise Passing("Busy.", wait=0.01)

    with pytest.raises(Superseded):
        await kit.courier.insist(call)
    assert kit.sent == ["try"]


async def test_replies_are_not_passed_over_when_the_feed_gives_out_positions_again(kit, server):
    runtime, redis, feed = kit.runtime, server.client(), kit.runtime.redis.key("feed")
    async with kit.posting():
        await kit.reply("before")
        await kit.shown(1)
        await asyncio.sleep(0.1)
        kept = redis.xrange(feed)
        await runtime.journal.decide(
            SYSTEM, runtime.actor, lambda system: [system.emit(e.SettingsChanged("f", "", "1")) for _ in range(20)]
        )
        await asyncio.sleep(0.2)  # For the outbox to read past them, which leaves no trace.
        going_back = redis.pipeline().delete(feed)
        for link, fields in kept:
            going_back.xadd(feed, fields, link)
        going_back.client_kill_filter(_type="normal", skipme=True).execute()
        await kit.ledger.patiently(lambda: kit.reply("after"))
        assert await kit.shown(2) == ["before", "after"]


async def test_a_second_link_to_an_old_event_posts_nothing_even_after_a_restart(kit, server):
    await kit.reply("one")
    await kit.inbox.hear(Heard("1", "direct", "1", "/hide all", is_direct=True))
    await kit.reply("two")
    async with kit.posting():
        before = await kit.shown(3)
        while (await kit.ledger.state()).progress.position:
            await asyncio.sleep(0.01)
    redis, feed = server.client(), kit.runtime.redis.key("feed")
    links = redis.xrange(feed)
    for position, (_, fields) in enumerate(links, len(links) + 1):
        redis.xadd(feed, fields, f"{position}-0")
    await kit.reply("three")
    async with kit.posting():
        assert await kit.shown(4) == [*before, "three"]


def test_an_endless_size_for_attachments_means_the_most():
    file = AdapterFile("token", "1", max_attachment_size_mb=float("inf"))
    assert AdapterSettings("telegram", file, 0).attachment_bytes == 25 << 20


async def test_help_has_the_commands_of_chats_and_of_the_adapter(kit):
    await kit.inbox.hear(Heard("1", "direct", "1", "/help", is_direct=True))
    async with kit.posting():
        [said] = await kit.shown(1)
    listed = {line.split()[0].strip("/:") for line in said.splitlines()}
    assert listed == {*COMMANDS, "chat", "agent", "show", "hide", "debug"}


async def test_catching_up_starts_at_the_menu_command_that_bound_a_channel(kit):
    await kit.inbox.hear(Heard("900", "room", "1", "/chat main", False, addresses_bot=True, in_history=False))
    assert (await kit.inbox.marks())[0] == {"room": "900"}
