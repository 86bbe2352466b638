"""Budgets, through a real server with two turn workers."""

import json

import pytest

from clawmini.config.source import SettingsSource
from tests.drivers.fake import FakeAgent
from tests.support.processes import eventually
from tests.usage.conftest import until_hour


def using(tokens, cost=None, more=""):
    return f"answer('done', usage={{'input_tokens': {tokens}}}, total_cost_usd={cost}{more})"


def notices(claw, chat):
    return [event["content"]["text"] for event in claw.events("NoticePosted", chat)]


def cards(claw, agent):
    return [entry["event"]["request"] for entry in claw.events("RequestOpened") if entry["event"]["agent"] == agent]


def replies(claw, chat):
    return [line["content"] for line in claw.transcript(chat, "agent")]


def today(claw, agent):
    return claw.api("GET", f"/api/usage?agent={agent}")["budgets"][0]


def test_it_warns_once_holds_messages_and_goes_on_after_an_edited_card(shared, name):
    shared.add_agent(name, budget={"turnsPerDay": 5})

    warned = [bool(shared.send("true", name)["messages"]) for _ in range(5)]
    held = shared.run("messages", "send", "echo first", "-c", name, code=1)
    behind = shared.send("echo second", name)

    assert warned == [False, False, False, True, False]
    (card,) = cards(shared, name)
    assert f"until you approve request {card}" in held.stdout
    assert f"/approve {card}" in held.stderr
    assert behind["status"] == "held"
    assert "Raises to: 10 turns" in shared.request(card)["card"]
    assert f"- {name}: 5 of 5 turns (used up, so messages wait)" in shared.reply("/usage", name)
    for wrong, fix in (("turnsPerDay=5", "more than 5 turns"), ("costPerDay=9", "no costPerDay"), ("9", "Write it")):
        assert fix in shared.api("POST", f"/api/requests/{card}/approve", {"args": [wrong]}, 400)["error"]

    assert shared.approve(card, args=["turnsPerDay=6"])["status"] == "succeeded"

    eventually(lambda: len(cards(shared, name)) == 2)
    assert replies(shared, name)[5:] == ["first"]
    shared.send(f"/approve {cards(shared, name)[1]}", name)
    shared.settle(name)
    assert replies(shared, name)[5:] == ["first", "second"]  # No turn has told the agent of an answer.
    assert sum("At the limit" in notice for notice in notices(shared, name)) == 1
    assert today(shared, name)["limits"] == {"turns": 11, "tokens": None, "cost": None}


def test_chats_and_jobs_share_it_with_one_card_and_a_neighbour_goes_on(shared, name):
    shared.add_agent(name, budget={"turnsPerDay": 2})
    shared.add_agent(f"{name}-free", directory=name)
    chats = [f"{name}-{number}" for number in range(4)]
    for chat in chats:
        shared.write(f".clawmini/chats/{chat}/settings.json", {"defaultAgent": name})
        shared.send("echo ran", chat, wait=False)
    shared.run("jobs", "add", "tick", "--every", "30d", "--message", "echo ran", "-c", name)
    shared.run("jobs", "run", "tick", "-c", name)

    def count(kind):
        return sum(entry["stream"][5:] in (*chats, name) for entry in shared.events(kind))

    eventually(lambda: (count("TurnHeld"), count("TurnEnded")) == (3, 2))
    assert shared.reply("echo free", f"{name}-free") == "free"
    (card,) = cards(shared, name)
    shared.api("POST", f"/api/requests/{card}/reject", {})
    assert "raise `budget`" in shared.send("echo ran", name)["messages"][0]["content"]
    assert (count("TurnStarted"), cards(shared, name)) == (2, [card])

    shared.add_agent(name, budget={"turnsPerDay": 100})

    eventually(lambda: count("TurnEnded") == 6)


def test_failed_attempts_are_charged_and_no_fallback_follows_at_the_limit(shared, name):
    agent = FakeAgent(shared, name, budget={"tokensPerDay": 100}, fallbacks=[{"retries": 5, "delayMs": 0}])

    failed = agent.send(using(60, more=", is_error=True"))

    assert len(agent.calls) == 2
    assert "not tried again, because the agent has used 120 of 100 tokens" in failed["messages"][-1]["content"]
    assert agent.send("/retry")["status"] == "held"
    assert shared.request(*cards(shared, name))["args"] == ["tokensPerDay=220"]


def test_a_subagent_is_charged_and_held_and_its_parent_cannot_withdraw_the_card(shared, name):
    shared.add_agent(name, budget={"turnsPerDay": 1})
    withdraw = "until [ -s card ]; do sleep 0.05; done; clawmini-lite requests cancel $(cat card) 2>&1; true"
    shared.send(f"clawmini-lite subagents spawn 'echo child' --async >/dev/null; {withdraw}", name, wait=False)

    (card,) = eventually(lambda: cards(shared, name))
    shared.write(f"{name}/card", card)

    assert "for the user alone" in eventually(lambda: replies(shared, name))[0]
    assert (shared.request(card)["status"], len(shared.events("TurnStarted", name))) == ("pending", 1)


def test_a_piped_chat_does_not_wait_for_midnight_but_waits_after_an_approval(shared, name):
    shared.add_agent(name, budget={"turnsPerDay": 1})

    held = shared.run("chat", "-c", name, stdin="true\necho la''te\n", code=1)
    (card,) = cards(shared, name)
    approved = shared.run("chat", "-c", name, stdin=f"/approve {card}\n")

    assert f"/approve {card}" in held.stdout
    assert "late" in approved.stdout


def test_a_cost_that_is_not_reported_is_said_once_and_never_counts_as_zero(shared, name):
    agent = FakeAgent(shared, name, budget={"costPerDay": 1})

    assert [agent.reply(using(10)) for _ in range(2)] == ["done"] * 2

    assert ["reported no cost" in notice for notice in notices(shared, name)] == [True]
    assert today(shared, name)["spent"] == {"turns": 2, "tokens": 20, "cost": None}


def test_a_waiting_message_starts_at_the_users_midnight(shared, name):
    agent = FakeAgent(shared, name, budget={"costPerDay": 1})
    agent.reply(using(10, 1.5))
    assert agent.send("answer('tomorrow')")["status"] == "held"
    until_hour(shared, 23.5)
    assert agent.send("answer('too')")["status"] == "held"

    until_hour(shared, 0.5)

    eventually(lambda: replies(shared, name) == ["done", "tomorrow", "too"])
    assert shared.request(*cards(shared, name))["status"] in ("expired", "cancelled")
    assert today(shared, name)["spent"]["turns"] == 2


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"budget": {"turnPerDay": 5}}, "Did you mean 'turnsPerDay'?"),
        ({"budget": {"dollars": 5}}, "costPerDay, tokensPerDay, turnsPerDay"),
        ({"budgte": {"turnsPerDay": 5}}, "Did you mean 'budget'?"),
        ({"costPerDay": 5}, "belongs in an agent's `budget`"),
        ({"budget": {"turnsPerDay": 0}}, "Write 1 or more"),
        ({"budget": {"costPerDay": "$5"}}, "Write a number"),
    ],
)
def test_a_slip_in_a_budget_stops_the_agent_and_names_the_fix(stopped, settings, fix):
    stopped.write(".clawmini/agents/ai/settings.json", json.dumps({"extends": "shell", **settings}))

    assert fix in SettingsSource(stopped.workspace).current().broken["ai"]
