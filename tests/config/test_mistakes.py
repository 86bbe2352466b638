"""A mistake is named with its file, place and fix, and never means that there is no rule."""

import pytest

from clawmini.core.errors import SettingsError

AGENT = "agents/a/settings.json"
BOX = "environments/box/env.json"


def policy(**keys):
    return {"policies": {"p": {"command": "true", **keys}}}


@pytest.mark.parametrize(
    ("name", "content", "place", "fix"),
    [
        ("settings.json", '{\n"api": true\n"web": {}}', "line 3, column 1", "Check the commas"),
        ("settings.json", "{“api”: true}", "line 1, column 2", "straight double quotes"),
        ("settings.json", "```json\n{}\n```", "line 1, column 1", "Remove the lines of backticks"),
        ("settings.json", '{"api": true,\n"api": false}', "line 2, column 1", "Keep one"),
        ("settings.json", "", "line 1", "write {}"),
        ("settings.json", "[]", "line 1", "one object"),
        ("settings.json", {"api": {"port": "3000"}}, "line 3, at api.port", "a whole number here, without quotes"),
        ("settings.json", {"web": {"port": 70000}}, "line 3, at web.port", "65535 or less"),
        ("settings.json", {"chats": {"defaultId": "a b"}}, "line 3, at chats.defaultId", "Use up to 64 letters"),
        ("settings.json", {"enviroments": {}}, "line 2, at enviroments", "Did you mean 'environments'?"),
        ("settings.json", {"Environment": {}}, "line 2, at Environment", "Did you mean 'environments'?"),
        ("settings.json", {"chats": {"environments": {}}}, "line 3, at chats.environments", "at the top"),
        ("settings.json", {"policies": {"run-host": False}}, "line 2, at policies", "belongs in policies.json"),
        ("settings.json", {"environments": []}, "line 2, at environments", "Write an object"),
        ("settings.json", {"environments": {".": "bublewrap"}}, "line 3", "Did you mean 'bubblewrap'?"),
        ("settings.json", {"environments": {".": "cladding"}}, "line 3", "not supported. Use 'bubblewrap'"),
        ("settings.json", {"environments": {"..": "none"}}, "line 3", "Write it from the root"),
        ("settings.json", {"environments": {"~/a": "none"}}, "line 3", "Write it from the root"),
        ("settings.json", {"environments": {"a": "none", "./a/": "box"}}, "line 4", "Keep one mapping"),
        ("policies.json", {"polices": {}}, "line 2, at polices", "Did you mean 'policies'?"),
        ("policies.json", policy(autoAprove=False), "line 5, at policies.p.autoAprove", "mean 'autoApprove'?"),
        ("policies.json", policy(autoApprove="false"), "line 5, at policies.p.autoApprove", "without quotes"),
        ("policies.json", policy(environment="sandbx"), "line 5, at policies.p.environment", "mean 'sandbox'?"),
        ("policies.json", policy(expiresAfter="soon"), "line 5, at policies.p.expiresAfter", 'like "90s"'),
        ("policies.json", policy(timeout=0), "line 5, at policies.p.timeout", 'like "90s"'),
        ("policies.json", policy(command=""), "line 4, at policies.p.command", "Fill it in"),
        ("policies.json", {"policies": {"p": {}}}, "line 3, at policies.p", "'command' is missing"),
        ("policies.json", {"policies": {"p": True}}, "line 3, at policies.p", "write a definition"),
        ("policies.yaml", "policies:\n  p:\n    command: a\n    args: b\n", "line 4, at policies.p.args", "a list"),
        ("policies.yaml", "policies:\n\tp: false\n", "line 2, column 1", "Check the indentation"),
        ("policies.yaml", "policies: {}\npolicies: {}\n", "line 2, column 1", "duplicate key"),
        (BOX, {"prefx": "a"}, "line 2, at prefx", "Did you mean 'prefix'?"),
        (BOX, {"prefix": "a\0"}, "line 2, at prefix", "Remove it"),
        (BOX, {"extends": "nothing"}, "line 2, at extends", "there is no environment"),
        (AGENT, {"environment": "box"}, "line 2, at environment", "top of the workspace's settings.json"),
        (AGENT, {"env": {"A B": "c"}}, "line 2, at env", "Use letters"),
        (AGENT, '{"env": {"MODEL": 4.10}}', "line 1, at env.MODEL", "text in quotes"),
        (AGENT, '{"fallbacks": [{},\n{"retries": NaN}]}', "line 2, at fallbacks[1].retries", "found NaN"),
        (AGENT, {"fallbacks": [{"delayMs": -1}]}, "line 4, at fallbacks[0].delayMs", "0 or more"),
    ],
)
def test_a_mistake_is_refused_with_its_file_place_and_fix(files, name, content, place, fix):
    files.write("settings.json", {"environments": {"./": "box"}})
    files.environment("box")
    files.agent("a")
    path = files.write(name, content)
    refusal = files.refusal()
    assert refusal.startswith(f"{path}, {place}")
    assert fix in refusal


@pytest.mark.parametrize("content", ["[" * 100_000, '{"files": "\\ud800"}', b"\xff\xfe\x00", b"\x00\x81\x8d"])
def test_nonsense_is_refused_by_name(files, content):
    path = files.write("settings.json", content)
    assert files.refusal().startswith(str(path))


def test_two_forms_of_one_file_and_a_dangling_link_are_refused(files):
    files.workspace.settings_file.symlink_to("nowhere")
    assert "cannot be read" in files.refusal()
    files.write("settings.yaml", "{}")
    assert "Remove one" in files.refusal()


def test_other_mistakes_stop_nobody_else(files):
    files.agent("a", comands={}, extends="shel")
    files.write("agents/b/settings.json", "{")
    misnamed = files.agent("c d")
    settings = files.source.checked()
    assert list(settings.agents) == ["default", "a"]
    for found, fix in zip(files.problems(), ("'commands'?", "'shell'?", "commas", "Rename its folder"), strict=True):
        assert fix in found
    assert str(misnamed) in files.problems()[-1]
    with pytest.raises(SettingsError, match=r"b/settings\.json, line 1"):
        settings.agent("b")


@pytest.mark.parametrize("name", ["settings.json", "policies.json", BOX, AGENT, "templates/t/settings.json"])
def test_the_last_good_settings_stay_until_the_file_is_mended(files, name):
    files.write("settings.json", {"environments": {"./": "box"}})
    files.write("policies.json", policy())
    files.environment("box", prefix="env")
    files.write("templates/t/settings.json", {"commands": {"new": "mine"}})
    files.agent("a", extends="t")
    good, text = files.source.checked(), (files.workspace.folder / name).read_text()

    def in_force(settings):
        agent = settings.agent("a")
        return agent.file, agent.environment.file, agent.policies, settings.safety_digests

    path = files.write(name, text[:-1])
    assert in_force(files.source.current()) == in_force(good)
    [problem] = files.problems()
    assert problem.startswith(str(path))
    assert "last good settings stay in force" in problem

    files.write(name, text.replace("mine", "your").replace("true", "echo").replace('"env"', '"env -i"'))
    assert files.problems() == []
    assert (in_force(files.source.current()) == in_force(good)) == (name in ("settings.json", AGENT))


def test_a_chat_keeps_its_last_good_agent_and_without_one_runs_nothing(files):
    files.write("chats/c/settings.json", {"defaultAgent": "a"})
    assert files.source.chat("c").agent == "a"
    for chat in "cd":
        files.write(f"chats/{chat}/settings.json", {"defaultAgent": 1})
    assert (files.source.chat("c").agent, len(files.source.chat("c").problems)) == ("a", 1)
    with pytest.raises(SettingsError, match="at defaultAgent"):
        files.source.chat("d")


def test_with_no_good_policies_none_is_offered(files):
    files.write("policy-scripts/run-host", "#!/bin/sh\n")
    files.write("policies.json", '{"policies": {"run-host": flase}}')
    assert files.source.current().agent("default").policies == {}


def test_a_folder_that_cannot_be_entered_is_named_and_does_not_pass_for_an_empty_one(files):
    files.write("settings.json", {"environments": {"./": "box"}})
    files.environment("box", extends="none")
    assert not files.problems()

    folder = files.workspace.environments / "box"
    folder.rename(folder.with_name("away"))
    folder.symlink_to("x" * 300)  # Unlike a folder without permissions, this stops root too.

    assert f"{BOX}: it cannot be read" in files.refusal()
    assert "the last good settings stay in force" in files.problems()[0]
