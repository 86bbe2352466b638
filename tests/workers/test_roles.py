"""Roles that run apart, and twice."""

import concurrent.futures
import re
import shutil
from pathlib import Path

from clawmini.core.roles import ROLES
from clawmini.store.checkpoints import Checkpoints
from tests.faults.gates import add_counted_policy, hold_a_turn, lines
from tests.support.processes import eventually, kill


def test_two_of_every_role_do_each_thing_once_and_either_half_carries_on_alone(stopped):
    runs = add_counted_policy(stopped)
    for chat in "ab":
        stopped.add_agent(chat, directory="common")
    firsts = [stopped.serve(role) for role in ROLES]
    stopped.serve("daemon")
    status = stopped.json("status")
    assert {role: len(found["processes"]) for role, found in status["roles"].items()} == dict.fromkeys(ROLES, 2)
    assert status["pid"] == firsts[0]

    def talk(chat):
        for number in range(8):
            stopped.send(f"mkdir lock && echo {chat}{number} >> ran && rmdir lock", chat, wait=False)
        stopped.approve(stopped.ask("count", chat))
        stopped.settle(chat)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(talk, "ab"))
    for chat in "ab":
        assert [line for line in lines(stopped.root / "common/ran") if line[0] == chat] == [
            f"{chat}{n}" for n in range(8)
        ]
    assert len(lines(runs)) == 2

    kill(*firsts)
    stopped.until_up()
    assert stopped.approve(stopped.ask("count"))["status"] == "succeeded"
    assert len(lines(runs)) == 3
    assert stopped.json("status")["healthy"]
    stopped.run("audit", "verify")


def test_status_names_a_missing_role_and_a_readers_lag(stopped):
    assert stopped.json("status", code=1) == {"running": False, "healthy": False}
    pid = stopped.serve("api")
    stopped.send("echo late", wait=False)

    status = stopped.json("status")
    assert (status["pid"], status["socket"]) == (pid, str(stopped.workspace.api_socket))
    assert status["redisUrl"].startswith("unix://")
    assert [role for role in ROLES if status["roles"][role]["healthy"]] == ["api"]
    assert status["readers"] == {name: {"position": 0, "lag": 3} for name in ("dispatcher", "projector")}
    assert "serve --only turns" in stopped.run("status", "--role", "turns", code=1).stdout

    stopped.run("serve", "--detach", "--exclude", "api")
    eventually(lambda: stopped.transcript(role="agent"))
    eventually(lambda: not any(reader["lag"] for reader in stopped.api("GET", "/api/status")["readers"].values()))


def test_a_lost_job_is_sent_again(stopped):
    stopped.serve("api,scheduler")
    stopped.send("echo found", wait=False)
    with stopped.redis() as client:
        eventually(lambda: client.delete(stopped.key("arq:turns")))

    stopped.serve("turns")

    assert eventually(lambda: stopped.transcript(role="agent"))[0]["content"] == "found"


def test_a_dead_workers_turn_is_closed_by_a_reaper_elsewhere_and_another_worker_goes_on(stopped):
    stopped.serve("api,scheduler")
    first = stopped.serve("turns")
    hold_a_turn(stopped)
    stopped.serve("turns")

    kill(first)

    assert stopped.reply("cat ran") == "held"
    assert "the process that ran it died" in stopped.transcript(role="system")[0]["content"]


def test_only_a_plain_serve_refuses_to_run_twice_and_several_clients_start_one_server(stopped):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        replies = pool.map(lambda number: stopped.run("messages", "send", f"echo {number}").stdout, range(3))
    assert list(replies) == ["0\n", "1\n", "2\n"]
    assert len(stopped.server_pids()) == 1

    assert "running already" in stopped.run("serve", code=1).stderr
    assert "not supported" in stopped.run("serve", "--only", "adapter-google-chat", code=1).stderr
    assert "Choose from" in stopped.run("serve", "--only", "turn", code=1).stderr
    detached = stopped.run("serve", "--detach", "--only", "projector").stdout
    assert int(re.search(r"process (\d+)", detached)[1]) in stopped.server_pids()
    assert "has stopped" in stopped.run("down").stdout
    assert stopped.server_pids() == []
    assert "not running" in stopped.run("down").stdout


def test_a_change_of_a_safety_setting_is_logged_with_both_digests(claw):
    def changes():
        return [e["event"] for e in claw.events("SettingsChanged") if e["event"]["file"].endswith("policies.json")]

    [first] = eventually(changes)
    claw.add_policy("new", "true")

    second = eventually(lambda: changes()[1:])[0]
    assert second["before"] == first["after"] != second["after"]


def test_the_scheduler_checkpoints_what_a_dead_writer_did_not(stopped):
    api = stopped.serve("api")
    stopped.send("true", wait=False)
    kill(api)
    checkpoints = Checkpoints(stopped.folder / "state/checkpoints")
    shutil.rmtree(stopped.folder / "state/checkpoints", ignore_errors=True)

    stopped.serve("scheduler")

    eventually(lambda: checkpoints.read("chat:main").seq == 3)


def test_the_server_does_not_load_the_extras_of_its_libraries(stopped):
    stopped.run("up", cold=True)
    stopped.reply("true")

    mapped = Path(f"/proc/{stopped.server_pids()[0]}/maps").read_text()
    assert "msgspec" in mapped
    assert "cryptography" not in mapped
