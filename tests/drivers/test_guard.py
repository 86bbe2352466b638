"""How a CLI is tied to the guard, and delegated runs, with a fake CLI. The real ones are in tests/agents."""

import json
import re
import subprocess

import pytest

from clawmini.agents.drivers.wiring import Wiring
from clawmini.config.source import SettingsSource
from clawmini.service.monitoring.doctor import guard
from tests.support.processes import eventually

# The brief before a task is not Python, so this CLI runs only the task.
_CONNECTOR = "exec(sys.stdin.read().rpartition('Task:\\n')[2])"
_HOOKED = """
def hook(name, **given):
    settings = json.load(open("/etc/claude-code/managed-settings.json"))
    command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    call = json.dumps({"tool_name": name, "tool_input": given})
    return subprocess.run(command, shell=True, input=call, text=True, env={}).returncode
"""


@pytest.mark.parametrize("ending", ["exit 1", "kill -9 $$", "kill -SEGV $$", "kill 0", "exec /no/such/program"])
def test_a_hook_that_breaks_denies_with_a_reason(ending):
    command = Wiring("", ("/bin/sh", "-c", ending)).hooks("claude", 1)[0]["hooks"][0]["command"]

    done = subprocess.run(command, shell=True, capture_output=True, text=True, start_new_session=True, check=False)

    assert (done.returncode, done.stdout) == (2, "")
    assert "could not be checked" in done.stderr


def test_a_start_and_doctor_say_that_a_plain_command_has_no_hook(stopped):
    stopped.add_agent("ai", extends="claude")
    stopped.add_agent("own", extends="shell", commands={"new": "my-cli"})

    said = stopped.run("up").stderr

    assert re.search(r"cannot be enforced for agents that run a plain command, which has no hook: own\. ", said)
    assert re.search(r"^A shell agent \(main\) .* do not apply to it\.$", said, re.MULTILINE)
    settings = SettingsSource(stopped.workspace).current()
    found = {(it.agent, it.id): it for name in ("main", "ai") for it in guard.findings(settings, settings.agent(name))}
    assert [key for key in found if found[key].level != "ok"] == [("main", "guard.commands")]
    assert "enforced by a PreToolUse hook of claude" in found["ai", "guard.commands"].message
    assert "enforced by the gateway" in found["main", "guard.integrations"].message


@pytest.fixture
def delegate(shared, agent, tmp_path):
    """Have an agent that is a shell hand some Python to the fake CLI, as a task for the integration `mail`."""
    program = tmp_path / "claude"
    source = (shared.root.parent / "bin" / "claude").read_text()
    program.write_text(source.replace("exec(sys.stdin.read())", _HOOKED + _CONNECTOR))
    program.chmod(0o755)
    agent.configure(program=str(program), commands={"new": "sh"})

    def run(code, then="", **keys):
        entry = {"delegatedBackend": "claude", "connector": "claude.ai Box", "deniedTools": ["send*"], **keys}
        shared.write(".clawmini/integrations.json", {"integrations": {"mail": entry}})
        shared.write(agent.directory / "task", code)
        return agent.reply(f'clawmini-lite integrations exec mail "$(cat task)" 2>&1 {then}; true')

    return run


def test_a_delegated_run_has_a_home_of_its_own_and_nothing_of_the_agents(shared, agent, delegate):
    shared.write(shared.workspace.connector_home("mail") / "login", "the-login")
    code = f"""
reply = subprocess.run(["clawmini-lite", "reply", "Hi"], capture_output=True, text=True).stderr
seen = [open("/home/agent/login").read(), os.path.exists({str(agent.directory)!r}), after("--disallowedTools"), reply]
answer(json.dumps([*seen, hook("mcp__claude_ai_Box__search")]))"""

    said = delegate(code, then=f"; cat ~/login '{shared.workspace.connector_home('mail')}/login' 2>/dev/null")

    refused = "Error: A delegated run may use only its connector.\n"
    assert json.loads(said) == ["the-login", False, "mcp__claude_ai_Box__send*", refused, 0]


@pytest.mark.parametrize(
    ("tool", "keys", "rule"),
    [
        ("Bash", {}, "not a tool of mail"),
        ("mcp__claude_ai_Box__send_it", {}, "deniedTools: send*"),
        ("mcp__claude_ai_Box__draft", {"askTools": ["draft"]}, "askTools: draft"),
    ],
)
def test_a_call_outside_the_allowed_tools_aborts_the_run(agent, delegate, tool, keys, rule):
    said = delegate(f"hook({tool!r}); time.sleep(60)", **keys)

    assert said.startswith("Error: policy_violation: The run was aborted.")
    assert [it["rule"] for it in agent.events("GuardDecided") if it["action"] == "deny"] == [
        f"policy_violation, {rule}"
    ]


def test_a_delegated_run_needs_the_turns_read_grant_and_is_refused_in_ask_mode(shared, agent, delegate):
    code = "answer(str(hook('mcp__claude_ai_Box__read')))"
    said = delegate(code, sensitiveTools=["read"])
    assert "needs a read grant" in said

    shared.approve(re.search(r"in request (\w+)", said)[1])
    shared.settle(agent.chat)
    assert delegate(code, sensitiveTools=["read"]) == "0"

    agent.reply("/ask on")
    agent.configure(commands={"new": "clawmini-lite integrations exec mail x 2>&1; :"})
    assert "This turn may change nothing" in agent.reply("Go.")


def test_no_further_run_is_delegated_once_the_budget_is_used_up(agent, delegate, tmp_path):
    agent.configure(program=str(tmp_path / "claude"), commands={"new": "sh"}, budget={"tokensPerDay": 100})
    agent.claw.keep_clear_of_midnight()

    said = delegate("answer('one', usage={'input_tokens': 120})", then="; clawmini-lite integrations exec mail x 2>&1")

    assert said.startswith("one\nError: No task is delegated, because the agent has used 120 of 100 tokens")


def test_a_delegated_run_ends_with_its_turn(shared, delegate):
    home = shared.workspace.connector_home("mail")
    code = "import fcntl; file = open('/home/agent/lock', 'w'); fcntl.flock(file, fcntl.LOCK_EX); "
    code += "hook('mcp__claude_ai_Box__holding'); time.sleep(60)"

    said = delegate(
        code, then="& for _ in $(seq 400); do clawmini-lite actions | grep mail__holding && break; sleep 0.1; done"
    )

    assert "mail__holding" in said
    eventually(lambda: subprocess.run(["flock", "-n", home / "lock", "true"], check=False).returncode == 0)
