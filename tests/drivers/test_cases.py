"""Faults that assistants of this kind are known for."""

from tests.support.processes import eventually, tree

REJECT = """
if resumed:
    put(type="result", subtype="error_during_execution", is_error=True, session_id="from-the-error",
        startup_failure_reason="resume_target_not_found")
    sys.exit(1)
"""


def test_a_rejected_session_is_replaced_once_and_the_user_is_told(agent):
    agent.reply("init('first'); result('ok')")

    receipt = agent.send(REJECT + "init('second'); result('afresh')")

    assert (receipt["status"], receipt["reply"]) == ("succeeded", "afresh")
    assert ["starts a new one" in line["content"] for line in receipt["messages"]] == [True]
    assert agent.linked() == ["first", "", "second"]
    assert [call["resumed"] for call in agent.calls] == [None, "first", None]


def test_a_cli_that_rejects_every_session_is_tried_only_twice(agent):
    agent.reply("init('first'); result('ok')")

    receipt = agent.send("if resumed: init('from-the-error')\nresumed = True" + REJECT)

    assert receipt["status"] == "failed"
    assert agent.linked() == ["first", ""]
    assert len(agent.calls) == 3


def test_a_cli_that_gave_up_reading_its_message_is_started_once_more(agent):
    missing = "sys.exit('Warning: no stdin data received in 3s, proceeding without it.')"

    assert agent.reply(f"answer('heard') if open('calls').read().count('\\n') == 2 else {missing}") == "heard"
    assert agent.send(missing)["status"] == "failed"
    assert len(agent.calls) == 4
    assert agent.send(f"answer('heard'); {missing}")["status"] == "failed"
    assert len(agent.calls) == 5


def test_a_rate_limit_keeps_the_session(agent):
    agent.reply("init('first'); result('ok')")

    receipt = agent.send("init('from-the-error'); result('No.', is_error=True, api_error_status=429)")

    assert (receipt["status"], receipt["reply"], receipt["exitCode"]) == ("failed", "", 0)
    assert "rate limit" in receipt["error"]
    assert agent.events("TurnEnded")[-1]["failure"] == "rate_limit"
    assert agent.reply("answer(resumed)") == "first"


def _running_clis(claw):
    def command(pid):
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                return file.read()
        except OSError:
            return b""

    return [pid for server in claw.server_pids() for pid in tree(server) if b"stream-json" in command(pid)]


def test_a_result_followed_by_a_hang_is_delivered_and_the_next_message_runs(agent):
    agent.send("answer('done')\nwhile True: put(type='system', subtype='status'); time.sleep(0.2)", wait=False)

    assert agent.reply("answer('next')") == "next"
    assert [line["content"] for line in agent.claw.transcript(agent.chat, "agent")] == ["done", "next"]
    assert eventually(lambda: not _running_clis(agent.claw))


def test_silence_ends_in_a_visible_timeout(agent):
    agent.configure(silenceTimeout="300ms")

    receipt = agent.send("init(); time.sleep(600)")

    assert receipt["status"] == "timed_out"
    assert "silenceTimeout" in agent.claw.transcript(agent.chat)[-1]["content"]
    assert agent.events("TurnEnded")[-1]["failure"] == "silent"
