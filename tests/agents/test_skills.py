"""Each real CLI finds the skills of its turn and no others, and a limited turn runs only what its lists cover."""

import pytest

from clawmini.agents.drivers import DRIVERS
from tests.agents.test_real_clis import start
from tests.skills.test_skills import add_skill
from tests.support.mock_model import THEN

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


@pytest.mark.parametrize("name", DRIVERS)
def test_a_chat_and_a_limited_job_have_their_own_skills_in_one_directory(stopped, clis, model, name):
    add_skill(stopped, "of-jobs", "allowed-tools: Bash(expr *)")
    picks = {"chat": {"skills": ["*", "!of-jobs"]}, "job": {"skills": ["of-jobs"]}}
    stopped.write(".clawmini/skills.json", {"turns": picks})
    start(stopped, clis, model, name)

    def shown():
        return model.seen[-1].whole

    def listed():
        """Codex gives a skill's path, and may leave out its description."""
        described = {"docs-search": "Search the manual of clawmini", "of-jobs": "Finds café notes"}
        return {skill for skill, words in described.items() if words in shown() or f"{skill}/SKILL.md" in shown()}

    assert stopped.reply("say<<Hello.>>", "ai") == "Hello."
    assert listed() == {"docs-search"}

    job = ("--every", "1h", "--session", "new", "--message", "run<<expr 20 + 22>> run<<expr 1; touch made>>")
    stopped.run("jobs", "add", "j", *job, "--chat", "ai")
    stopped.api("POST", "/api/chats/ai/cron/j/run", {"wait": True})

    allowed, denied = stopped.transcript("ai", "agent")[-1]["content"].split(THEN)
    assert ("42" in allowed, "allowed-tools" in denied, (stopped.root / "ai/made").exists()) == (True, True, False)
    assert "The way of of-jobs." in shown()
    assert "comes from a schedule" in shown()
    assert "docs-search" not in listed()
