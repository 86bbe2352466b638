"""Each rule of the checker passes a sound record, and objects to one with a single flaw."""

from types import SimpleNamespace

import pytest

from tests.chaos import checker
from tests.chaos.ledger import Ledger
from tests.chaos.stored import Event, Stored

RULES = (*checker.ALWAYS, *checker.AT_REST)
EVENTS = {
    "message": ("MessageReceived", {}, {"text": "discord-1 ask 0"}),
    "queued": ("TurnQueued", {"turn": 1, "source": "user"}, {}),
    "started": ("TurnStarted", {"turn": 1, "worker": "w"}, {}),
    "opened": ("RequestOpened", {"request": "AAAAAA", "rule": "ask"}, {"args": ["discord-1"]}),
    "ended": ("TurnEnded", {"turn": 1, "outcome": "succeeded"}, {"reply": "reply to discord-1."}),
    "approved": ("RequestApproved", {"request": "AAAAAA"}, {}),
    "claimed": ("ActionStarted", {"request": "AAAAAA", "worker": "w"}, {}),
    "done": ("ActionEnded", {"request": "AAAAAA", "outcome": "succeeded"}, {}),
    "outcome": ("TurnQueued", {"turn": 8, "source": "request"}, {}),
    "taken": ("TurnDropped", {"turn": 8}, {}),
}
NOTES = (
    "sending discord-1 ask",
    "acknowledged discord-1 1",
    "turn-began discord-1 w",
    "turn-ended discord-1 w",
    "answering discord-1 approve",
    "answered discord-1 approve",
    "action-began discord-1 w",
    "action-ended discord-1",
)
POSTS = ("reply to discord-1.", "Request AAAAAA")
SECOND = ("sending discord-2 say", "turn-began discord-2 w")
FLAWS = {
    checker.no_acknowledged_message_is_lost: {"notes": (*NOTES, "acknowledged discord-2 11")},
    checker.no_message_is_stored_twice: {"events": {"again": EVENTS["message"]}},
    checker.order_is_kept: {"notes": (*SECOND, *NOTES)},
    checker.no_turn_goes_on_beside_the_next: {"notes": (*NOTES[:3], *SECOND, *NOTES[3:])},
    checker.nothing_runs_twice: {"notes": (*NOTES, "action-began discord-1 w")},
    checker.no_action_runs_without_approval: {"notes": (*NOTES[:4], *NOTES[5:])},
    checker.each_run_has_one_claim: {"events": {"again": EVENTS["claimed"]}},
    checker.platforms_get_each_reply_once: {"posts": (*POSTS, POSTS[0])},
    checker.no_role_breaks: {"exits": ["turns-1 exited with 1"]},
    checker.every_message_has_its_turn: {"notes": (*NOTES, SECOND[0])},
    checker.every_turn_and_request_is_closed: {"events": {"taken": ("NoticePosted", {}, {})}},
    checker.outcomes_are_true: {"notes": NOTES[:-1]},
    checker.only_harmed_work_crashes: {
        "events": {"done": ("ActionEnded", {"request": "AAAAAA", "outcome": "unknown"}, {})}
    },
    checker.platforms_show_everything: {"posts": POSTS[:1]},
}


@pytest.fixture
def evidence(tmp_path, monkeypatch):
    def of(events=(), notes=NOTES, posts=POSTS, exits=()):
        story = enumerate({**EVENTS, **dict(events)}.values(), 1)
        log = Stored([Event("chat:discord", seq, kind, fields, {}, content) for seq, (kind, fields, content) in story])
        monkeypatch.setattr(Stored, "read", lambda _: log)
        ledger = Ledger(tmp_path)
        ledger.path.write_text("".join(f"{note}\n" for note in notes))
        fake = SimpleNamespace(posted=[SimpleNamespace(text=text) for text in posts], violations=[])
        crew = SimpleNamespace(exits=exits, members=[], harmed=set())
        return checker.Evidence(SimpleNamespace(ledger=ledger, fakes={"discord": fake}, crew=crew))

    return of


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_objects_to_its_flaw_and_not_without_it(rule, evidence):
    assert list(rule(evidence())) == []
    assert list(rule(evidence(**FLAWS[rule])))
