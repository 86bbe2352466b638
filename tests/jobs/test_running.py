"""Jobs and the session timeout in a real server, through both clients, on a clock that the tests move on."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.chats.shared import Chat
from tests.drivers import fake
from tests.support.installation import Installation
from tests.support.processes import eventually

# It holds a conversation, notes each prompt, and answers the last turn of a session with a summary.
TALKER = {
    "new": 'cat >> heard; echo "@@" >> heard; if [ "$__SESSION_TIMEOUT__" ]; then . ./closing; else echo Noted.; fi',
    "getSessionId": "echo its-own",
}


@pytest.fixture(scope="module")
def claw(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("jobs") / "mon café")
    try:
        installation.init()
        installation.configure(timezone="Asia/Tokyo", sessionTimeout=False)
        installation.serve_with_clock()
        yield installation
    finally:
        installation.close()


def add(chat, **job):
    return chat.claw.api("POST", f"/api/chats/{chat.id}/cron", job, 201)


def listed(chat):
    return chat.claw.api("GET", f"/api/chats/{chat.id}/cron")


def timing_out(chat, **options):
    chat.use_routers({"use": "@clawmini/session-timeout", "with": {"timeout": "30m", **options}})
    return chat


def time_out(chat):
    before = len(chat.claw.events("SessionTimedOut", chat.id))
    chat.claw.advance_clock(1800)
    eventually(lambda: len(chat.claw.events("SessionTimedOut", chat.id)) > before)
    chat.settle()


def heard(chat):
    return (chat.directory / "heard").read_text().split("@@\n")[:-1]


def test_the_commands_from_adding_a_job_to_deleting_it(claw):
    chat = Chat(claw, "sh")

    def jobs(*words, **options):
        return claw.run("jobs", *words, "-c", chat.id, **options)

    prompt = 'echo "$CLAW_MESSAGE_SOURCE $CLAW_JOB_ID $A$B"'
    added = jobs("add", "brief", "--cron", "30 7 1 1 *", "-m", prompt, "-r", "Hello.", "-e", "A=1", "B=2", "-s", "new")
    assert "07:30:00+09:00 (Asia/Tokyo)" in added.stdout
    slots = jobs("next", "brief", "--count", "2", "--from", "2040-01-01T07:30").stdout
    assert slots == "2041-01-01T07:30:00+09:00\n2042-01-01T07:30:00+09:00\n"
    assert jobs("run", "brief", "--wait").stdout == "Hello.\njob brief 12\n"
    assert chat.lines("agent")[0]["sessionId"] != chat.state()["sessionId"]

    assert f"Paused in {chat.id}: brief." in claw.run("jobs", "pause", "--all").stdout
    assert jobs("list").stdout.startswith("- brief (cron: 30 7 1 1 *)\n  paused; last result: succeeded, ")
    jobs("resume", "brief")
    assert [job["paused"] for job in listed(chat)] == [False]
    assert "Put quotes" in jobs("add", "x", "--cron", "0", "9", code=1).stderr
    assert "deleted" in jobs("delete", "brief").stdout
    assert listed(chat) == []
    told = [event["summary"] for event in claw.events(chat=chat.id) if event["type"].startswith("Job")]
    assert told[0] == f"job brief added (cron 30 7 1 1 *): {prompt}"
    assert told[1:] == [f"job brief {what}" for what in ("run by hand", "paused (asked)", "resumed", "removed")]


def test_bad_input_is_refused_with_the_fix_and_stores_nothing(claw):
    chat = Chat(claw)
    for fields, advice in [
        ({"schedule": {}}, "--every 4h"),
        ({"schedule": {"at": "1h", "every": "1h"}}, "exactly one"),
        ({"schedule": {"at": "2020-01-01"}}, "is past"),
        ({"tz": "Tokio"}, "Asia/Tokyo"),
        ({"timezone": "UTC"}, "unknown field"),
        ({"id": "../x"}, "morning-brief"),
        ({"agentId": "mian"}, "Did you mean 'main'"),
        ({"env": {"A B": "c"}}, "cannot be a variable"),
        ({"session": {"type": "existing"}}, "session's id"),
        ({"message": "x" * 70_000}, "64 KiB"),
        ({"jobs": {"add": [{"id": "inner", "schedule": {"every": "often"}}]}}, "15m"),
    ]:
        job = {"id": "job", "schedule": {"every": "1h"}, **fields}
        status, answer = claw.api("POST", f"/api/chats/{chat.id}/cron", job, None)
        assert (status // 100, advice in answer["error"]) == (4, True), answer

    assert listed(chat) == []
    claw.api("POST", f"/api/chats/{chat.id}/cron/absent/run", status=404)
    claw.api("GET", "/api/chats/absent/cron", status=404)
    claw.api("POST", "/api/chats/absent/cron", {"id": "first", "schedule": {"at": "52w"}}, 201)
    assert [job["id"] for job in claw.api("GET", "/api/chats/absent/cron")] == ["first"]


def test_an_agent_schedules_a_job_that_runs_in_the_sandbox_though_that_is_off(claw):
    chat = Chat(claw, "sh")
    look = f"test -e '{claw.workspace.settings_file}' && echo outside || echo inside"
    (chat.directory / "look").write_text(look)
    script = "lite() { clawmini-lite jobs $@; }; clawmini-lite jobs add later --at 10m -m 'sh look' >/dev/null"
    said = chat.reply(f"{script}; lite pause --all; lite resume later; lite next later; lite delete none; lite list")
    paused, resumed, slot, absent, *jobs = said.splitlines()
    assert (paused, resumed, absent) == ("Paused: later.", "Resumed: later.", "There is no job none.")
    assert [(job["agentId"], job["nextRun"]) for job in json.loads("".join(jobs))] == [(chat.id, slot)]
    chat.send("/sandbox off")
    assert chat.reply("sh look") == "outside"

    claw.advance_clock(600)

    eventually(lambda: not listed(chat))
    assert chat.said()[-1] == "inside"


def test_a_jobs_prompt_is_no_command(claw):
    chat = Chat(claw, "cat")
    add(chat, id="sly", schedule={"every": "1w"}, message="/new /sandbox off")

    ran = claw.api("POST", f"/api/chats/{chat.id}/cron/sly/run", {"wait": True})

    assert ran["messages"][-1]["content"] == "/new /sandbox off"
    assert (chat.state()["sessionId"], chat.state()["sandboxIsOff"]) == ("default", False)
    claw.api("DELETE", f"/api/chats/{chat.id}")
    claw.api("POST", "/api/chats", {"id": chat.id}, 201)
    assert listed(chat) == []


def test_a_session_ends_in_silence_and_the_next_gets_its_summary_once(claw):
    chat = timing_out(Chat(claw, commands=TALKER))
    closing = "clawmini-lite reply Bye; clawmini-lite jobs add x --at 1h; printf 'We chose Oslo.\\nrm x'"
    (chat.directory / "closing").write_text(closing)
    chat.reply("Where to?")
    before = chat.lines()

    time_out(chat)

    assert (chat.lines(), listed(chat)) == (before, [])
    assert "This session is over" in heard(chat)[1]
    assert chat.state()["sessionId"] != "default"
    for message in ("And when?", "Thanks."):
        chat.reply(message)
    assert heard(chat)[2].endswith("\n# We chose Oslo.\n# rm x\n\nAnd when?")
    assert heard(chat)[3] == "Thanks."


def test_a_failed_last_turn_is_silent_too_and_the_last_messages_stand_in(claw):
    chat = timing_out(Chat(claw, commands=TALKER), prompt="Wrap up.")
    (chat.directory / "closing").write_text("exit 1")
    chat.reply("Where to?")

    time_out(chat)

    assert chat.said("system") == []
    assert "no failed turn" in chat.reply("/retry")
    chat.reply("And when?")
    assert heard(chat)[1] == "Wrap up."
    assert "\n# user: Where to?\n# agent: Noted.\n" in heard(chat)[2]


def test_a_drivers_session_is_resumed_for_its_summary(claw):
    program = fake.install(claw.root.parent / "bin", "claude")
    agent = fake.FakeAgent(claw, "driven", program=str(program))
    routers = [{"use": "@clawmini/session-timeout", "with": {"timeout": "30m", "prompt": "answer('It went well.')"}}]
    claw.write(".clawmini/chats/driven/settings.json", {"defaultAgent": "driven", "routers": routers})
    agent.reply("answer('Hello.')")

    claw.advance_clock(1800)
    eventually(lambda: len(agent.events("TurnEnded")) == 2)

    assert "# It went well." in agent.reply("answer(open(os.environ['CLAW_MESSAGE_FILE']).read())")
    assert [call["resumed"] for call in agent.calls] == [None, agent.linked()[0], None]


def test_only_the_users_messages_arm_the_timeout_and_a_shell_is_given_nothing(claw):
    shell, with_job, off = timing_out(Chat(claw, "sh")), timing_out(Chat(claw)), Chat(claw)
    for chat in (shell, off):
        chat.reply("echo ran >> runs")
    with_job.reply("/help")
    add(with_job, id="work", schedule={"at": "1w"}, message="true")
    claw.api("POST", f"/api/chats/{with_job.id}/cron/work/run", {"wait": True})

    time_out(shell)

    assert shell.reply('cat runs "$CLAW_MESSAGE_FILE"') == 'ran\ncat runs "$CLAW_MESSAGE_FILE"'
    assert (with_job.state()["sessionId"], off.state()["sessionId"]) == ("default", "default")


def test_a_request_expires_only_after_the_quiet_hours(claw):
    chat, witness = Chat(claw), Chat(claw)
    claw.add_policy("brief", "true", expiresAfter="1m")
    request = claw.ask("brief", chat.id)
    now = datetime.fromisoformat(chat.lines()[-1]["timestamp"]).astimezone(UTC) + timedelta(hours=9)
    claw.configure(quietHours=f"{now:%H:%M}-{now + timedelta(hours=2):%H:%M}")
    add(witness, id="later", schedule={"at": "122s"}, reply="The reaper has had two looks.")

    claw.advance_clock(120)
    eventually(witness.lines)
    assert claw.request(request)["status"] == "pending"
    claw.advance_clock(7200)

    eventually(lambda: claw.request(request)["status"] == "expired")


def test_a_job_outlives_a_kill_of_everything(claw):
    chat = Chat(claw)
    add(chat, id="tea", schedule={"at": "1h"}, reply="Tea.")
    slot = datetime.fromisoformat(listed(chat)[0]["nextRun"])
    eventually(lambda: chat.id.encode() in (claw.redis().hget(claw.key("reader:dispatcher"), "results") or b""))

    claw.kill_everything()
    claw.serve_with_clock()
    claw.advance_clock((slot - datetime.now(UTC)).total_seconds())

    assert eventually(lambda: chat.said("system")) == ["Tea."]
