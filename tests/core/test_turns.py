import pytest

from clawmini.core import chats, limits, turns
from clawmini.core import events as e
from clawmini.core.content import TurnResult
from clawmini.core.errors import Forbidden, Full
from tests.core.story import Given, opened, queued, started

PLACE = ("w", "main", "bubblewrap")


def test_a_session_runs_one_turn_at_a_time_in_order_beside_other_sessions():
    chat = Given(queued(2), queued(3), queued(4, "other"))
    assert chat.when(turns.start, 3, *PLACE) == []
    assert chat.when(turns.start, 2, *PLACE) == [started(2)]
    assert chat.when(turns.start, 2, "rival", "main", "none") == []
    assert [turn.id for turn in turns.startable(chat.state)] == [4]
    assert chat.when(turns.end, 2, "rival", "failed", TurnResult()) == []
    ended = chat.when(turns.end, 2, "w", "succeeded", TurnResult(), 0, "theirs")
    assert ended == [e.SessionLinked("main", "s", "theirs"), e.TurnEnded(2, "s", "succeeded", 0)]
    assert chat.when(turns.start, 3, *PLACE) == [started(3)]
    with pytest.raises(Forbidden):
        turns.speaking(chat.state, 2)


def test_stop_reaches_every_session_once():
    chat = Given(queued(2), started(2), queued(4), queued(5, "other"))
    dropped = [e.TurnDropped(4, "stopped"), e.TurnDropped(5, "stopped")]
    assert chat.when(turns.stop, None) == [e.StopRequested(2, "stopped"), *dropped]
    assert chat.when(turns.stop, None) == []


def test_interrupt_combines_only_the_users_own_words_of_that_session():
    chat = Given(queued(2), started(2), queued(4, source="request"), queued(5), queued(6, "other"))
    assert chat.when(turns.interrupt, 9, "main", "s", has_text=True) == [
        e.StopRequested(2, "interrupted"),
        e.TurnDropped(5, "interrupted"),
        queued(9, prompts=(2, 5, 9)),
    ]
    assert Given().when(turns.interrupt, 2, "main", "s", has_text=False) == []


def test_no_command_overfills_the_queue():
    full = Given(queued(2), started(2), e.TurnEnded(2, "s", "failed"), *map(queued, range(5, 5 + limits.QUEUED_TURNS)))
    for rule, args in ((turns.enqueue, ("main", "s")), (turns.retry, ())):
        with pytest.raises(Full):
            full.when(rule, 999, *args)
    with pytest.raises(Full):
        full.when(turns.interrupt, 999, "main", "fresh", has_text=True)
    full.when(turns.interrupt, 999, "main", "s", has_text=True)
    assert list(full.state.turns) == [999]


@pytest.mark.parametrize("outcome", ["failed", "timed_out", "stopped", "crashed"])
def test_retry_repeats_a_turn_once_and_keeps_its_source(outcome):
    chat = Given(queued(2, source="request", callback=1), started(2), e.TurnEnded(2, "s", outcome))
    assert chat.when(turns.retry, 9) == [queued(9, source="request", prompts=(2,), callback=1)]
    assert chat.when(turns.retry, 10) == []


def test_a_running_turn_takes_over_its_sessions_messages_but_no_callback():
    chat = Given(queued(2), started(2), queued(4), queued(5, "other"), queued(6, source="request", callback=1))
    assert [turn.id for turn in turns.waiting_behind(chat.state, 2)] == [4]
    assert chat.when(turns.deliver, 4, 2) == [e.TurnDropped(4, "delivered")]
    assert chat.when(turns.deliver, 4, 2) == []


def test_deleting_a_chat_closes_its_work_and_a_new_one_starts_clean():
    chat = Given(queued(2), started(2), opened(), e.SessionStarted("main", "s"), e.SessionLinked("main", "s", "x"))
    assert chat.when(chats.create) == []
    closing = [e.StopRequested(2, "stopped"), e.RequestCancelled("R", "chat_deleted")]
    assert chat.when(chats.delete) == [e.ChatDeleted(), *closing]
    assert chat.when(chats.delete) == []
    assert chat.when(chats.create) == [e.ChatCreated()]
    chat.when(turns.end, 2, "w", "stopped", TurnResult(), None, "late")
    assert (chat.state.session_of("main"), chat.state.external_id("main", "s")) == ("default", None)
    assert chat.when(turns.retry, 99) == []


def test_a_chat_is_warned_once_of_each_set_of_problems():
    chat = Given()
    assert [len(chat.when(chats.warn, digest, "text")) for digest in ("", "a", "a", "", "a")] == [0, 1, 0, 1, 1]


def test_the_session_in_use_is_the_last_to_be_forgotten():
    links = [e.SessionLinked("main", str(number), "x") for number in range(limits.REMEMBERED_SESSIONS)]
    state = Given(*links, queued(2, "0"), started(2), e.SessionLinked("main", "new", "x")).state
    assert [state.external_id("main", session) for session in ("0", "1", "new")] == ["x", None, "x"]
