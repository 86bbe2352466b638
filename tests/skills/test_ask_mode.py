"""/ask and /implement, with a shell for an agent, in the real sandbox."""

import pytest

from clawmini.core import ask_mode, turns
from clawmini.core import events as e
from clawmini.core.errors import Forbidden
from clawmini.core.restrictions import ASK
from tests.chats.shared import Chat
from tests.core.story import AGENT, Given, queued, started
from tests.subagents.shared import Family

READ_ONLY = "Read-only file system"


def test_the_agent_and_its_subagent_read_and_can_change_nothing_until_implement(shared):
    shared.add_policy("unasked", "true", autoApprove=True)
    chat = Family(shared)
    (chat.directory / "notes").write_text("the answer\n")
    tries = "cat notes; touch new; clawmini-lite request unasked; clawmini-lite jobs add later --every 1h -m date; true"

    assert "Ask mode is on" in chat.reply("/ask On")
    assert chat.state()["askMode"]
    said = chat.reply(f"({tries}) 2>&1") + chat.result(f"({tries}) 2>&1")

    assert (said.count("the answer"), said.count(READ_ONLY), said.count("no right to requests or jobs")) == (2, 2, 4)
    assert "Ask mode is on" in chat.reply("/new /ask status")
    assert not (chat.directory / "new").exists()
    chat.send("/implement touch new")
    assert (chat.directory / "new").exists()
    assert not chat.state()["askMode"]


def test_the_conversation_goes_on_across_the_switch_and_the_agent_is_told(shared):
    remember = 'cat >> ~/$SESSION_ID; echo >> ~/$SESSION_ID; cat ~/$SESSION_ID; echo "[$CLAW_READ_ONLY]"'
    chat = Chat(shared, commands={"new": "cat > ~/talk", "append": remember, "getSessionId": "echo talk"})

    chat.send("/ask first")
    chat.send("/ask second")
    chat.send("/ask third")
    asked = chat.said()[-1]
    chat.send("/implement")

    assert asked == f"{ask_mode.REMINDER}\n\nfirstsecond\n{ask_mode.REMINDER}\n\nthird\n[1]"
    assert chat.said()[-1].endswith("Carry out what we discussed, and say what you did.\n[]")


def test_it_holds_for_waiting_messages_and_jobs_and_beats_a_lifted_sandbox(shared):
    chat = Chat(shared, "sh 2>&1; true")
    chat.send("/sandbox off")
    chat.hold()
    chat.queue("touch waited")

    assert "can still change things" in chat.reply("/ask toggle")
    chat.release()
    shared.run("jobs", "add", "tidy", "--every", "1h", "--message", "touch job", "--chat", chat.id)
    shared.api("POST", f"/api/chats/{chat.id}/cron/tidy/run", {"wait": True})
    chat.settle()

    assert [READ_ONLY in said for said in chat.said()[-2:]] == [True, True]
    assert not {"waited", "job"} & {path.name for path in chat.directory.iterdir()}
    starts = [record["event"] for record in shared.events("TurnStarted", chat.id)]
    assert [(start["environment"], "restrictions" in start) for start in starts] == [
        ("none", False),
        ("bubblewrap", True),
        ("bubblewrap", True),
    ]
    assert "The sandbox is OFF again" in chat.reply("/ask off")


def test_it_is_refused_where_nothing_can_be_read_only_and_the_prompt_is_not_sent(shared):
    chat = Chat(shared, confined=False)

    for message in ("/ask on", "/ask touch new"):
        assert "clawmini environments enable bubblewrap" in chat.reply(message)

    assert not chat.state()["askMode"]
    assert not shared.events("TurnQueued", chat.id)


def test_a_slip_of_the_finger_does_not_end_it(shared):
    chat = Chat(shared)
    chat.send("/ask on")

    assert "Did you mean /ask status?" in chat.reply("/ask stauts")
    assert "/implement [TEXT]" in chat.reply("/ask help")
    assert "Ask mode is on" in chat.reply("/ask")


def test_a_message_keeps_the_mode_that_it_was_sent_in_and_no_turn_with_other_rights_takes_it():
    story = Given(queued(2), started(2), queued(4), e.AskModeSwitched(on=True))
    story.when(turns.enqueue, 6, "main", "s")

    assert turns.waiting_behind(story.state, 2) == []
    story.when(ask_mode.switch, on=False, cause=6)
    assert [turn.id for turn in turns.waiting_behind(story.state, 2)] == [4]
    assert story.state.turns[6].restrictions == ASK
    with pytest.raises(Forbidden):
        story.when(ask_mode.switch, on=True, cause=6, actor=AGENT)


def test_a_job_that_failed_in_ask_mode_has_its_rights_again_on_a_later_retry():
    story = Given(e.AskModeSwitched(on=True), queued(3, source="job"))
    story.when(turns.start, 3, "w", "main", "bubblewrap")
    assert story.state.turns[3].restrictions == ASK
    story.when(lambda chat: (chat.emit(e.TurnEnded(3, "s", "failed")), chat.emit(e.AskModeSwitched(on=False))))

    assert story.when(turns.retry, 7)[-1].restrictions is None
