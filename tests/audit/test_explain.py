import hashlib

import pytest

from clawmini.core import events as e
from clawmini.core.errors import NotFound
from clawmini.core.streams import adapter_stream
from clawmini.service.auditing import erasing
from clawmini.service.auditing.inquiry import moment
from clawmini.service.auditing.inquiry.explain import explain
from clawmini.store import log
from clawmini.store.mover import Mover
from tests.audit.past import USER, quietly
from tests.chats.shared import Chat

DISCORD = adapter_stream("discord")
ON_DISCORD = e.Actor("user", "discord", "42")


def test_a_receipt_tells_an_actions_whole_story(live):
    chat = Chat(live)
    (chat.directory / "note.txt").write_text("the note\n")
    request_id = live.ask("show --file note=note.txt -- {{note}}", chat.id)
    chat.reply(f"/approve {request_id}")
    chat.settle()
    live.add_policy("later", "true")

    receipt = live.json("audit", "explain", request_id.lower())

    request, digest = receipt["request"], hashlib.sha256(b"the note\n").hexdigest()
    assert [message["text"] for message in receipt["turn"]["messages"]] == [chat.said("user")[0]]
    assert receipt["turn"]["started"]["event"]["environment"] == "bubblewrap"
    assert request["definition"]["command"] == "cat"
    assert b"later" not in live._call("GET", f"/api/blobs/{request['rules']}")[1]
    assert [(file["name"], file["digest"]) for file in request["files"]] == [("note", digest)]
    assert request["card"] == chat.said("policy")[0].rpartition("\n")[0]
    assert (request["answer"]["by"], request["answer"]["typed"]["text"]) == (
        {"kind": "user", "door": "cli"},
        f"/approve {request_id}",
    )
    assert (request["status"], request["result"]["text"]) == ("succeeded", "the note")
    assert request["told"]["ended"]["type"] == "TurnEnded"
    printed = live.run("audit", "explain", request["result"]["id"]).stdout
    for part in (f"Request {request_id}: succeeded", digest, "approved by the user, through cli, at", "│ the note"):
        assert part in printed


def test_a_receipt_has_the_card_before_and_after_an_edit_and_none_where_nobody_was_asked(live):
    chat = Chat(live)
    edited = live.ask("greet -- everyone", chat.id)
    live.approve(edited, args=["you"])
    chat.settle()
    chat.reply("clawmini-lite request free")
    unasked = live.events("RequestOpened", chat.id)[-1]["id"]

    first, second = (live.api("GET", f"/api/audit/explain?id={name}")["request"] for name in (edited, unasked))

    assert "echo hello everyone" in first["card"]
    assert "echo hello you" in first["editedCard"]
    assert first["command"] == ["echo", "hello", "you"]
    assert (second["card"], second["answer"]["by"]["door"]) == (None, "rules")


async def test_a_receipt_leads_back_to_the_users_message_through_earlier_requests(past):
    first = await past.begin("the beginning")
    await past.ask(first, "AAAAAA")
    await past.end(first)
    await past.approve("AAAAAA")
    second = await past.run("AAAAAA")
    await past.emit(e.TurnStarted(second, "worker", "main", "bubblewrap"))
    await past.ask(second, "BBBBBB")

    receipt = await explain(past.runtime, "BBBBBB")

    assert [event["type"] for event in receipt.earlier] == ["MessageReceived", "RequestOpened"]
    assert receipt.earlier[0]["text"] == "the beginning"
    assert [message["text"] for message in receipt.turn.messages] == ["it ran"]
    assert (receipt.request.status, receipt.request.answer, receipt.turn.ended) == ("pending", None, None)


async def sent(past, seq, message, request="", stream="chat:main"):
    position = await past.runtime.history.position_of(stream, seq)
    place = position, f"{stream}/{seq}", 0, "chan"
    ended = e.DeliveryEnded(*place, "delivered", message, last=True, request=request)
    return await past.emit(e.DeliveryStarted(*place), ended, stream=DISCORD)


async def test_deliveries_are_found_though_the_adapter_made_them_much_later(past):
    await past.chatter(150)
    turn = await past.begin(actor=ON_DISCORD)
    await past.emit(e.MessageHeard("chan", "m0", f"chat:main/{turn}"), stream=DISCORD)
    opened = await past.ask(turn, "AAAAAA")
    again = await past.emit(e.NoticeQueued(request="AAAAAA"), stream=DISCORD)
    await past.approve("AAAAAA", ON_DISCORD)
    closing = await past.run("AAAAAA")
    reply = await past.end(turn)
    await past.emit(*(e.PositionReached(position) for position in range(1, 590)), stream=DISCORD)
    await sent(past, opened, "m1", "AAAAAA")
    await sent(past, again, "m2", "AAAAAA", DISCORD.name)
    await past.emit(e.CardUpdated("AAAAAA", closed=True), stream=DISCORD)
    record = await sent(past, closing, "m3")
    await sent(past, reply, "m4")
    await past.emit(*(e.PositionReached(position) for position in range(700, 1000)), stream=DISCORD)

    receipt = await explain(past.runtime, f"adapter:discord/{record}")

    assert receipt.request.answer.by == ON_DISCORD
    assert [(found.what, found.outcome, found.message) for found in receipt.deliveries] == [
        ("message", "heard", "m0"),
        ("card", "delivered", "m1"),
        ("card", "delivered", "m2"),
        ("card", "card_closed", ""),
        ("result", "delivered", "m3"),
        ("reply", "delivered", "m4"),
    ]


async def test_a_receipt_says_what_was_erased(past):
    turn = await past.begin("my password")
    opened = await past.ask(turn, "AAAAAA")
    await past.reject("AAAAAA")
    await past.end(turn)
    await erasing.erase_events(past.runtime, USER, [f"main/{turn}", f"main/{opened}"], quietly)

    receipt = await explain(past.runtime, "AAAAAA")

    assert sorted(receipt.gaps) == [f"event chat:main/{seq}: its content was erased" for seq in (turn, opened)]
    assert (receipt.request.card, receipt.request.answer.verdict) == (None, "rejected")
    assert (await moment.state_at(past.runtime, f"main/{opened}", None)).chats[0].requests[0].args is None
    assert [event["erased"] for event in await past.log(grep="was erased")] == [True, True]


@pytest.mark.parametrize("typed", ["ZZZZZZ", "", "main/0", "main/5", "nowhere/1"])
async def test_an_unknown_id_is_refused(past, typed):
    await past.begin()
    with pytest.raises(NotFound, match=r"There is no .*clawmini audit log"):
        await explain(past.runtime, typed)


async def test_neither_a_receipt_nor_a_state_reads_through_the_history(past, monkeypatch):
    await past.chatter(1000)
    turn = await past.begin()
    opened = await past.ask(turn, "AAAAAA")
    await past.reject("AAAAAA")
    await past.end(turn)
    await sent(past, opened, "m1", "AAAAAA")
    await past.chatter(1000)
    await Mover(past.runtime.journal, quietly).archive(everything=True)
    await past.runtime.views.catch_up()
    await past.runtime.history.lay_waypoints()
    read, open_entry = [], log.open_entry
    monkeypatch.setattr(log, "open_entry", lambda *entry: read.append(1) or open_entry(*entry))

    receipt = await explain(past.runtime, "AAAAAA")
    state = await moment.state_at(past.runtime, f"main/{opened}", None)

    assert (receipt.request.status, len(receipt.deliveries), len(state.chats[0].requests)) == ("rejected", 1, 1)
    assert 0 < len(read) < 2000
