"""Limits on memory and processes: rlimits in the real sandbox, and cgroups in a tree of plain files."""

import os
import re
import subprocess

import pytest

from clawmini.config.access import Access
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox import bubblewrap, cgroups, resources

ACCESS = Access(max_memory_mib=200, max_processes=12)
DELEGATED = {cgroups.VARIABLE: cgroups.DELEGATED}


def test_an_agent_can_reserve_any_address_space_but_not_use_more_memory_or_lift_its_limit(claw):
    claw.write(".clawmini/sandbox.json", {"sandbox": {"maxMemoryMiB": 200}})
    python = f"{bubblewrap.python_inside()[0]} -c"
    reserve = "import mmap; mmap.mmap(-1, 1 << 36, mmap.MAP_PRIVATE, prot=0); bytearray(50 << 20); print(1)"
    assert claw.reply(f"{python} '{reserve}'") == "1"
    assert "MemoryError" in claw.reply(f"ulimit -d unlimited; {python} 'bytearray(300 << 20)' 2>&1; true")


def test_the_shell_sets_the_process_limit_for_an_ordinary_user(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "", "6.8.0", "", "")))
    for shell in ("/bin/sh", "bash"):
        argv = resources.inside(ACCESS, [shell, "-c", "exec cat /proc/self/limits"])
        done = subprocess.run(argv, capture_output=True, text=True, check=True)
        assert (re.search(r"Max processes +(\d+) +(\d+)", done.stdout).groups(), done.stderr) == (("12", "12"), "")


@pytest.mark.parametrize(
    ("controllers", "kernel", "uid", "expected"),
    [
        ((), "5.14.0-70.el9", 1000, ("rlimit", "rlimit")),
        ((), "5.4.0-200-generic", 1000, ("rlimit", None)),
        ((), "6.8.0", 0, ("rlimit", None)),
        (("pids",), "5.4.0", 0, ("rlimit", "cgroup")),
        (("memory", "pids"), "6.8.0", 1000, ("cgroup", "cgroup")),
    ],
)
def test_a_limit_is_claimed_only_where_it_works(controllers, kernel, uid, expected):
    assert resources.means(controllers, kernel, uid) == expected


@pytest.fixture
def unit(tmp_path):
    """The cgroup of process 7, under `tmp_path` as the root."""
    folder = tmp_path / "sys/fs/cgroup/app.slice/clawmini.service"
    folder.mkdir(parents=True)
    for name, content in {"controllers": "cpu memory pids\n", "procs": "7\n", "subtree_control": ""}.items():
        (folder / f"cgroup.{name}").write_text(content)
    (tmp_path / "proc/7").mkdir(parents=True)
    (tmp_path / "proc/7/cgroup").write_text("0::/app.slice/clawmini.service\n")
    return folder


def test_only_a_cgroup_that_was_delegated_is_used(unit, tmp_path):
    assert cgroups.delegated({}, 7, tmp_path) is None
    for own, is_usable in {
        "0::/app.slice/clawmini.service/clawmini-server": True,
        "4:memory:/app.slice/clawmini.service\n0::/": False,
        "0::/elsewhere": False,
    }.items():
        (tmp_path / "proc/7/cgroup").write_text(own)
        assert bool(cgroups.delegated(DELEGATED, 7, tmp_path)) == is_usable
    assert not [path for path in unit.iterdir() if path.is_dir()], "looking changes nothing"


def test_a_sandbox_joins_a_group_with_its_limits_or_does_not_start(unit, tmp_path, monkeypatch):
    delegation = cgroups.delegated(DELEGATED, 7, tmp_path)
    delegation.take_over()
    assert (unit / "clawmini-server/cgroup.procs").read_text() == "7"
    assert (unit / "cgroup.subtree_control").read_text() == "+memory +pids"
    monkeypatch.setattr(resources, "_delegation", lambda: delegation)
    assert resources.inside(ACCESS, ["/bin/sh", "-c", "true"]) == ["/bin/sh", "-c", "true"]

    argv = resources.outside(ACCESS, ["/bin/sh", "-c", "echo $$"])
    pid = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    (group,) = unit.glob("agent-*")
    written = {path.name: path.read_text() for path in group.iterdir()}
    assert written == {
        "cgroup.procs": pid,
        "memory.max": str(200 * limits.MIB),
        "memory.swap.max": "0",
        "pids.max": "12",
    }

    unit.rename(unit.with_name("gone"))
    done = subprocess.run(argv, capture_output=True, check=False)
    assert (done.returncode != 0, done.stdout) == (True, b"")
    with pytest.raises(Refused, match="Delegate="):
        resources.outside(ACCESS, ["/bin/true"])


def test_groups_go_once_they_are_empty_and_old(unit):
    now = 0
    delegation = cgroups.Delegation(unit, lambda: now)
    finished, busy = (delegation.new_group(ACCESS).parent for _ in range(2))
    for file in finished.iterdir():  # Here, files stand for the processes that keep a group from being removed.
        file.unlink()
    delegation.new_group(ACCESS)
    assert finished.exists()
    now = 3600
    delegation.new_group(ACCESS)
    assert (finished.exists(), busy.exists()) == (False, True)
