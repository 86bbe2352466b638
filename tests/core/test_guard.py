"""The guard's decision, and the grants and kinds of request around it."""

import itertools

import pytest

from clawmini.core import allowed_tools, grants, guard, limits, requests, turns
from clawmini.core import events as e
from clawmini.core.content import TurnResult
from clawmini.core.errors import Refused
from clawmini.core.guard import Call, Finding, Verdict
from tests.core.story import Given, queued, started

ORDER = ("allow", "ask", "stage", "deny")
TOOL = Call("tool", ("mail__search",))
ASK_MODE = e.Restrictions(read_only=True, no_filing=True)


def test_the_strictest_finding_decides_in_any_order():
    assert guard.decide(TOOL, []) == Verdict("allow", guard.NO_RULE)
    for actions in itertools.product(ORDER, repeat=3):
        strictest = max(actions, key=ORDER.index)
        verdict = guard.decide(TOOL, [Finding(action, f"rule {at}") for at, action in enumerate(actions)])
        assert verdict[:2] == (strictest, f"rule {actions.index(strictest)}")


def test_a_deny_beats_every_grant_skill_and_mode():
    modes = (None, ASK_MODE, e.Restrictions(tools=("mail__*",)), e.Restrictions(tools=()))
    for restrictions, changes, reads in itertools.product(modes, (False, True), ("", "mail")):
        findings = [Finding("ask", "asks", "key"), Finding("deny", "denies", "key")]
        verdict = guard.decide(
            TOOL._replace(changes=changes, reads=reads), findings, restrictions, {"key", "read:mail"}
        )
        assert verdict[:2] == ("deny", "denies")


def test_a_grant_lifts_only_the_ask_that_names_it():
    findings = [Finding("ask", "one", "a"), Finding("ask", "two", "b")]

    assert guard.decide(TOOL, findings, grants={"a"}) == Verdict("ask", "two", ("b",), ("a",))
    assert guard.decide(TOOL, findings, grants={"a", "b"}) == Verdict("allow", "one", (), ("a", "b"))
    assert guard.decide(TOOL, [Finding("stage", "one", "a")], grants={"a"}).action == "stage"
    assert guard.decide(TOOL._replace(reads="mail"), []) == Verdict("ask", guard.SENSITIVE, ("read:mail",))
    assert guard.decide(TOOL._replace(reads="mail"), [], grants={"read:mail"}).action == "allow"


def test_ask_mode_changes_nothing_and_asks_nobody():
    assert guard.decide(TOOL, [], ASK_MODE).action == "allow"
    assert guard.decide(TOOL._replace(changes=True), [], ASK_MODE) == Verdict("deny", guard.ASK_MODE)
    assert {guard.decide(TOOL, [Finding(action, "r")], ASK_MODE).action for action in ("ask", "stage")} == {"deny"}


@pytest.mark.parametrize(
    ("call", "tools", "action"),
    [
        (TOOL, ("mcp__clawmini__mail__search",), "allow"),
        (TOOL, ("mail__send", "Bash"), "deny"),
        (Call("command", ("git log", "git log -3")), ("Bash(git log *)",), "allow"),
        (Call("command", ("git log", "rm x")), ("Bash(git log *)",), "deny"),
        (Call("command", ("git logout",)), ("Bash(git log *)",), "deny"),
        (Call("command", ()), ("Bash(git log *)",), "deny"),
        (Call("command", ("rm x",)), ("Bash",), "allow"),
    ],
)
def test_allowed_tools_must_cover_all_of_a_call(call, tools, action):
    assert guard.decide(call, [], e.Restrictions(tools=tuple(map(allowed_tools.entry, tools)))).action == action


def asking(kind):
    return Given(
        queued(2), started(2), e.RequestOpened("R", kind, "n", "main", "s", 2, 1000, "ask", "d", grants=("k",))
    )


def holds(chat, session="s", now=0, agent="main"):
    return "k" in grants.held(chat.state, agent, session, now)


def test_a_grant_holds_for_its_session_or_its_time_and_for_one_agent():
    session, timed = asking("read"), asking("read")
    session.when(requests.approve, "R")
    timed.when(requests.approve, "R", scope="timed", seconds=60)

    assert [holds(session), holds(session, "later"), holds(session, agent="other")] == [True, False, False]
    assert [holds(timed, "later", 59_999), holds(timed, now=60_000), holds(timed, agent="other")] == [
        True,
        False,
        False,
    ]
    for ending in (e.GrantsRevoked("main", "", grants=("k",)), e.ChatDeleted(), e.LossAccepted(((1, 1),))):
        chat = asking("read")
        chat.when(requests.approve, "R", scope="timed")
        chat.when(lambda decision, event: decision.emit(event), ending)
        assert not holds(chat)


@pytest.mark.parametrize(
    ("kind", "scope", "seconds"),
    [
        ("command", "always", 1),
        ("tool", "session", 1),
        ("settings", "timed", 1),
        ("read", "timed", 0),
        ("read", "timed", limits.LONGEST_GRANT_SECONDS + 1),
    ],
)
def test_a_kind_takes_only_its_own_scopes(kind, scope, seconds):
    with pytest.raises(Refused):
        asking(kind).when(requests.approve, "R", scope=scope, seconds=seconds)


def test_a_command_grants_nothing_by_default_and_ends_with_its_turn():
    once, unanswered = asking("command"), asking("command")

    assert once.when(requests.approve, "R") == [e.RequestApproved("R", 4, "ask", "once", grants=("k",))]
    assert (holds(once), once.state.requests) == (False, {})
    assert unanswered.when(turns.end, 2, "w", "crashed", TurnResult())[0] == e.RequestCancelled("R", "turn_ended")
    assert unanswered.state.queued == []
