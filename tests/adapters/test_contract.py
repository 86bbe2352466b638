"""What holds on every platform: the real adapters, against fakes that enforce the platforms' limits."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.adapters.rig import SILENT
from tests.support.processes import eventually, is_alive, kill


def paragraphs(fake, count):
    """Each fills most of a message."""
    return [f"Part {number}: " + "x" * (fake.characters * 2 // 3) for number in range(count)]


def turns(rig, chat):
    rig.claw.settle(chat)
    return len(rig.claw.events("TurnStarted", chat))


def reconfigure(rig, fake, **visibility):
    before = rig.health(fake)["startedAt"]
    rig.configure(fake, maxAttachmentSizeMB=0.01, visibility={"threadLog": {"editDebounceMs": 0}, **visibility})
    eventually(lambda: (now := rig.health(fake))["startedAt"] != before and now["state"] == "connected")


# Inbound


def test_a_message_gets_its_reply_and_is_known_by_its_door(rig, fake):
    room = rig.room(fake)
    room.say("echo hello there")
    assert room.shows("hello").text == "hello there"
    assert [message.text for message in room.posted] == ["hello there"]
    actor = rig.claw.events("MessageReceived", room.chat)[0]["actor"]
    assert (actor["kind"], actor["door"], actor["id"]) == ("user", fake.name, fake.user)


def test_messages_sent_while_the_adapter_is_down_arrive_in_order_despite_a_kill_before_they_are_stored(rig, fake):
    room = rig.room(fake, SILENT)
    rig.kill(fake.name)
    room.say("one", file=("note.txt", b"text"))
    room.say("two")
    room.say("three")
    fake.inject("download", "silence")
    rig.start(fake.name)
    eventually(lambda: any(call[::3] == ("download", "silence") for call in fake.calls))
    rig.kill(fake.name)
    assert not rig.claw.transcript(room.chat, "user")
    rig.start(fake.name)
    assert [line.split()[0] for line in room.heard("three")] == ["one", "two", "three"]
    assert turns(rig, room.chat) == 3


def test_a_message_that_comes_again_is_one_turn_even_without_a_reply(rig, fake):
    room = rig.room(fake, SILENT)
    message = room.say("once")
    room.heard("once")
    fake.repeat(message, room.channel)
    fake.disconnect()
    rig.kill(fake.name)
    rig.start(fake.name)
    eventually(lambda: fake.is_heard)
    fake.repeat(message, room.channel)
    room.say("next")
    assert room.heard("next") == ["once", "next"]
    assert turns(rig, room.chat) == 2


def test_a_message_that_comes_while_redis_is_dead_is_stored_once_it_is_back(rig):
    rooms = [rig.room(fake) for fake in rig.fakes.values()]
    kill(rig.claw.redis_pid())
    for room in rooms:
        room.say("echo survived")
    for room in rooms:
        room.shows("survived")
        assert turns(rig, room.chat) == 1


def test_a_stranger_changes_nothing_and_fills_no_log(rig, fake):
    room = rig.room(fake)
    request = room.ask("nothing")
    card = room.card()
    rig.claw.settle(room.chat)
    eventually(lambda: len(room.outcomes()) == 2)  # A card shows before its delivery is recorded.

    def traces():
        """The scheduler and the other adapter write at times of their own, and never hear the stranger."""
        events = [one for one in rig.claw.events() if one["id"].startswith(("chat:", f"adapter:{fake.name}/"))]
        return len(events), rig.logs(fake.name), len(fake.posted)

    before, answers = traces(), len(fake.answers)
    assert all(before)
    for text in ["echo intruder", f"/approve {request}", "/chat main"] * 10:
        room.say(text, author=fake.stranger, mention=True)
    fake.say("echo intruder", author=fake.stranger)
    fake.press(card, "approve", author=fake.stranger)
    fake.press(card, "reject", author=fake.stranger)
    assert eventually(lambda: len(fake.answers) == answers + 2)
    assert traces() == before
    room.say("true mine")
    assert not any("intruder" in line for line in room.heard("mine"))
    assert rig.claw.request(request)["status"] == "pending"


def test_files_and_voice_notes_come_along_and_a_path_in_a_name_is_harmless(rig, fake):
    room = rig.room(fake, SILENT)
    room.say("look", file=(f"../../../escaped-{fake.name}", b"content"))
    room.say("", voice=b"OggS sound")
    room.say("done")
    heard = room.heard("done")
    rig.claw.settle(room.chat)
    (file,) = rig.claw.root.parent.rglob(f"*escaped-{fake.name}")
    assert file.is_relative_to(room.directory)
    assert file.read_bytes() == b"content"
    assert heard[0].startswith("look")
    assert file.name in heard[0]
    assert b"OggS sound" in [path.read_bytes() for path in room.directory.rglob("*.og?")]


def test_an_oversized_file_is_named_and_its_text_still_arrives(rig, fake):
    room = rig.room(fake, SILENT)
    room.say("the text", file=("huge.bin", bytes(20_000)))
    assert room.heard("the text") == ["the text"]
    assert "limit" in room.shows("huge.bin").text


def test_quoted_and_forwarded_text_comes_along_and_is_never_a_command(rig, fake):
    room = rig.room(fake, SILENT)
    request = rig.claw.ask("nothing", rig.new_chat())
    rig.claw.write(".clawmini/commands/expands.md", "EXPANDED")
    room.say("what is this?", reply_to=room.say(f"/approve {request} /expands", author=fake.stranger))
    room.say("", forwarded=f"/approve {request}\nforwarded /expands")
    replied, forwarded = room.heard("forwarded")
    assert f"> /approve {request} /expands" in replied
    assert replied.endswith("what is this?")
    assert f"> /approve {request}\n> forwarded /expands" in forwarded
    assert rig.claw.request(request)["status"] == "pending"
    assert turns(rig, room.chat) == 2


def test_chat_and_agent_bind_channels_and_list_the_choices(rig, fake):
    agent, channel = rig.room(fake).chat, fake.new_channel()
    for said, answer in [
        ("echo lost", "/chat"),
        ("/chat nowhere", f"- {agent}"),
        (f"/agent {agent}", f"{agent}-{fake.name},"),
        (f"/agent {agent}", f"{agent}-{fake.name}-1,"),
        ("echo found", "found"),
    ]:
        before = len(fake.messages(channel))
        fake.say(said, channel, mention=said == "echo lost")
        assert answer in eventually(lambda before=before: fake.messages(channel)[before:])[0].text
    assert rig.health(fake)["channels"][channel] == f"{agent}-{fake.name}-1"


def test_show_hide_and_debug(rig, fake):
    room = rig.room(fake, "cat >&2")
    room.say("/show command")
    room.shows("showing")
    room.say("first")
    room.shows("$ cat")
    room.say("/hide all")
    room.shows("default")
    rig.claw.send("second", room.chat)
    room.say("/debug 1")
    assert room.shows("second").text.startswith("[command]")


# Outbound


def test_replies_made_while_the_adapter_is_down_come_once_in_order_and_with_no_typing(rig, fake):
    room = rig.room(fake)
    rig.kill(fake.name)
    for word in ("one", "two", "three"):
        room.answer(word)
    rig.start(fake.name)
    room.shows("three")
    assert [message.text for message in room.posted] == ["one", "two", "three"]
    assert not fake.times("typing", room.channel)


def test_a_rate_limit_in_the_middle_of_a_reply_is_waited_out(rig, fake):
    room, parts = rig.room(fake), paragraphs(fake, 4)
    fake.inject("send", "limit", room.channel, after=1, seconds=2)
    room.answer("\n\n".join(parts))
    room.shows("Part 3")
    assert [message.text for message in room.posted] == parts
    _, _, refused, again, *_ = fake.times("send", room.channel)
    assert again - refused >= 2


def test_a_passing_failure_is_tried_again_after_growing_waits(rig):
    chat = rig.new_chat()
    rooms = [rig.room(fake, chat=chat) for fake in rig.fakes.values()]
    for room in rooms * 2:
        room.fake.inject("send", "error", room.channel)
    rooms[0].answer("at last")
    for room in rooms:
        assert room.shows("at last").text.endswith("at last")
        _, first, second, third = room.fake.times("send", room.channel)
        assert (second - first >= 1, third - second >= 2, len(room.posted)) == (True, True, 1)


def test_a_kill_in_the_middle_of_a_reply_repeats_no_earlier_piece(rig, fake):
    room, parts = rig.room(fake), paragraphs(fake, 3)
    fake.inject("send", "limit", room.channel, after=1, seconds=600)
    room.answer("\n\n".join(parts))
    eventually(lambda: len(fake.times("send", room.channel)) >= 3)
    rig.kill(fake.name)
    fake.end_waits()
    rig.start(fake.name)
    room.shows("Part 2")
    assert [sum(part in message.text for message in room.posted) for part in parts] == [1, 1, 1]


def test_a_send_with_no_answer_is_recorded_as_unknown_and_a_repeat_says_so(rig, fake):
    room = rig.room(fake)
    fake.inject("send", "drop", room.channel)
    room.answer("important")
    eventually(lambda: room.outcomes() == ["delivered", "unknown", "delivered"])
    first, *repeats = room.posted
    assert first.text == "important"
    assert all("may be a repeat" in message.text for message in repeats)
    assert len(repeats) == (0 if fake.name == "discord" else 1)  # Discord knows it again by its nonce.


def test_a_refused_connection_is_simply_retried_and_delays_no_other_adapter(rig, fake):
    room = rig.room(fake)
    (other,) = [rig.room(one, chat=room.chat) for one in rig.fakes.values() if one is not fake]
    fake.go_down()
    room.answer("patient")
    other.shows("patient")
    assert not room.posted
    fake.come_back()
    assert room.shows("patient").text == "patient"
    eventually(lambda: room.outcomes() == ["delivered"] * 2)


def test_a_channel_that_declines_shows_in_status_and_the_reply_is_not_lost(rig, fake):
    room = rig.room(fake)
    fake.inject("send", "decline", room.channel)
    room.answer("rerouted")
    assert room.chat in eventually(lambda: fake.messages(holding="rerouted"))[0].text
    assert room.channel in rig.health(fake)["refusal"]
    room.answer("back")
    room.shows("back")
    eventually(lambda: not rig.health(fake)["refusal"])


def test_two_copies_post_once_and_the_second_takes_over(rig, fake):
    room = rig.room(fake)
    second = rig.claw.serve(fake.name)
    room.say("echo one")
    room.shows("one")
    eventually(lambda: room.outcomes() == ["delivered"] * 2)
    rig.kill(fake.name)
    rig.pids[fake.name] = second
    room.say("echo two")
    room.shows("two")
    assert [message.text for message in room.posted] == ["one", "two"]


def test_a_long_code_block_loses_nothing_even_under_a_very_long_tag(rig, fake):
    lines = [f"line_{number:04} = '<b> & *x*'" for number in range(290)]
    for tag in ("python", "t" * 300):
        room = rig.room(fake)
        room.answer("\n".join([f"```{tag}", *lines, "```"]))
        room.shows(lines[-1])
        assert [line for one in room.posted for line in one.text.splitlines() if line != tag and line] == lines
        assert all(one.raw.count("```") == 2 or one.raw.count("</pre>") == 1 for one in room.posted)


def test_a_very_long_reply_and_the_agents_files_arrive_as_files(rig, fake):
    room, whole = rig.room(fake), "\n\n".join(paragraphs(fake, 20))
    room.answer(whole)
    assert eventually(lambda: [one.files for one in room.posted if one.files]) == [{"reply.md": whole.encode()}]
    (room.directory / "résumé 1.bin").write_bytes(b"\0\xff")
    rig.claw.reply("clawmini-lite reply here -f résumé*", room.chat)
    assert eventually(lambda: [one.files for one in room.posted if one.files][1:]) == [{"résumé_1.bin": b"\0\xff"}]


def test_a_job_has_a_header_only_where_that_is_asked_for(rig):
    chat = rig.new_chat("cat")
    plain, headed = (rig.room(fake, chat=chat) for fake in rig.fakes.values())
    reconfigure(rig, headed.fake, jobs="header")
    job = {"id": "tea", "message": "steeped", "schedule": {"every": "1h"}}
    rig.claw.api("POST", f"/api/chats/{chat}/cron", job, 201)
    rig.claw.api("POST", f"/api/chats/{chat}/cron/tea/run", status=None)
    for room, expected in [(plain, ["steeped"]), (headed, ["Job tea", "steeped"])]:
        room.shows("steeped")
        assert [message.text for message in room.posted] == expected
    reconfigure(rig, headed.fake)


def test_typing_stops_however_the_turn_ends(rig):
    """All at once, since it takes a whole period to see that no more comes."""
    fakes, ends = list(rig.fakes.values()), {}
    for ending in ("empty", "error", "stop", "stalled", "killed"):
        chat = rig.new_chat()
        rooms = [rig.room(fake, chat=chat) for fake in fakes]
        for room in rooms if ending == "stalled" else ():
            room.fake.inject("typing", "silence", room.channel)
        rig.claw.send(f"until [ -e go ]; do sleep 0.1; done; exit {int(ending == 'error')}", chat, wait=False)
        ends[ending] = rooms
    for ending, rooms in list(ends.items()):
        eventually(lambda rooms=rooms: all(room.fake.times("typing", room.channel) for room in rooms))
        if ending == "killed":
            rig.kill("turns")
        elif ending == "stop":
            rooms[0].say("/stop")
        else:
            (rooms[0].directory / "go").touch()
        rig.claw.settle(rooms[0].chat)
        for room in rooms:
            room.catch_up()
        ends[ending] = rooms, time.monotonic()
    time.sleep(6.5)  # Longer than either adapter's period.
    for ending, (rooms, end) in ends.items():
        assert all(max(room.fake.times("typing", room.channel)) < end + 1 for room in rooms), ending


# Cards


def test_a_card_shows_all_the_arguments_before_buttons_that_work_after_a_restart(rig, fake):
    room = rig.room(fake)
    words = [f"word{number:04}" for number in range(700)]
    request = room.ask(f"nothing -- '@everyone <@&5> ```*<b>' {' '.join(words)}")
    card = room.card()
    shown = "\n".join(message.text for message in room.posted)
    assert all(word in shown for word in [*words, "@everyone <@&5> ```*<b>"])
    assert [message for message in room.posted if message.buttons] == [card] == room.posted[-1:]
    assert len(room.posted) > 1
    assert set(card.buttons) - {"reason"} == {"approve", "reject"}
    eventually(lambda: len(room.outcomes()) > len(room.posted))
    rig.kill(fake.name)
    rig.start(fake.name)
    rig.until(fake, "connected")
    fake.press(card, "approve")
    eventually(lambda: "succeeded" in card.text)
    assert not card.buttons
    assert fake.name.title() in card.text
    assert rig.claw.request(request)["status"] == "succeeded"


def test_an_outcome_is_shown_without_the_tags_that_an_agent_gets(rig, fake):
    room = rig.room(fake)
    request = room.ask(f"count -- '{room.directory}/counter'")
    room.card()
    rig.claw.approve(request)
    outcome = f"Request {request} approved. counted"
    activity = eventually(lambda: [message.text for message in list(fake.posted) if outcome in message.text])
    assert "stdout" not in "".join(activity)


def test_arguments_too_long_for_messages_come_as_a_file_before_the_buttons(rig, fake):
    room = rig.room(fake)
    room.ask("nothing -- $(seq -s, 10000 19999)")
    card = room.card()
    (content,) = room.posted[0].files.values()
    assert ",".join(map(str, range(10000, 20000))) in content.decode()
    assert room.posted[-1] is card


def test_a_rejection_carries_its_reason_to_the_agent_and_the_card(rig, fake):
    room = rig.room(fake)
    request = room.ask("nothing")
    card = room.card()
    fake.press(card, "reject", reason="not *today*")
    eventually(lambda: "not *today*" in card.text)
    assert not card.buttons
    assert rig.claw.request(request)["status"] == "rejected"
    assert any("not *today*" in line["content"] for line in rig.claw.transcript(room.chat) if "requestId" in line)


def test_a_card_of_an_unmapped_chat_goes_to_the_direct_messages_and_follows_an_answer_elsewhere(rig, fake):
    chat = rig.new_chat()
    request = rig.claw.ask("nothing", chat)
    (card,) = eventually(lambda: fake.messages(holding=request))
    assert f"chat {chat}" in card.text
    assert card.buttons
    rig.claw.api("POST", f"/api/requests/{request}/reject", {})
    eventually(lambda: "Rejected" in card.text)
    assert not card.buttons


def test_a_request_approved_on_two_doors_at_once_runs_once_and_all_three_show_it(rig):
    chat, counter = rig.new_chat(), rig.claw.root / "counter"
    rooms = [rig.room(fake, chat=chat) for fake in rig.fakes.values()]
    request = rooms[0].ask(f"count -- '{counter}'")
    cards = [room.card() for room in rooms]
    answers, pressed = [len(room.fake.answers) for room in rooms], sum(room.fake.presses for room in rooms)
    for room in rooms:  # Both presses are out before either adapter can act on its own.
        os.kill(rig.pids[room.fake.name], signal.SIGSTOP)
    with ThreadPoolExecutor() as hands:
        presses = [hands.submit(room.fake.press, card, "approve") for room, card in zip(rooms, cards, strict=True)]
        eventually(lambda: sum(room.fake.presses for room in rooms) == pressed + 2)
        for room in rooms:
            os.kill(rig.pids[room.fake.name], signal.SIGCONT)
        [press.result() for press in presses]
    eventually(lambda: all("succeeded" in card.text and "counted" in card.text for card in cards))
    assert counter.read_text() == "ran\n"
    assert not any(card.buttons for card in cards)
    door = rig.claw.events("RequestApproved", chat)[0]["actor"]["door"]
    assert all(f"in {door.title()}" in card.text for card in cards)
    told = [eventually(lambda r=room, at=at: r.fake.answers[at:])[0] for room, at in zip(rooms, answers, strict=True)]
    assert told.count(f"Request {request} approved.") == 1
    assert "counted" in rig.claw.run("messages", "tail", "--chat", chat).stdout


# Starting


def test_a_wrong_token_is_one_error_with_the_fix_and_the_right_one_starts_afresh(new_rig):
    rig, wrong = new_rig, "123:wrong-token-0123456789"
    rig.claw.reply("echo from before")
    rig.fakes["discord"].say("echo old history")
    for fake in rig.fakes.values():
        rig.configure(fake, botToken=wrong)
    server = rig.claw.serve("discord,telegram")
    for fake in rig.fakes.values():
        assert f"adapters add {fake.name}" in rig.until(fake, "failed")["problem"]
    doctor = rig.claw.run("doctor", code=None).stdout
    assert all(f"adapters add {name}" in doctor for name in rig.fakes)
    assert is_alive(server)
    assert [fake.logins for fake in rig.fakes.values()] == [1, 1]
    assert len(rig.claw.events("AdapterFailed")) == 2

    for fake in rig.fakes.values():
        rig.configure(fake, authorizedUserId=int(fake.user))
    for fake in rig.fakes.values():
        rig.until(fake, "connected")
        fake.say(f"echo hello {fake.name}")
        eventually(lambda fake=fake: fake.messages(holding=f"hello {fake.name}"))
        assert rig.health(fake)["channels"] == {fake.direct: "main"}
        assert not fake.messages(holding="from before")
    assert not any("old history" in line["content"] for line in rig.claw.transcript())

    written = rig.logs() + doctor + str(rig.claw.events()) + str(rig.claw.api("GET", "/api/status"))
    assert not any(token in written for token in [wrong, *(fake.token for fake in rig.fakes.values())])
