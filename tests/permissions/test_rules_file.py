"""permissions.json, `clawmini permissions` and /permissions."""

import json

import pytest

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError
from clawmini.service.guard.permissions import check
from tests.chats.shared import Chat

DENY = {"command": "rm", "action": "deny"}


@pytest.fixture
def source(tmp_path):
    (tmp_path / ".clawmini").mkdir()
    for name in ("one", "two"):
        (tmp_path / ".clawmini/agents" / name).mkdir(parents=True)
        (tmp_path / ".clawmini/agents" / name / "settings.json").write_text("{}")
    return SettingsSource(Workspace(tmp_path))


def write(tmp_path, content):
    (tmp_path / ".clawmini/permissions.json").write_text(json.dumps(content))


def action(source, agent):
    return check(source.current().agent(agent).permissions, "rm x").action


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"rule": [DENY]}, "Did you mean 'rules'"),
        ({"rules": [{**DENY, "action": "denny"}]}, r"rules\[0\].action.*Did you mean 'deny'"),
        ({"rules": [{**DENY, "pasthrough": []}]}, "Did you mean 'passthrough'"),
        ({"rules": [{**DENY, "passthrough": [""]}]}, "empty"),
        ({"rules": [{**DENY, "command": "rm 'x"}]}, "quote"),
        ({"dynamic": "aks"}, "Did you mean 'ask'"),
        ({"projects": {"one": {"rules": [{"command": "rm"}]}}}, "'action' is missing"),
    ],
)
def test_a_broken_file_stops_a_start_and_later_leaves_the_last_good_rules(tmp_path, source, content, words):
    write(tmp_path, content)
    with pytest.raises(SettingsError, match=words):
        source.checked()
    with pytest.raises(SettingsError, match=r"permissions\.json"):
        action(source, "one")
    write(tmp_path, {"rules": [DENY]})
    assert action(source, "one") == "deny"
    write(tmp_path, content)
    assert action(source, "one") == "deny"


def test_a_project_holds_for_its_agent_and_a_misspelt_one_for_all(tmp_path, source):
    write(tmp_path, {"projects": {"one": {"rules": [DENY]}}})
    assert (action(source, "one"), action(source, "two")) == ("deny", "allow")
    write(tmp_path, {"projects": {"onee": {"rules": [DENY]}}})
    assert (action(source, "one"), action(source, "two")) == ("deny", "deny")
    with pytest.raises(SettingsError, match="no agent works in"):
        source.checked()


def test_the_starter_rules_can_be_checked_with_no_server(stopped):
    checked = stopped.json("permissions", "check", "cd x && git push")
    assert (checked["action"], checked["rule"]["command"]) == ("stage", "git push")
    assert "ask   git rebase" in stopped.run("permissions", "list").stdout
    stopped.write(".clawmini/permissions.json", {"rules": [{**DENY, "command": "rm *"}]})
    assert "no special meaning" in stopped.run("permissions", "check", "rm x").stderr
    assert not stopped.workspace.api_socket.exists()


def test_the_chat_command_sets_tries_and_removes_rules(shared):
    chat, other = Chat(shared), Chat(shared)

    def say(words, where=chat):
        return where.send(f"/permissions {words}")["reply"]

    say("ask \u201cnpm publish\u201d unless \u2014dry-run")
    assert [say(f"check {it}").split(",")[0] for it in ("npm publish", "npm publish --dry-run")] == ["ask", "allow"]
    assert "npm publish" not in say("", other)
    say("global deny npm publish")
    assert "deny  npm publish" in say("", other)
    assert "still gets deny" in say("allow npm publish")
    assert "with `global`" in say("remove npm publish", other)
    say("global remove npm publish")
    assert say("check npm publish").startswith("allow, by the rule")
    assert "Nothing was changed" in say("deny npm *")
    say("dynamic deny")
    assert say("check $tool").startswith("deny")
