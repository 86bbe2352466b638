import json
import shutil

import pytest

from clawmini.config.workspace import Workspace
from clawmini.service.monitoring.doctor import storage
from clawmini.store import identity, migration


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_lost_redis_is_told_of_everywhere_and_a_newer_store_is_refused_untouched(unconfined):
    claw, state = unconfined, unconfined.workspace.state
    claw.reply("true")
    claw.run("down")
    original = (state / "identity.json").read_text()
    (state / "identity.json").write_text(json.dumps({"format": 2, "keys": ["of another shape"]}))
    before = contents(state)

    assert "newer clawmini" in claw.run("up", code=1).stderr
    assert "newer clawmini" in str(list(storage.redis(claw.workspace)))
    assert contents(state) == before

    (state / "identity.json").write_text(original)
    shutil.rmtree(state / "redis")
    assert "come back empty" in claw.run("up").stderr
    assert "come back empty" in str(list(storage.redis(claw.workspace)))
    assert "clawmini restore" in claw.json("status")["problems"][0]


def test_a_migration_backs_up_first_and_keeps_that_backup_through_a_second_attempt(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path)
    workspace.folder.mkdir()
    old = identity.load_identity(workspace)
    (workspace.state / "data").write_text("old")

    def step(state):
        (state / "data").write_text("new")

    def broken_step(state):
        step(state)
        raise OSError("the disk is full")

    monkeypatch.setattr(identity, "FORMAT_VERSION", 2)
    monkeypatch.setitem(migration.STEPS, 1, broken_step)
    with pytest.raises(OSError, match="full"):
        identity.load_identity(workspace)
    monkeypatch.setitem(migration.STEPS, 1, step)

    assert identity.load_identity(workspace) == identity.Identity(2, old.id, old.key)
    assert (workspace.state / "before-format-2/data").read_text() == "old"
    assert json.loads((workspace.state / "before-format-2/identity.json").read_text())["format"] == 1
