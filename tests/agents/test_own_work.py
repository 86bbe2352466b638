"""A real CLI, in the real sandbox and against a scripted model, sets work going that runs by itself."""

import pytest

from tests.agents.test_real_clis import events, start
from tests.support.mock_model import INPUT_TOKENS
from tests.support.processes import eventually

pytestmark = pytest.mark.timeout(600)


def test_it_schedules_a_job_and_spawns_a_scout_that_reads_and_whose_write_fails(stopped, clis, model):
    # Codex reads through its shell, so it is the one CLI whose scout can even try to write.
    stopped.configure(researchProfiles=True, researchModel="org/tiny")
    stopped.keep_clear_of_midnight()  # And so of the job's hour.
    start(stopped, clis, model, "codex")
    stopped.write("ai/notes", "The answer is 42.\n")
    # Codex does not always report a command that its own sandbox makes fail, so this one ends well.
    stopped.write("ai/task", "run<<cat notes; touch made ~/made; true>>")

    scheduling = "clawmini-lite jobs add nightly --cron '0 3 * * *' --message hello"
    stopped.reply(f'run<<{scheduling} && clawmini-lite subagents spawn "$(cat task)" --profile --id s>>', "ai")
    eventually(lambda: len(events(stopped, "TurnEnded")) == 3, 300)  # Its own, the scout's, and one for the news.

    assert [job["id"] for job in stopped.json("jobs", "list", "--chat", "ai")] == ["nightly"]
    scout = stopped.api("GET", "/api/subagents/s")
    assert (scout["status"], scout["toolCalls"], scout["usage"]["inputTokens"]) == ("completed", 1, 2 * INPUT_TOKENS)
    assert "The answer is 42." in scout["output"]
    assert scout["output"].count("Read-only file system") == 2
    assert list(stopped.root.rglob("made")) == []
    assert {seen.model for seen in model.seen if "You are a scout." in seen.text} == {"org/tiny"}
    assert "<notification>Subagent s completed." in model.seen[-1].text
    assert model.seen[-1].model == "org/small"
