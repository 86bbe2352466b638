"""A turn through a driver, with a fake CLI."""

import json
import subprocess

import pytest

from clawmini.config.source import SettingsSource
from clawmini.core import limits
from tests.drivers import fake
from tests.support.processes import eventually

CODEX_ANSWERS = """
if name == "claude":
    refuse(429)
else:
    put(type="thread.started", thread_id="thread")
    put(type="item.completed", item={"type": "agent_message", "text": "from codex"})
    put(type="turn.completed", usage={"input_tokens": 10 * len(open("calls").readlines()), "output_tokens": 1})
"""


def test_tools_and_this_turns_usage_enter_the_log_without_secrets(agent):
    def turn(cost):
        return f"""
init()
secret = {fake.KEY[:5]!r} + {fake.KEY[5:]!r}
put(type="assistant", message={{"content": [{{"type": "tool_use", "id": "1", "name": "Bash", "input": [secret]}}]}})
put(type="user", message={{"content": [{{"type": "tool_result", "tool_use_id": "1", "content": secret * 9999}}]}})
result(secret, usage={{"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 3}}, total_cost_usd={cost})
"""

    assert [agent.reply(turn(cost)) for cost in (0.25, 0.75)] == ["[secret]"] * 2

    usage = {"inputTokens": 7, "outputTokens": 3, "cachedTokens": 2}
    assert [event["usage"] for event in agent.events("UsageRecorded")] == [usage | {"cost": c} for c in (0.25, 0.5)]
    assert agent.claw.transcript(agent.chat, "tool")[0]["payload"] == ["[secret]"]
    returned = agent.claw.events("ToolReturned", agent.chat)[0]["content"]
    assert (returned["name"], len(returned["output"])) == ("Bash", limits.OUTPUT_IN_LOG_BYTES)
    assert fake.KEY not in json.dumps([agent.claw.events(chat=agent.chat), agent.calls])


def test_text_is_live_and_a_secret_in_pieces_is_held_back(agent):
    with agent.claw.redis() as client, client.pubsub() as channel:
        channel.subscribe(agent.claw.key(f"live:{agent.chat}"))
        eventually(channel.get_message)
        pieces = f"delta('It is ' + {fake.KEY[:9]!r}); wait_for('go'); delta({fake.KEY[9:]!r} + '.')"
        agent.send(f"init(); {pieces}; result('')", wait=False)

        assert b'"It is "' in eventually(channel.get_message)["data"]
        (agent.directory / "go").touch()
        assert b'"[secret]."' in eventually(channel.get_message)["data"]


def test_a_stopped_turn_resumes_and_a_long_one_can_fetch_what_was_sent_meanwhile(agent):
    agent.send("init('early'); time.sleep(600)", wait=False)
    eventually(agent.linked)
    agent.send("/stop")

    fetch = "subprocess.check_output(['clawmini-lite', 'fetch-pending'], text=True)"
    agent.send(f"init(); wait_for('go'); result(resumed + {fetch})", wait=False)
    agent.send("One more thing.", wait=False)
    (agent.directory / "go").touch()
    agent.claw.settle(agent.chat)

    reply = agent.claw.transcript(agent.chat, "agent")[-1]["content"]
    assert reply.startswith("early")
    assert "One more thing." in reply
    assert [event["outcome"] for event in agent.events("TurnEnded")] == ["stopped", "succeeded"]


def test_lines_that_cannot_be_read_are_skipped_and_noted(agent):
    odd = "put(type='novel'); put(type='user'); print('[1]'); print('[' * 99999)"
    odd += f"; print('x' * {limits.AGENT_LINE_BYTES + 1})"

    assert agent.reply(f"{odd}; init('--flag'); result('cut ' + chr(0xD83D))") == "cut ?"

    noted = agent.claw.transcript(agent.chat, "command")[0]["stderr"]
    assert all(words in noted for words in ("unknown type novel", "type user", "not an event: [1]", "over 8 MiB"))
    assert agent.linked() == []


@pytest.mark.parametrize(
    ("code", "failure", "words"),
    [
        ("init(); delta('half')", "other", "without a result"),
        ("answer('ok'); sys.exit(3)", "other", "exited with code 3"),
        ("refuse(401)", "login", "clawmini secrets set ANTHROPIC_API_KEY --host api.anthropic.com --agent ai"),
        ("refuse(529)", "unreachable", "no answer from api.anthropic.com"),
        (
            "put(type='system', subtype='api_retry', retry_delay_ms=9e5, error_status=429); time.sleep(600)",
            "rate_limit",
            "/retry",
        ),
    ],
)
def test_a_failure_is_named_whatever_the_exit_code(agent, code, failure, words):
    receipt = agent.send(code)

    assert receipt["status"] == "failed"
    assert words in receipt["error"]
    assert agent.events("TurnEnded")[0]["failure"] == failure


def test_what_is_missing_or_wrong_is_said_with_its_fix(agent):
    def error(**settings):
        agent.configure(**settings)
        return agent.send("refuse(401)")["error"]

    assert "has no key and no login" in error(env={})
    agent.claw.write(f"{agent.claw.workspace.homes}/{agent.chat}/.claude/.credentials.json", {"dummy": 1})
    assert f"expired or was refused. Run `clawmini agents login {agent.chat}`" in error()
    assert "not the name of a model" in error(env={"MODEL": "--help"})
    assert 'Write it like "http://localhost:11434/v1"' in error(env={}, baseUrl="localhost:11434")
    assert "where an agent can write" in error(program=str(fake.install(agent.directory, "claude")))
    assert len(agent.calls) == 1


def test_fallbacks_move_to_another_model_and_key_and_then_another_cli(agent):
    once = {"retries": 0, "delayMs": 0}
    other_model = {"env": {"MODEL": "small", "ANTHROPIC_API_KEY": "a-second-dummy-key"}, **once}
    other_cli = {"driver": "codex", "baseUrl": "http://models.example.com/v1", **once}
    agent.configure(env={"MODEL": "large", "ANTHROPIC_API_KEY": fake.KEY}, fallbacks=[other_model, other_cli])

    assert [agent.reply(CODEX_ANSWERS) for _ in range(2)] == ["from codex"] * 2

    large, small, codex, *_, codex_again = agent.calls
    assert ("large" in large["argv"], "small" in small["argv"]) == (True, True)
    assert large["env"]["ANTHROPIC_API_KEY"] != small["env"]["ANTHROPIC_API_KEY"]
    assert "dummy" not in json.dumps(agent.calls)
    assert ("-m" in codex["argv"], "MODEL" in codex["env"]) == (False, False)
    assert codex_again["argv"][-3:] == ["resume", "thread", "-"]
    assert [event["usage"]["inputTokens"] for event in agent.events("UsageRecorded")] == [30, 30]


def test_a_command_of_the_agents_own_runs_in_place_of_its_driver(agent):
    agent.configure(commands={"new": 'echo "$CLAW_CLI_MESSAGE $ANTHROPIC_API_KEY"'})

    assert agent.reply("mine").startswith("mine clawmini-placeholder-")


def test_with_the_sandbox_off_a_cli_keeps_its_directory_and_its_home(agent):
    agent.reply("Path.home().joinpath('note').write_text('kept'); answer('ok')")
    agent.send("/sandbox off")

    assert agent.reply("answer(Path.home().joinpath('note').read_text())") == "kept"
    assert [event["environment"] for event in agent.events("TurnStarted")] == ["bubblewrap", "none"]
    assert "CLAUDE_CONFIG_DIR" not in agent.calls[1]["env"]


def test_the_users_settings_in_the_home_are_kept_and_no_link_there_is_followed(agent, tmp_path):
    agent.configure(driver="gemini", env={"GEMINI_API_KEY": fake.KEY})
    path = agent.claw.workspace.homes / agent.chat / ".gemini" / "settings.json"
    agent.claw.write(path, '{"general": {"vimMode": true}} // mine')

    assert agent.reply("put(type='result', status='success')") == ""
    assert json.loads(path.read_text())["general"].keys() >= {"vimMode", "maxAttempts"}

    (tmp_path / "outside").write_text("{}")
    path.unlink()
    path.symlink_to(tmp_path / "outside")
    assert "Correct it, or remove it" in agent.send("pass")["error"]
    assert (tmp_path / "outside").read_text() == "{}"


def test_a_fallback_says_why_and_its_server_gets_no_key_even_without_the_sandbox(agent):
    agent.configure(fallbacks=[{"baseUrl": "http://localhost:9", "env": {"MODEL": "local"}, "delayMs": 0}])
    agent.reply("/sandbox off")

    receipt = agent.send("answer('second') if os.environ.get('ANTHROPIC_BASE_URL') else refuse(429)")

    assert receipt["reply"] == "second"
    [notice] = [line["content"] for line in receipt["messages"]]
    assert "rate limit" in notice.lower()
    assert notice.endswith("Trying claude with local.")
    assert [fake.KEY in call["env"].values() for call in agent.calls] == [True, False]


def test_model_words_are_not_taken_for_models(agent):
    agent.reply("/model first")
    assert "It was first." in agent.reply("/model second")
    assert "is second" in agent.reply("/model list")

    agent.reply("/model default")

    assert "no model set" in agent.reply("/model")


def test_an_agent_takes_nothing_from_a_default_agent_with_another_cli(stopped):
    stopped.configure(defaultAgent={"driver": "pi", "baseUrl": "http://localhost:9", "env": {"MODEL": "m", "A": "b"}})
    stopped.write(".clawmini/agents/own/settings.json", {"driver": "claude"})

    file = SettingsSource(stopped.workspace).checked().agent("own").file
    assert (file.base_url, file.env) == (None, {"A": "b"})

    stopped.run("agents", "update", "own", "--model", "new", "--base-url", "http://localhost:8")
    file = SettingsSource(stopped.workspace).checked().agent("own").file
    assert (file.base_url, file.env["MODEL"]) == ("http://localhost:8", "new")


def test_a_commit_message_is_asked_for_beside_the_conversation(agent):
    agent.reply("answer('hello')")
    subprocess.run(["git", "init", "-q"], cwd=agent.directory, check=True)
    (agent.directory / ".git/info/exclude").write_text("calls\n")
    (agent.directory / "new.txt").write_text("new\n")
    program = fake.install(agent.claw.root.parent / agent.chat, "claude")
    answering = "answer('feat: add it', usage={'input_tokens': 7})"
    program.write_text(program.read_text().replace("exec(sys.stdin.read())", answering))
    agent.configure(program=str(program), commitModel="small")
    assert "1 file changed" in agent.reply("/commit")
    call = agent.calls[-1]
    assert (call["resumed"], call["argv"][call["argv"].index("--tools") + 1]) == (None, "")
    assert len(agent.linked()) == 1
    assert agent.events("UsageRecorded")[-1]["model"] == "small"
    assert "git commit -m 'feat: add it'" in agent.claw.transcript(agent.chat, "policy")[0]["content"]
