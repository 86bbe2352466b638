"""Changes of the settings that are made at the same time."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from clawmini.config import access_edits, documents
from clawmini.config.changing import changing
from clawmini.config.permissions import RuleEntry
from clawmini.config.workspace import Workspace
from clawmini.service.guard import permissions


def test_no_change_is_lost_to_another_or_to_one_that_is_taken_back(tmp_path):
    workspace = Workspace(tmp_path)
    file = workspace.settings_file
    documents.edit(file, {("readGrants",): {}})

    def keep(name):
        documents.edit(file, {("readGrants", name): []})

    def take_back(name):
        with changing(workspace, file):
            keep(name)
            raise ValueError

    with ThreadPoolExecutor(8) as pool:
        for number in range(12):
            pool.submit(keep, f"kept{number}")
            pool.submit(take_back, f"undone{number}")

    assert set(json.loads(file.read_text())["readGrants"]) == {f"kept{number}" for number in range(12)}


_LISTS = {
    "domains": (
        lambda workspace, name: access_edits.allow(workspace, None, "domain", [name]),
        lambda workspace, name: access_edits.remove(workspace, None, "domain", [name]),
        lambda workspace: access_edits.listed(workspace, None, "domain"),
    ),
    "rules": (
        lambda workspace, name: permissions.set_rule(workspace, None, RuleEntry(name, "deny")),
        lambda workspace, name: permissions.remove_rule(workspace, None, name),
        lambda workspace: [rule.command for rule in permissions.in_force(workspace, None).rules],
    ),
}


@pytest.mark.parametrize(("add", "remove", "listed"), _LISTS.values(), ids=_LISTS)
def test_a_list_loses_no_new_entry_and_gets_no_removed_one_back(tmp_path, add, remove, listed):
    workspace = Workspace(tmp_path)
    workspace.folder.mkdir()
    old, new = ([f"{age}{number}.example.com" for number in range(6)] for age in ("old", "new"))
    for name in old:
        add(workspace, name)

    with ThreadPoolExecutor(8) as pool:
        for gone, added in zip(old, new, strict=True):
            pool.submit(remove, workspace, gone)
            pool.submit(add, workspace, added)

    assert sorted(listed(workspace)) == new
