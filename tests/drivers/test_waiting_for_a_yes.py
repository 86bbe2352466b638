"""A CLI prints nothing while its hook waits for the user."""

from tests.support.processes import eventually

_HOOK = """
init()
call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "git rebase main"}})
hook = subprocess.Popen(["clawmini-lite", "hook", "claude"], stdin=subprocess.PIPE)
hook.stdin.write(call.encode())
hook.stdin.close()
while not os.path.exists("asked"):
    delta("")
    time.sleep(0.05)
result(f"exit {hook.wait()}")
"""


def test_a_turn_that_waits_for_a_yes_is_not_ended_as_silent(agent):
    claw = agent.claw
    agent.configure(silenceTimeout="3s")  # Longer than the CLI takes to start on a busy machine.
    agent.send(_HOOK, wait=False)
    (request,) = eventually(lambda: claw.state(agent.chat)["requests"])
    (agent.directory / "asked").touch()

    # A turn that really is silent, and began later, shows that the limit has passed.
    other = type(agent)(claw, f"{agent.chat}-silent", silenceTimeout="3200ms")
    assert other.send("init(); time.sleep(600)")["status"] == "timed_out"
    claw.send(f"/approve {request}", agent.chat)
    claw.settle(agent.chat)

    assert claw.transcript(agent.chat, "agent")[-1]["content"] == "exit 0"
