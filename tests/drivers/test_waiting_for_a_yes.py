"""A CLI prints nothing while its hook waits for the user."""

from tests.chats.shared import serve_after
from tests.drivers import fake
from tests.support.processes import eventually

_HOOK = """
init()
call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git rebase main"}})
result(f"exit {subprocess.run(['clawmini-lite', 'hook', 'claude'], input=call.encode()).returncode}")
"""

# Before and after the wait, a stall would be real silence. So only during it does the limit run out, and is counted.
_ONLY_DURING_THE_WAIT = """
from clawmini.service.running.listening import Listener

def time_is_up(listener, as_it_is=Listener._time_is_up):
    if listener._stage.caller.waits_begun == listener._stage.caller.waits_ended:
        return listener._end_in(0.1)
    as_it_is(listener)
    with open("run-out", "a") as file:
        file.write(".")

Listener._time_is_up = time_is_up
"""


def test_a_turn_that_waits_for_a_yes_is_not_ended_as_silent(stopped, tmp_path):
    claw, run_out = stopped, stopped.write("run-out", "")
    agent = fake.FakeAgent(claw, "ai", program=str(fake.install(tmp_path / "bin", "claude")), silenceTimeout="100ms")
    serve_after(claw, _ONLY_DURING_THE_WAIT)
    agent.send(_HOOK, wait=False)
    (request,) = eventually(lambda: claw.state(agent.chat)["requests"])

    eventually(lambda: len(run_out.read_text()) >= 3)
    claw.send(f"/approve {request}", agent.chat)
    claw.settle(agent.chat)

    assert claw.transcript(agent.chat, "agent")[-1]["content"] == "exit 0"
