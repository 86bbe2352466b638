"""Each real CLI finds the skills of its turn and no others, and a limited turn runs only what its lists cover.

The same turns show what remains of a subscription, because each start of a CLI costs seconds.
"""

import json

import pytest

from clawmini.agents.drivers import DRIVERS
from clawmini.agents.drivers.base import Call
from clawmini.agents.drivers.wiring import Wiring
from clawmini.sandbox.files import Confined
from tests.agents import subscriptions
from tests.agents.test_real_clis import KEY, MODELS
from tests.skills.test_skills import add_skill
from tests.support.mock_model import THEN

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


@pytest.mark.parametrize("name", DRIVERS)
def test_a_chat_and_a_limited_job_have_their_own_skills_and_each_tells_of_the_subscription(stopped, clis, model, name):
    add_skill(stopped, "of-jobs", "allowed-tools: Bash(expr *)")
    picks = {"chat": {"skills": ["*", "!of-jobs"]}, "job": {"skills": ["of-jobs"]}}
    stopped.write(".clawmini/skills.json", {"turns": picks})
    stopped.env["PATH"] = f"{clis}:{stopped.env['PATH']}"
    stopped.configure(timezone="UTC")
    env = {"MODEL": MODELS.get(name, "org/small"), **({"CLAUDE_CODE_OAUTH_TOKEN": KEY} if name == "claude" else {})}
    stopped.add_agent("ai", extends=name, baseUrl=model.base_url(name), env=env, fallbacks=[])
    stopped.up()

    def shown():
        return model.seen[-1].whole

    def listed():
        """Codex gives a skill's path, and may leave out its description."""
        described = {"docs-search": "Search the manual of clawmini", "of-jobs": "Finds café notes"}
        return {skill for skill, words in described.items() if words in shown() or f"{skill}/SKILL.md" in shown()}

    model.headers, remaining = subscriptions.with_used(name, 25)
    assert stopped.reply("say<<Hello.>>", "ai") == "Hello."
    assert listed() == {"docs-search"}
    subscriptions.check_what_is_shown(stopped, remaining)

    model.headers, remaining = subscriptions.with_used(name, 64.5)  # Now beside the guard's hook.
    job = ("--every", "1h", "--session", "new", "--message", "run<<expr 20 + 22>> run<<expr 1; touch made>>")
    stopped.run("jobs", "add", "j", *job, "--chat", "ai")
    stopped.api("POST", "/api/chats/ai/cron/j/run", {"wait": True})

    allowed, denied = stopped.transcript("ai", "agent")[-1]["content"].split(THEN)
    assert ("42" in allowed, "allowed-tools" in denied, (stopped.root / "ai/made").exists()) == (True, True, False)
    assert "The way of of-jobs." in shown()
    assert "comes from a schedule" in shown()
    assert "docs-search" not in listed()
    subscriptions.check_what_is_shown(stopped, remaining)


def test_opencode_is_given_one_plugin_since_it_loads_several_in_any_order(tmp_path):
    call = Call(Confined(tmp_path), str(tmp_path), wiring=Wiring("/cli", has_hook=True))

    (plugin,) = json.loads(DRIVERS["opencode"].variables(call)["OPENCODE_CONFIG_CONTENT"])["plugin"]

    module = DRIVERS["opencode"].files(call).texts[plugin.removeprefix("file:///cli/")]
    assert "export const Guard" in module
    assert "export const Meter" in module
