"""Commands that start a server, while another is being started."""

import fcntl
import os
import time

from clawmini.store.locks import try_lock
from clawmini_cli import daemon
from clawmini_cli.client import Client


def test_a_start_that_is_overtaken_by_another_server_uses_that_one(stopped, monkeypatch, capsys):
    detach = daemon.detach

    def overtaken(workspace, options):
        rival = try_lock(daemon.serve_lock(workspace))
        try:
            return detach(workspace, options)
        finally:
            os.close(rival)
            stopped.up()

    monkeypatch.setattr(daemon, "detach", overtaken)
    assert daemon.start(Client(stopped.workspace)) is False
    assert (len(stopped.server_pids()), capsys.readouterr().err) == (1, "")
    assert "running already" in stopped.run("serve", "--detach", code=1).stderr


def test_a_look_at_a_lock_does_not_pass_for_its_holder(tmp_path, monkeypatch):
    with (path := tmp_path / "lock").open("w") as look:
        fcntl.flock(look, fcntl.LOCK_SH)
        monkeypatch.setattr(time, "sleep", lambda _: look.close())
        lock = try_lock(path)
    assert lock is not None
    assert try_lock(path) is None
    os.close(lock)
