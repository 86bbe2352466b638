import pytest

from clawmini.service.admin import environment_admin


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({}, ("bubblewrap", "bubblewrap")),
        ({"environments": None}, ("bubblewrap", "bubblewrap")),
        ({"environments": {}}, ("none", "none")),
        ({"environments": {"./a": "none"}}, ("none", "bubblewrap")),
        ({"environments": {"./": "none", "ab/": "bubblewrap"}}, ("none", "bubblewrap")),
        ({"environments": {"./": "none", "ab": "empty"}}, ("none", "bubblewrap")),
    ],
)
def test_only_an_explicit_choice_is_unconfined(files, settings, kinds):
    files.write("settings.json", settings)
    files.environment("empty", prefix=" ")
    files.agent("a")
    files.agent("b", directory="ab/deep")
    assert tuple(files.source.checked().agent(name).environment.kind for name in "ab") == kinds


def test_a_chain_merges_from_its_base_up(files):
    files.write("settings.json", {"environments": {"./": "child"}})
    files.environment("child", extends="child", env={"A": "child"})
    files.write("templates/environments/child/env.json", {"extends": "base", "up": "middle", "env": {"B": False}})
    files.environment("base", prefix="box {COMMAND}", up="base", env={"A": "base", "B": "base", "C": "base"})
    profile = files.write("environments/base/profile", "")

    found = files.source.checked().agent("default").environment
    assert (found.kind, found.file.up, found.file.env) == ("prefix", "middle", {"A": "child", "B": False, "C": "base"})
    assert found.support_file("profile") == profile
    nearer = files.write("environments/child/profile", "")
    assert found.support_file("profile") == nearer


def test_a_circle_is_refused(files):
    files.write("settings.json", {"environments": {"./": "one"}})
    files.environment("one", extends="two")
    path = files.environment("two", extends="one")
    assert files.refusal().startswith(f"{path}, line 2, at extends: the environments extend each other")


def test_a_parent_with_a_bad_name_is_reported_where_it_stands(files):
    files.write("settings.json", {"environments": {"./": "one"}})
    path = files.environment("one", extends="../two")
    assert files.refusal().startswith(f"{path}, line 2, at extends: '../two' is not a valid")


def test_an_environment_that_vanishes_stays_in_force(files):
    files.write("settings.json", {"environments": {"./": "box"}})
    path = files.environment("box", prefix="box '{COMMAND}'")
    assert "Write a bare {COMMAND}" in files.problems()[0]
    path.unlink()
    assert files.source.current().agent("default").environment.kind == "prefix"
    assert "there is no environment 'box'" in files.refusal()


@pytest.mark.parametrize("written", ["../mon café/a", "~/mon café/a", "./b/../a"])
def test_each_spelling_of_a_path_maps_the_same_directory(files, monkeypatch, written):
    monkeypatch.setenv("HOME", str(files.root.parent))
    files.write("settings.json", {"environments": {"./": "none", "a": "none"}})
    files.agent("a")

    environment_admin.enable(files.workspace, "bubblewrap", written, fork=False)
    assert environment_admin.listing(files.workspace)[1:] == [{"path": written, "name": "bubblewrap", "agents": ["a"]}]

    environment_admin.go_without_sandbox(files.workspace)
    assert not files.source.checked().agent("a").is_confined
