"""Where an agent may work, and that nothing it leaves there is taken for the user's."""

import sys

import pytest

from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace, find_workspace
from clawmini.core.errors import Refused, SettingsError
from tests.config.conftest import Files


@pytest.mark.parametrize(
    ("directory", "cause"),
    [
        (".", "contains the settings"),
        (".clawmini/agents", "among the settings"),
        ("../elsewhere", "outside the workspace"),
        ("~/elsewhere", "outside the workspace"),
        ("team", "contains the agent 'b'"),
        ("link", "symbolic link"),
        ("venv", "clawmini's own program"),
        ("dotfiles", "the target of .clawmini/policies.json"),
    ],
)
def test_a_sandbox_never_shows_what_is_not_the_agents(files, monkeypatch, directory, cause):
    monkeypatch.setattr(sys, "prefix", str(files.root / "venv"))
    monkeypatch.setenv("HOME", str(files.root.parent))
    (files.root / "dotfiles").mkdir()
    (files.root / "dotfiles/policies.json").write_text("{}")
    files.workspace.policies_file.symlink_to("../dotfiles/policies.json")
    (files.root / "link").symlink_to("real")
    files.agent("b", directory="team/b")
    path = files.agent("a", directory=directory)
    assert files.refusal().startswith(f"{path}, at directory")
    assert cause in files.refusal()
    assert set(files.source.current().agents) == {"default", "b"}


def test_agents_may_share_a_directory_and_only_an_unconfined_default_has_the_root(files):
    files.agent("a", directory="default")
    assert {agent.directory for agent in files.source.checked().agents.values()} == {files.root / "default"}
    files.write("settings.json", {"environments": {}})
    assert files.source.checked().agent("default").directory == files.root


@pytest.mark.parametrize(
    "policy",
    [
        {"command": "./a/run", "autoApprove": True},
        {"command": "./link/run", "allowHelp": True},
        {"command": "sh", "args": ["a/run"], "autoApprove": True},
        {"command": "sh", "args": ["-c", "cd /; . ./a/run"], "autoApprove": True},
    ],
)
def test_what_an_agent_can_write_never_runs_unasked(files, policy):
    files.agent("a")
    (files.root / "link").symlink_to("a")
    files.write("policies.json", {"policies": {"p": policy, "asked": {"command": "./a/run"}}})
    assert "line 3, at policies.p: an agent can write" in files.refusal()
    assert list(files.source.current().agent("a").policies) == ["asked"]


def test_a_router_may_not_name_an_agents_file(files):
    files.agent("a")
    with pytest.raises(SettingsError, match="Move that file"):
        files.source.checked().check_host_command(files.workspace, "The router", "sh -c 'node a/r.js'", files.root)


@pytest.fixture
def found_from(monkeypatch):
    monkeypatch.delenv(WORKSPACE_VARIABLE, raising=False)

    def find(directory):
        directory.mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(directory)
        return find_workspace().root

    return find


@pytest.mark.parametrize("place", ["a", "a/deep/er", "default", ".clawmini/homes/a"])
@pytest.mark.parametrize("marker", [".clawmini", ".git"])
def test_a_planted_workspace_is_passed_over(files, found_from, place, marker):
    files.agent("a")
    (files.root / place / marker).mkdir(parents=True)
    assert found_from(files.root / place / "below") == files.root


def test_it_is_passed_over_when_the_agent_is_broken_or_gone(files, found_from):
    planted = Files(files.root / "work")
    path = files.write("agents/a/settings.json", '{"directory": "work"')
    assert found_from(planted.root) == files.root
    files.workspace.remember_agent_directory(planted.root)
    path.unlink()
    assert found_from(planted.root) == files.root


def test_the_users_own_inner_or_named_workspace_is_found(files, found_from, monkeypatch):
    inner = Files(files.root / "mine")
    assert found_from(inner.root / "notes") == inner.root
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(files.root))
    assert found_from(inner.root) == files.root


def test_a_directory_that_is_gone_or_no_workspace_gets_advice(tmp_path, found_from):
    with pytest.raises(Refused, match="clawmini init"):
        Workspace(tmp_path).require()
    found_from(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    with pytest.raises(Refused, match="has been removed"):
        find_workspace()
