"""`audit log`, `state` and `replay`."""

import asyncio
import contextlib
import typing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.core import events as e
from clawmini.core.errors import Refused
from clawmini.core.streams import chat_stream
from clawmini.service.auditing.inquiry import moment, replay, timeline
from clawmini.service.auditing.inquiry.headlines import headline
from clawmini.service.talk import chats
from clawmini.store.mover import Mover
from tests.audit.past import HOUR, USER, quietly
from tests.chats.shared import Chat
from tests.support.installation import CLAWMINI
from tests.terminal.pseudo_terminal import Terminal

OTHER = chat_stream("other")


def ids(events):
    return [event["id"].removeprefix("chat:") for event in events]


@pytest.mark.parametrize("archived", [False, True])
async def test_filters_combine_on_either_side_of_the_archive(past, archived):
    await past.end(await past.begin("Straße one"))
    past.now += 24 * HOUR
    await past.begin("two", actor=e.Actor("user", "discord", "42"), stream=OTHER)
    if archived:
        await Mover(past.runtime.journal, quietly).archive(everything=True)
    past.now += 3 * HOUR
    await past.ask(await past.begin("three"), "AAAAAA")

    async def messages(**query):
        return ids(await past.log(kinds=("message-received",), **query))

    assert await messages() == ["main/2", "other/2", "main/6"]
    assert await messages(chat="main") == ["main/2", "main/6"]
    assert await messages(since="yesterday", until="yesterday") == ["main/2"]
    assert await messages(since="today") == await messages(last=2) == ["other/2", "main/6"]
    assert await messages(since="2h") == await messages(since="today", chat="main") == ["main/6"]
    assert await messages(actors=("Discord",)) == await messages(actors=("user:42",)) == ["other/2"]
    assert ids(await past.log(grep="STRASSE")) == ["main/2"]
    assert ids(await past.log(grep="an argument")) == ids(await past.log(kinds=("requests",))) == ["main/9"]
    assert ids(await past.log(since="main/5", until="chat:other/1")) == ["main/5", "other/1"]


@pytest.mark.parametrize("last", [0, 1])
async def test_a_long_search_tells_its_progress_when_asked(past, monkeypatch, last):
    monkeypatch.setattr(timeline, "_PROGRESS_AFTER", 20)
    await past.end(await past.begin("needle"))
    await past.chatter(30)

    lines = await past.log(grep="needle", last=last, progress=True)

    assert [line for line in lines if "total" not in line] == await past.log(grep="needle", last=last) != []
    assert any(0 < line.get("done", 0) < line.get("total", 0) for line in lines)
    assert lines[-1]["done"] == lines[-1]["total"]


async def test_the_last_matches_are_found_however_far_back(past):
    for word in ("needle 1", "needle 2", "needle 3"):
        await past.end(await past.begin(word))
        await past.chatter(90)

    for chat in (None, "main"):
        found = await past.log(grep="needle", last=2, chat=chat)
        assert [event["content"]["text"] for event in found] == ["needle 2", "needle 3"]


@pytest.mark.parametrize("chat", [None, "main"])
async def test_following_gives_each_new_match_once(past, chat):
    await past.begin("old")
    query = timeline.Query(chat=chat, kinds=("message",), follow=True)
    async with contextlib.aclosing(await timeline.events(past.runtime, query)) as events:
        assert (await anext(events))["content"]["text"] == "old"
        for said in ("new", "newer"):
            waiting = asyncio.ensure_future(anext(events))
            await past.emit(e.SessionStarted("main", said))
            await past.begin(said, session=said)
            assert (await waiting)["content"]["text"] == said


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ({"kinds": ("TurnEndd",)}, "Did you mean 'TurnEnded'"),
        ({"chat": "nobody"}, "There is no chat 'nobody'"),
        ({"since": "main/99"}, "no event chat:main/99: that stream ends at 4"),
        ({"since": "main/4", "until": "main/1"}, "later than the end"),
        ({"follow": True, "until": "now"}, "does not go with"),
    ],
)
async def test_a_query_that_makes_no_sense_is_refused(past, query, error):
    await past.begin()
    with pytest.raises(Refused, match=error):
        await past.log(**query)


@pytest.mark.parametrize("kind", e.KINDS, ids=lambda kind: kind.__name__)
@settings(max_examples=2)
@given(data=st.data())
def test_every_kind_of_event_reads_as_one_harmless_line(kind, data):
    def value_for(annotation):
        if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
            return annotation(*(value_for(f.type) for f in msgspec.structs.fields(annotation) if f.required))
        if typing.get_origin(annotation) in (dict, tuple):
            return typing.get_origin(annotation)()
        return {str: "a\n\x1b[2J", int: 7}.get(annotation) or data.draw(st.from_type(annotation))

    line = headline(e.Record("chat:main", 1, 0, USER, value_for(kind)))

    assert line.isprintable()
    assert line.strip()


async def test_the_state_at_an_event_or_a_time_is_what_the_system_had_then(past):
    turn = await past.begin("first")
    await past.ask(turn, "DOMAIN", destinations=("example.com:443",))
    await past.approve("DOMAIN")
    await past.emit(e.SandboxSwitched("main", "default", on=False))
    opened = await past.ask(turn, "AAAAAA")
    past.now += 2 * HOUR
    await past.reject("AAAAAA")
    await past.end(turn)
    await past.emit(e.GrantsRevoked("main", "default", ("example.com:443",)))

    by_event, by_time = [await moment.state_at(past.runtime, at, None) for at in (f"main/{opened}", "1h")]

    assert by_event.chats == by_time.chats
    [chat] = by_event.chats
    assert [(turn.id, turn.prompts[0]["summary"]) for turn in chat.running] == [(2, "message for main: first")]
    assert [turn.source for turn in chat.queued] == ["request"]
    assert [(request.id, request.status, request.args) for request in chat.requests] == [
        ("AAAAAA", "pending", ["an argument"])
    ]
    assert [(grants.allowed, grants.sandbox_is_off) for grants in chat.grants] == [(("example.com:443",), True)]
    [now] = (await moment.state_at(past.runtime, "now", "main")).chats
    assert (now.running, now.requests, now.grants[0].allowed) == ([], [], ())
    assert (await moment.state_at(past.runtime, "yesterday", None)).chats == []
    with pytest.raises(Refused, match="lies in the future"):
        await moment.state_at(past.runtime, "2030-01-01", None)


async def grant_all_that_can_be(past):
    turn = await past.begin()
    await past.ask(turn, "DOMAIN", destinations=("example.com:443",))
    await past.approve("DOMAIN")
    await past.emit(e.SandboxSwitched("main", "default", on=False))
    await past.emit(e.BrowserSwitched("main", "side", on=True))
    for request, scope, until in (("READS1", "session", None), ("READS2", "timed", past.now + HOUR)):
        keys, expiry = ("read:mail",), past.now + HOUR
        await past.emit(
            e.RequestOpened(request, "read", "mail", "main", "default", turn, expiry, "ask", "", grants=keys)
        )
        await past.emit(e.RequestApproved(request, 0, "ask", scope, grants=keys, until=until))


async def test_the_state_has_every_sort_of_grant_and_a_deleted_agent_leaves_none(past):
    await grant_all_that_can_be(past)
    await past.emit(e.BrowserSwitched("other", "default", on=True))

    [before] = (await moment.state_at(past.runtime, "now", "main")).chats
    await chats.forget_sessions(past.runtime, USER, "main")
    [after] = (await moment.state_at(past.runtime, "now", "main")).chats

    assert {it.session: (it.allowed, it.sandbox_is_off, it.keys, it.drives_browser) for it in before.grants[:-1]} == {
        "default": (("example.com:443",), True, ["read:mail"], False),
        "side": ((), False, [], True),
        "": ((), False, ["read:mail"], False),
    }
    assert [(it.agent, it.drives_browser) for it in after.grants] == [("other", True)]


async def test_a_replay_from_the_middle_has_the_state_of_the_whole(past):
    await past.ask(await past.begin(), "AAAAAA")
    await past.approve("AAAAAA")
    await past.run("AAAAAA")

    whole, rest = [
        [step async for step in await replay.steps(past.runtime, "main", at, None)] for at in (None, "main/6")
    ]

    assert rest == whole[5:]
    statuses = [step["state"]["requests"].get("AAAAAA") for step in whole[3:8]]
    assert statuses == [None, "pending", "approved", "running", None]
    assert whole[7]["text"] == "it ran"


def test_the_commands_print_in_the_users_zone_and_change_nothing(live):
    chat = Chat(live)
    chat.reply(r"printf 'one\n\033[2Jtwo'")
    before = live.events(chat=chat.id)
    ended = before[-1]

    [line] = live.run("audit", "log", "-c", chat.id, "--kind", "TurnEnded", "--since", "1h").stdout.splitlines()
    state = live.run("audit", "state", "--at", f"{chat.id}/4", "-c", chat.id).stdout
    played = live.run("audit", "replay", "-c", chat.id).stdout

    assert ended["localTime"].endswith("+05:30")
    assert line.startswith(f"{ended['localTime'][:19].replace('T', ' ')}  {ended['id']}")
    assert line.endswith(r"turn 2 succeeded: one ¶ \x1b[2Jtwo")
    assert "UTC+05:30" in state
    assert "Running   turn 2" in state
    assert [row.strip() for row in played.splitlines()[-3:]] == ["│ one", r"│ \x1b[2Jtwo", "now: idle"]
    assert live.events(chat=chat.id) == before
    assert "is not a time" in live.run("audit", "state", "--at", "teatime", code=1).stderr


def test_in_a_terminal_a_replay_waits_for_each_step(live):
    chat = Chat(live)
    chat.reply("echo first")
    chat.reply("echo second")
    with Terminal([CLAWMINI, "audit", "replay", "-c", chat.id], live.root, live.env) as terminal:
        terminal.expect(r"│ echo first\n-- Enter")
        terminal.type_hidden("")
        terminal.expect(r"│ first\n.*now: idle\n-- Enter")
        terminal.type_hidden("q")

        assert terminal.process.wait(30) == 0
        assert "second" not in terminal.text
