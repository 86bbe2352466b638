"""From an empty directory to an assistant that answers, by questions and by flags."""

import json

from clawmini.config.credentials import read_credentials
from tests.onboarding.machine import KEY, on_terminal
from tests.support.processes import until_blocked
from tests.terminal.pseudo_terminal import CTRL_C, ENTER


def secrets(machine):
    return [(found.agent, found.name, found.hosts, found.value) for found in read_credentials(machine.workspace)]


def settings_of(machine, agent):
    return json.loads(machine.workspace.agent_file(agent).read_text())


def test_init_asks_for_the_key_and_says_hello(machine):
    with on_terminal(machine, "init") as terminal:
        terminal.answer_menu("Which of these", "claude")
        terminal.expect("How should claude.*[\\s\\S]*^Number")
        until_blocked(terminal.process.pid)
        terminal.type(CTRL_C)
        assert terminal.process.wait() == 130
    assert list(machine.root.iterdir()) == []

    with on_terminal(machine, "init") as terminal:
        terminal.answer_menu("Which of these", "claude")
        terminal.answer_menu("How should claude", "paste")
        terminal.expect("not shown")
        terminal.type_hidden(f"export KEY={KEY}")
        terminal.expect(r"just the key[\s\S]*not shown")
        terminal.type_hidden(f" {KEY} ")
        terminal.expect("I am a fake")
        assert terminal.process.wait() == 0
        assert KEY not in terminal.text
    assert secrets(machine) == [("main", "ANTHROPIC_API_KEY", ("api.anthropic.com:443",), KEY)]
    assert "key=clawmini-placeholder" in (machine.root / "main/called").read_text()

    with on_terminal(machine, "agents", "add", "local", "-t", "claude", ANTHROPIC_API_KEY=KEY) as terminal:
        terminal.answer_menu("How should claude", "local or other")
        for question, answer in (("address", "nonsense"), ("address", ""), ("model's name", "tiny")):
            terminal.expect(rf"{question}.*: $")
            terminal.type(answer, ENTER)
        terminal.expect("Enter for none")
        terminal.type_hidden("")
        terminal.expect("I am a fake")
    assert settings_of(machine, "local") == {
        "extends": "claude",
        "baseUrl": "http://localhost:11434/v1",
        "env": {"ANTHROPIC_API_KEY": False, "MODEL": "tiny"},
    }


def test_a_refused_key_from_the_environment_leaves_a_usable_workspace(machine):
    refuse = machine.write("main/refuse", "")
    with on_terminal(machine, "init", ANTHROPIC_API_KEY=KEY) as terminal:
        terminal.answer_menu("Which of these", "claude")
        terminal.answer_menu("How should claude", "in ANTHROPIC_API_KEY")
        terminal.expect(r"clawmini secrets set[\s\S]*/retry")
        assert terminal.process.wait() == 0
    assert secrets(machine)[0][-1] == KEY
    refuse.unlink()
    machine.send("/retry")
    machine.settle()
    assert machine.transcript(role="agent")[-1]["content"] == "I am a fake."


def test_flags_do_the_same_and_nothing_is_asked_outside_a_terminal(machine):
    for flags, key, cause in (
        ("--model m", "", "need one of these templates"),
        ("--agent a --agent-template claude --key-stdin", "\n", "not empty"),
        ("--agent a --agent-template pi --key-stdin", KEY, "whose key"),
        ("--agent a --agent-template pi --base-url http://localhost:1/v1", "", "--model"),
        ("--agent a --agent-template claude --base-url localhost", "", "not the address"),
    ):
        assert cause in machine.run("init", *flags.split(), stdin=key, code=1).stderr
    assert list(machine.root.iterdir()) == []

    machine.run("init")
    assert settings_of(machine, "main") == {"extends": "shell"}
    for flags in (
        "a -t claude --model opus",
        "b -t pi --model groq/fast",
        "c -t pi --model m --base-url https://llm.example.com/v1",
    ):
        machine.run("agents", "add", *flags.split(), "--key-stdin", stdin=f"{KEY}\n")
    assert machine.server_pids() == []
    assert secrets(machine)[-1] == ("c", "OPENAI_API_KEY", ("llm.example.com:443",), KEY)
    machine.run("agents", "delete", "c")
    assert secrets(machine) == [
        ("a", "ANTHROPIC_API_KEY", ("api.anthropic.com:443",), KEY),
        ("b", "GROQ_API_KEY", ("api.groq.com:443",), KEY),
    ]
    assert machine.run("messages", "send", "-c", "a", "hello").stdout == "I am a fake.\n"
    assert "--model opus" in (machine.root / "a/called").read_text()
