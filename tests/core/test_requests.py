import pytest

from clawmini.core import chats, limits, requests
from clawmini.core import events as e
from clawmini.core.content import Result
from clawmini.core.errors import Conflict, Forbidden, Full, NotFound
from tests.core.story import ACTION, AGENT, WORKER, Given, opened, queued, started

RUNNING = (queued(2), started(2))
APPROVED = (*RUNNING, opened(), e.RequestApproved("R", 4, "ask"))


def told(closing, session="default", callback=None):
    return queued(closing, session, "request", callback=callback)


def test_an_approved_request_is_claimed_once_and_its_agent_is_told():
    chat = Given(*RUNNING)
    assert chat.when(requests.file, opened(), ACTION, actor=AGENT) == [opened()]
    assert chat.when(requests.claim, "R", "w") == []
    assert chat.when(requests.approve, "R") == [e.RequestApproved("R", 4, "ask")]
    assert chat.when(requests.claim, "R", "w") == [e.ActionStarted("R", "w")]
    assert chat.when(requests.claim, "R", "rival") + chat.when(requests.end, "R", "rival", "failed", Result()) == []
    assert chat.when(requests.end, "R", "w", "unknown", Result()) == [e.ActionEnded("R", 4, "ask", "unknown"), told(7)]
    assert chat.when(requests.claim, "R", "w") == []


def test_an_edit_is_what_gets_pinned():
    chat = Given(*RUNNING, opened())
    assert chat.when(requests.approve, "R", ACTION) == [e.RequestEdited("R"), e.RequestApproved("R", 5, "ask")]


@pytest.mark.parametrize(("answer", "args"), [(requests.approve, ()), (requests.reject, ("no",))])
def test_an_answer_must_be_the_users_the_first_and_in_time(answer, args):
    for actor in (AGENT, WORKER):
        with pytest.raises(Forbidden):
            Given(*RUNNING, opened()).when(answer, "R", *args, actor=actor)
    with pytest.raises(NotFound):
        Given().when(answer, "R", *args)
    for first in (APPROVED[-1], e.RequestRejected("R"), e.RequestExpired("R"), e.RequestCancelled("R", "withdrawn")):
        with pytest.raises(Conflict, match="Nothing was changed"):
            Given(*RUNNING, opened(), first).when(answer, "R", *args)
    late = Given(*RUNNING, opened())
    assert (late.when(answer, "R", *args, now=1000), late.answer) == ([e.RequestExpired("R"), told(5)], False)


def test_only_pending_requests_expire():
    chat = Given(*APPROVED, opened("S"))
    assert chat.when(requests.expire_overdue, now=999) == []
    assert chat.when(requests.expire_overdue, now=1000) == [e.RequestExpired("S"), told(7)]


@pytest.mark.parametrize(
    ("options", "turn"),
    [({}, told(6, "newer")), ({"waits": True}, told(6, "s")), ({"has_callback": True}, told(6, "newer", 4))],
)
def test_the_outcome_goes_to_the_waiter_or_else_the_current_session(options, turn):
    chat = Given(*RUNNING, opened(**options), e.SessionStarted("main", "newer"))
    assert chat.when(requests.reject, "R", "no") == [e.RequestRejected("R"), turn]


def test_a_rule_approves_in_its_own_name_and_the_caller_needs_no_turn():
    chat = Given(*RUNNING)
    chat.when(requests.file, opened(rule="autoApprove"), ACTION, actor=AGENT)
    assert (chat.records[1].event, chat.records[1].actor.kind) == (e.RequestApproved("R", 4, "autoApprove"), "system")
    chat.when(requests.claim, "R", "w")
    assert chat.when(requests.end, "R", "w", "failed", Result()) == [e.ActionEnded("R", 4, "autoApprove", "failed")]


def test_an_agent_withdraws_only_its_own_pending_request():
    chat = Given(*APPROVED, opened("S"), opened("T", agent="other"))
    assert chat.when(requests.withdraw, "S", 2) == [e.RequestCancelled("S", "withdrawn")]
    for request, error in (("R", Conflict), ("T", Forbidden)):
        with pytest.raises(error):
            chat.when(requests.withdraw, request, 2)


def test_filing_needs_a_running_turn_and_room():
    with pytest.raises(Forbidden):
        Given(queued(2)).when(requests.file, opened(), ACTION)
    chat = Given(*RUNNING, *(opened(str(number)) for number in range(limits.OPEN_REQUESTS)))
    chat.when(requests.reject, "0", "")  # Its outcome waits in the queue, and still counts.
    with pytest.raises(Full):
        chat.when(requests.file, opened(), ACTION)


def test_after_a_loss_nothing_that_was_approved_before_it_runs():
    chat = Given(*APPROVED, opened("S", rule="autoApprove"), e.ActionStarted("S", "w"), e.LossAccepted(()))
    assert chat.when(chats.recover, 8) == [
        e.RequestCancelled("R", "log_damaged"),
        e.ActionEnded("S", 6, "autoApprove", "unknown"),
        e.TurnEnded(2, "s", "crashed"),
    ]
    put_back = Given(*APPROVED, e.LossAccepted(()))
    assert put_back.when(requests.claim, "R", "w") == [e.RequestCancelled("R", "log_damaged")]
