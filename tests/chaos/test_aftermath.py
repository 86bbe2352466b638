"""Each check of the quiet system passes a sound one, and objects to a single flaw."""

import os
import stat
import subprocess
from types import SimpleNamespace

import pytest

from tests.chaos import aftermath


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(aftermath, "_SECONDS", 0)


def crew_of(*workers, exits=()):
    members = [SimpleNamespace(name="turns-1", worker=worker) for worker in workers]
    calls = {"dismiss": lambda: None, "terminate": lambda _: None, "has_ended": lambda: True}
    return SimpleNamespace(crew=SimpleNamespace(members=members, is_complete=all(workers), exits=exits, **calls))


@pytest.mark.parametrize(
    ("rule", "variable"),
    [(aftermath.no_process_outlives_its_run, "CLAW_RUN"), (aftermath.no_process_outlives_the_roles, "CLAWMINI_ANY")],
)
def test_a_process_that_is_left_over(rule, variable, impatient, monkeypatch):
    def objections_to(name):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["/bin/sh", "-c", "echo; read -r _"], env={name: "left/over"}, **pipes) as process:
            process.stdout.readline()
            # As in a run's own namespace, where no other test's processes show.
            monkeypatch.setattr(aftermath, "os", SimpleNamespace(listdir=lambda _: [str(process.pid)]))
            return [said.startswith(f"{process.pid} ") for said in rule(crew_of("worker"), None)]

    assert (objections_to("OTHER"), objections_to(variable)) == ([], [True])


def test_a_role_that_never_gets_ready_or_ends_badly(impatient, monkeypatch):
    monkeypatch.setattr(aftermath, "_of_the_product", list)
    rule, ending = aftermath.no_process_outlives_the_roles, "turns-1 exited with 1"

    assert list(rule(crew_of(None), None)) == ["turns-1 never got ready"]
    assert list(rule(crew_of("worker", exits=[ending]), None)) == [ending]


def test_a_socket_that_machines_would_share(tmp_path):
    world = SimpleNamespace(machines=["one"], claw=SimpleNamespace(root=tmp_path))
    (tmp_path / "file").touch()
    assert list(aftermath.machines_share_no_socket(world, None)) == []

    os.mknod(tmp_path / "socket", stat.S_IFSOCK)

    assert list(aftermath.machines_share_no_socket(world, None)) == [str(tmp_path / "socket")]


def test_a_missing_role_a_wrong_view_and_a_lost_event(empty, monkeypatch):
    claw = empty.init("none")
    world = SimpleNamespace(claw=claw, redis=SimpleNamespace(client=claw.redis))

    def objections(rule):
        return "\n".join(rule(world, SimpleNamespace(insist=claw.api)))

    claw.serve("api,policies,projector,scheduler")
    with monkeypatch.context() as patch:
        patch.setattr(aftermath, "_SECONDS", 0)
        assert "role turns" in objections(aftermath.every_role_is_healthy)
    claw.serve("turns")
    assert objections(aftermath.every_role_is_healthy) == ""

    claw.reply("true")
    assert objections(aftermath.views_equal_a_rebuild) == objections(aftermath.audit_verify_passes) == ""
    with claw.redis() as client:
        client.hset(claw.key("view:chats"), "made-up", client.hget(claw.key("view:chats"), "main"))
        assert objections(aftermath.views_equal_a_rebuild) == "chats differs"

        client.xdel(claw.key("chat:main"), "2-0")
        assert "chat:main/2" in objections(aftermath.audit_verify_passes)
