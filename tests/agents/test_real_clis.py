"""Each real CLI, in the real sandbox and through the real proxy, against a scripted model. See test_guard.py too."""

import pytest

from clawmini.agents.drivers import DRIVERS
from tests.context.captures import Capture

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
def test_a_refused_key_and_a_rate_limit_each_give_the_fix(stopped, clis, model, name):
    # With no MODEL, for the CLIs that have one of their own.
    variable = start(stopped, clis, model, name, **({} if name in ("opencode", "pi") else {"env": {"MODEL": False}}))
    stopped.reply("/capture-request", "ai")

    refused, limited = (stopped.send(f"fail<<{status}>>", "ai") for status in (401, 429))

    assert f"clawmini secrets set {variable} --host {model.authority} --agent ai" in refused["error"]
    assert "rate limit" in limited["error"]
    assert (refused["reply"], limited["reply"], limited["messages"]) == ("", "", [])
    ended = [(event["outcome"], event["failure"]) for event in events(stopped, "TurnEnded")]
    assert ended == [("failed", "login"), ("failed", "rate_limit")]
    assert len(model.seen) <= 8
    # Left to choose a model, Gemini CLI makes a routing call first, and Codex declares its tools among the messages.
    capture = Capture(stopped, "ai")
    assert min(capture.parts["Instructions"], capture.parts["Tool declarations"]) > 1000
    assert sum(capture.parts.values()) == len(capture.request)
