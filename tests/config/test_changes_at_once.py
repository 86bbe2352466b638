"""Changes of the settings that are made at the same time."""

import json
from concurrent.futures import ThreadPoolExecutor

from clawmini.config import documents
from clawmini.config.changing import changing
from clawmini.config.workspace import Workspace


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
