"""The macOS profile and command line. No Mac takes part, so nothing here shows that macOS accepts them."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from clawmini.sandbox import seatbelt
from tests.operations.shared import examined, faults


@pytest.fixture
def walls(tmp_path):
    user = tmp_path.resolve() / 'l\'été ") (allow default) ("'
    folder = user / "work/.clawmini"
    return seatbelt.Walls(
        read=[user],
        write=[user / "work/main"],
        hidden=[folder, tmp_path / "run"],
        ours=[tmp_path / "run/turn"],
        home=folder / "homes/main",
        has_network=False,
        proxy_port=4321,
    )


def rights(walls, path):
    """What the rules about trees leave of reading and writing, where the last match wins."""
    text, parameters = seatbelt.profile(walls)
    granted = set()
    for verdict, operations, filters in re.findall(r"^\((allow|deny)((?: file-\w+\*)+) (.*)", text, re.MULTILINE):
        if any(path.is_relative_to(parameters[key]) for key in re.findall(r'subpath \(param "(\w+)"', filters)):
            named = set(re.findall(r"file-(\w+)", operations))
            granted = granted | named if verdict == "allow" else granted - named
    return granted


def test_the_profile_denies_by_default_and_hides_our_files_whatever_is_allowed(walls, tmp_path):
    text, parameters = seatbelt.profile(walls)
    assert text.startswith("(version 1)\n(deny default)\n")
    assert text.count("(") == text.count(")")
    assert not re.search(r"allow default|été", text)
    assert set(re.findall(r'\(param "(\w+)"\)', text)) == set(parameters)
    assert rights(walls, walls.write[0] / "notes") == rights(walls, walls.home / "login") == {"read", "write"}
    assert rights(walls, walls.read[0] / "notes") == rights(walls, walls.ours[0] / "message") == {"read"}
    for closed in (walls.hidden[0] / "state", walls.hidden[0] / "homes/other", tmp_path / "run/other", tmp_path / "x"):
        assert rights(walls, closed) == set()


def test_the_network_is_the_proxy_all_or_nothing_and_no_socket_but_the_turns(walls):
    def ways(**changes):
        return re.findall(r"\(remote (.*?)\)", seatbelt.profile(replace(walls, **changes))[0])

    own_socket = 'unix-socket (subpath (param "OURS_0"'
    assert ways() == [own_socket, 'tcp "localhost:4321"']
    assert ways(has_network=True, proxy_port=None) == [own_socket, 'ip "*:*"']
    assert "network-outbound" not in seatbelt.profile(replace(walls, proxy_port=None, ours=[]))[0]


def test_the_command_line(walls, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    launch = seatbelt.launch(["/bin/sh", "-c", 'ls -d "$TMPDIR"'], {"PATH": "/usr/bin:/bin"}, walls)
    assert launch.argv[:3] == ["/usr/bin/sandbox-exec", "-p", seatbelt.profile(walls)[0]]
    assert launch.argv[launch.argv.index(f"HOME_0={walls.home}") - 1] == "-D"
    inside = launch.argv[launch.argv.index("/bin/sh") :]
    shown = subprocess.run(inside, env=launch.env, capture_output=True, text=True, check=True).stdout
    assert shown == f"{walls.home}/tmp\n"


def test_off_macos_a_workspace_that_extends_it_loads_and_runs_nothing(claw):
    claw.write(".clawmini/environments/macos/env.json", {"extends": "macos"})
    claw.configure(environments={"./": "macos"})
    assert "need macOS" in claw.send("touch ran")["error"]
    assert not list(claw.root.rglob("ran"))
    assert faults(examined(claw, code=1)) == {"sandbox.macos"}
