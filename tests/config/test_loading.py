"""Reading the files, and laying them over one another."""

import json

import pytest

from clawmini.config import reader
from clawmini.config.schema import resolved, seconds
from tests.support.processes import eventually

PLAIN = '{\n  "defaultAgent": {"commands": {"new": "echo café // # é"}}\n}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("settings.json", PLAIN.encode("utf-8-sig")),
        ("settings.json", PLAIN.encode("utf-16")),
        ("settings.json", PLAIN.encode("cp1252")),
        ("settings.json", PLAIN.replace("\n", "\r\n")),
        ("settings.json", PLAIN.replace("  ", "\u00a0\u00a0")),
        ("settings.json", '// a "b\n/* c,\n} */' + PLAIN.replace("}}", ",},}, # d")),
        ("settings.json", PLAIN.replace("{", '{"$schema": "x", "$comment": "y",', 1)),
        ("settings.yaml", "defaultAgent:\n  commands:\n    new: 'echo café // # é' # why\n"),
        ("settings.yml", PLAIN),
    ],
)
def test_a_file_loads_however_it_was_saved(files, name, content):
    files.write(name, content)
    assert files.source.checked().agent("default").file.commands.new == "echo café // # é"
    assert files.problems() == []


def test_an_agent_lies_over_its_template_and_both_over_the_default(files):
    default = {"commands": {"new": "d", "append": "d"}, "env": {"D": "d", "T": "d"}, "files": "d", "timeout": 5}
    files.write("settings.json", {"defaultAgent": default})
    template = {"commands": {"new": "t", "getSessionId": "t"}, "env": {"T": "t", "A": "t"}, "directory": "t"}
    files.write("templates/shell/settings.json", {**template, "modelShorthands": {"t": "t"}})
    files.agent("a", extends="shell", commands={"new": "a"}, env={"A": "a", "D": False}, modelShorthands={"a": "a"})
    files.agent("bare")

    agent = files.source.checked().agent("a")
    commands = agent.file.commands
    assert (commands.new, commands.append, commands.get_session_id) == ("a", "d", None)
    assert agent.file.env == {"D": False, "T": "t", "A": "a"}
    assert agent.file.model_shorthands == {"t": "t", "a": "a"}
    assert (agent.directory, agent.file.files, agent.file.timeout) == (files.root / "a", "./attachments", 5)
    assert files.source.checked().agent("bare").file.commands.new == "d"


def test_a_folder_without_a_file_is_no_agent(files):
    (files.workspace.agents / "old copy").mkdir(parents=True)
    assert (list(files.source.checked().agents), files.problems()) == (["default"], [])


def test_true_takes_the_servers_value_and_false_sets_nothing():
    env = {"A": "$B", "B": True, "C": True, "D": False, "E": 1}
    assert resolved(env, {"B": "b", "D": "d"}) == {"A": "$B", "B": "b", "E": "1"}


def test_durations():
    assert [seconds(d) for d in (1.5, "90", "250ms", "10m", "2 Hours", "7d")] == [1.5, 90, 0.25, 600, 7200, 604800]


def test_policies_come_from_the_environment_then_the_file_then_the_built_ins(files):
    for name in ("run-host", "manage-policies"):
        files.write(f"policy-scripts/{name}", "#!/bin/sh\n")
    draft = {"execute": {"environment": "sandbox", "command": "wc -l 'a b'"}, "timeout": "1m"}
    policies = {"run-host": False, "say": {"command": "./bin/say"}}
    files.write("policies.json", {"policies": policies, "actions": {"count": draft}, "timeout": 5})
    files.write("settings.json", {"environments": {"./a": "box"}})
    files.environment("box", policies={"say": {"command": "./say"}, "count": False})
    files.agent("a")

    shared, boxed = (files.source.checked().agent(name).policies for name in ("default", "a"))
    assert {name: (p.command, p.args, p.environment, p.timeout) for name, p in shared.items()} == {
        "manage-policies": ("./.clawmini/policy-scripts/manage-policies", (), "host", 5),
        "say": ("./bin/say", (), "host", 5),
        "count": ("wc", ("-l", "a b"), "sandbox", 60),
    }
    assert (set(boxed), boxed["say"].command) == ({"manage-policies", "say"}, "./.clawmini/environments/box/say")


def test_a_workspace_of_the_typescript_clawmini_loads_and_is_left_as_it_is(files):
    timeout = {"use": "@clawmini/session-timeout", "with": {"timeout": "30m"}}
    main = {"defaultAgent": {"commands": {"new": "echo $CLAW_CLI_MESSAGE"}, "env": {}, "files": "./attachments"}}
    files.write("settings.json", {**main, "files": "./attachments", "api": True, "routers": [timeout]})
    files.agent("a", skillsDir=None, env={"LANG": True}, fallbacks=[{"env": {"MODEL": "m"}, "retries": 0}])
    files.write("agents/default/sessions/default/settings.json", {"env": {"SESSION_ID": "x"}})
    chat = {"defaultAgent": "a", "sessions": {"a": "s"}, "jobs": [{"id": "j"}], "routers": [timeout, "./route"]}
    path = files.write("chats/c/settings.json", chat)

    settings, found = files.source.checked(), files.source.chat("c")
    assert (settings.problems, settings.api.port, settings.unconfined) == ([], 3000, [])
    assert (found.agent, found.routers, found.problems) == ("a", ["./route"], [])
    assert json.loads(path.read_text()) == chat


def test_an_expansion_prefers_markdown(files):
    for name, content in (("a.md", "\ufeff first\r\n"), ("a.txt", "second"), ("b.txt", "third")):
        files.write(f"commands/{name}", content)
    assert [files.source.expansion(name) for name in ("a", "b", "c", "..", "x" * 999)] == [
        "first",
        "third",
        *[None] * 3,
    ]
    assert files.source.expansion_names() == ["a", "b"]


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_file_that_was_absent_is_seen_when_it_comes(files, tmp_path, monkeypatch, is_linked):
    monkeypatch.setattr(reader, "_CLOCK_TICK_NS", 0)  # Or a new workspace would be read again in any case.
    path = files.workspace.folder / "skills.json"
    if is_linked:
        path.symlink_to(tmp_path / "dotfiles.json")
        path = path.resolve()
    before = files.source.current()
    assert files.source.current() is before

    def is_seen():
        path.unlink(missing_ok=True)
        path.write_text("{")
        return any("skills.json" in problem for problem in files.problems())

    eventually(is_seen)
