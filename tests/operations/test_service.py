"""`clawmini service`. No systemd takes part: the unit is read by its rules, and its command is run."""

import glob
import re
import shlex
import stat
import subprocess
import sys

import pytest

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.service.admin import systemd
from tests.support.installation import Installation

KEY = 'dummy "key" $with `all` \\ sorts\nOF=things'


def settings_of(unit):
    found = {}
    for name, value in re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE):
        assert "%" not in value.replace("%%", ""), "systemd would expand it"
        found.setdefault(name, []).append(value.replace("%%", "%"))
    return found


@pytest.fixture
def odd(tmp_path):
    installation = Installation(tmp_path / """100%h "café" $HOME l'été [1] \\""")
    installation.env["XDG_CONFIG_HOME"] = str(tmp_path / "config")
    installation.init()
    yield installation
    installation.close()


def test_the_units_own_command_serves_the_workspace_whatever_its_path(odd, tmp_path):
    odd.env["PATH"] = f"{tmp_path}/my clis:{odd.root}/main/bin:.:{odd.env['PATH']}"
    printed = odd.run("service", "install", "--stdout").stdout
    assert not (tmp_path / "config").exists()
    unit = settings_of(printed)
    variables = dict(shlex.split(line)[0].split("=", 1) for line in unit["Environment"])
    assert unit["WorkingDirectory"] == [f"{odd.root}/"]
    folders = variables["PATH"].split(":")
    assert folders[0] == f"{tmp_path}/my clis"
    assert not {f"{odd.root}/main/bin", "."} & set(folders), "an agent could put a program there"
    slowest_stop = limits.SHUTDOWN_GRACE_SECONDS + 2 * limits.KILL_GRACE_SECONDS + 2 * limits.REDIS_CALL_SECONDS
    assert (int(unit["TimeoutStopSec"][0]) > slowest_stop, unit["KillMode"]) == (True, ["mixed"])

    assert (variables.pop("CLAWMINI_CGROUP"), unit["Delegate"]) == ("delegated", ["memory pids"])  # Not so in a test.
    program, *words = shlex.split(unit["ExecStart"][0])
    server = odd.spawn(program.removeprefix(":"), *words, env=variables)
    odd.until_up()
    assert odd.reply("echo served") == "served"
    assert "clawmini down" in odd.run("service", "install").stdout
    assert (tmp_path / "config/systemd/user/clawmini.service").read_text() == printed
    server.terminate()
    assert server.wait() == 0


def test_secrets_lie_in_a_private_file_and_outlast_another_install(odd, tmp_path):
    def saved(name):
        script = f'. "$0"; printf %s "${name}"'
        return subprocess.run(["sh", "-c", script, private], env={}, capture_output=True, text=True, check=True).stdout

    odd.add_agent("keyed", "cat", env={"MY_KEY": True})
    url, private = "redis://:dummy-password@example.com/0", systemd.variables_file(odd.workspace)
    said = odd.run("service", "install", env={"MY_KEY": KEY, "CLAWMINI_REDIS_URL": url, "OTHER": "unasked"}).stdout
    assert re.search(r"daemon-reload\n.*enable --now clawmini.service\n.*enable-linger", said)
    file = tmp_path / "config/systemd/user/clawmini.service"
    assert "dummy" not in file.read_text() + said
    pattern = settings_of(file.read_text())["EnvironmentFile"][0].removeprefix("-")
    assert glob.glob(re.sub(r"\\(.)", lambda found: glob.escape(found[1]), pattern)) == [str(private)]
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    odd.run("service", "install", env={"OF": "x", "CLAWMINI_REDIS_URL": f"{url}1"})
    assert (saved("MY_KEY"), saved("CLAWMINI_REDIS_URL"), saved("OTHER")) == (KEY, f"{url}1", "")

    odd.run("service", "uninstall")
    assert (file.exists(), private.exists()) == (False, False)
    assert "There is no" in odd.run("service", "uninstall", code=1).stderr
    file.write_text("[Service]\n")
    for verb in ("install", "uninstall"):
        assert "--name" in odd.run("service", verb, code=1).stderr
    assert "not a valid" in odd.run("service", "install", "--name", "../x", code=1).stderr
    assert "second.service" in odd.run("service", "install", "--name", "second").stdout
    assert file.read_text() == "[Service]\n"


def test_paths_that_systemd_cannot_take_as_they_are(stopped, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/srv/l'été/python")
    words = shlex.split(settings_of(systemd.unit(stopped.workspace))["ExecStart"][0])
    assert words[:4] == [":/bin/sh", "-c", 'exec "$0" "$@"', "/srv/l'été/python"]
    monkeypatch.setenv("PATH", "/a\nExecStartPre=/b")
    with pytest.raises(Refused, match="control character"):
        systemd.unit(stopped.workspace)
