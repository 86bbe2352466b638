"""Each real CLI, in the real sandbox and through the real proxy, against a scripted model."""

import re

import pytest

from clawmini.agents.drivers import DRIVERS
from tests.support.mock_model import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.processes import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

KEY = "dummy-key-that-only-the-mock-may-see"
MODELS = {"claude": "claude-sonnet-4-5", "gemini": "gemini-2.5-pro"}


def start(claw, clis, model, name, **settings):
    """A running workspace with the agent `ai`, whose key is among the server's variables."""
    variable = DRIVERS[name].provider("", model.base_url(name), ()).key_variables[0]
    claw.env |= {"PATH": f"{clis}:{claw.env['PATH']}", variable: KEY}
    chosen = {"env": {"MODEL": MODELS.get(name, "org/small"), variable: True}, "fallbacks": [], **settings}
    claw.add_agent("ai", extends=name, baseUrl=model.base_url(name), **chosen)
    claw.up()
    return variable


def events(claw, kind):
    return [entry["event"] for entry in claw.events(kind, "ai")]


@pytest.mark.parametrize("name", DRIVERS)
def test_it_answers_resumes_asks_and_hears_the_outcome_without_ever_having_the_key(stopped, clis, secure_model, name):
    claw, model = stopped, secure_model
    claw.add_policy("greet", "printf", "heard<%s>", "<It is done.>")
    variable = start(claw, clis, model, name)

    assert claw.reply("/init say<<Hello there.>>", "ai") == "Hello there."
    assert "/init say<<" in model.seen[-1].text
    assert model.seen[-1].model == MODELS.get(name, "org/small")

    claw.down()
    claw.up()
    asked = claw.reply("run<<{ env; cat /proc/*/environ; } > seen; clawmini-lite request greet>>", "ai")
    assert "Hello there." in model.seen[-1].text
    claw.approve(re.search(r"Request ID: (\w{6})", asked)[1])
    eventually(lambda: claw.transcript("ai", "agent")[-1]["content"] == "It is done.", 300)

    assert len(events(claw, "SessionLinked")) == 1
    assert "clawmini-lite request greet" in claw.transcript("ai", "tool")[0]["content"]
    assert "Request ID" in claw.events("ToolReturned", "ai")[0]["content"]["output"]
    used = [(event["usage"]["inputTokens"], event["usage"]["outputTokens"]) for event in events(claw, "UsageRecorded")]
    assert used == [(calls * INPUT_TOKENS, calls * OUTPUT_TOKENS) for calls in (1, 2, 1)]
    assert {event["destination"] for event in events(claw, "ConnectionDecided")} == {model.authority}
    assert not any("Skipped" in line["stderr"] for line in claw.transcript("ai", "command"))

    assert {seen.key for seen in model.seen} == {KEY}
    assert f"{variable}=clawmini-placeholder-".encode() in (claw.root / "ai" / "seen").read_bytes()
    assert [path for path in claw.root.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("name", DRIVERS)
def test_a_refused_key_and_a_rate_limit_each_give_the_fix(stopped, clis, model, name):
    # With no MODEL, for the CLIs that have one of their own.
    variable = start(stopped, clis, model, name, **({} if name in ("opencode", "pi") else {"env": {"MODEL": False}}))

    refused, limited = (stopped.send(f"fail<<{status}>>", "ai") for status in (401, 429))

    assert f"clawmini secrets set {variable} --host {model.authority} --agent ai" in refused["error"]
    assert "rate limit" in limited["error"]
    assert (refused["reply"], limited["reply"], limited["messages"]) == ("", "", [])
    ended = [(event["outcome"], event["failure"]) for event in events(stopped, "TurnEnded")]
    assert ended == [("failed", "login"), ("failed", "rate_limit")]
    assert len(model.seen) <= 8
