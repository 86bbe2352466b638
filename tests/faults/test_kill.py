"""kill -9, at each moment that matters. Nothing acknowledged is lost, and nothing runs twice."""

import contextlib
import os
import signal
import threading

from tests.faults.gates import add_counted_policy, hold_a_turn, lines
from tests.support.processes import eventually, is_alive, kill, tree


def test_queued_messages_run_in_order_and_the_cut_off_turn_waits_for_retry(claw):
    hold_a_turn(claw)
    for number in range(5):
        claw.send(f"echo {number} >> ran", wait=False)

    claw.kill_everything()
    claw.run("up")
    claw.settle()

    assert lines(claw.root / "main/ran") == ["held", *"01234"]
    [notice] = [line["content"] for line in claw.transcript(role="system")]
    assert "cut off by a crash" in notice
    assert "/retry" in notice
    claw.write("main/open", "")
    assert claw.reply("/retry") == "released"
    assert lines(claw.root / "main/ran") == ["held", *"01234", "held"]
    claw.run("audit", "verify")


def test_an_open_request_outlives_every_process_and_runs_once(claw):
    runs = add_counted_policy(claw)
    request_id = claw.ask("count")

    claw.kill_everything()

    assert request_id in claw.run("messages", "send", "/pending").stdout
    assert claw.approve(request_id)["status"] == "succeeded"
    claw.kill_everything()
    claw.run("requests", "approve", request_id, code=1)
    claw.settle()
    assert len(lines(runs)) == 1


def test_an_action_that_is_cut_off_has_an_unknown_outcome_and_is_never_repeated(claw):
    runs = add_counted_policy(claw, held=True)
    request_id = claw.ask("count --file note=hello.txt -- '{{note}}'")
    claw.run("requests", "approve", request_id)
    eventually(lambda: lines(runs))
    assert list((claw.folder / "tmp/pinned").iterdir())

    claw.kill_everything()
    claw.write("open", "")
    claw.up()
    claw.settle()

    assert claw.request(request_id)["status"] == "unknown"
    assert "Outcome unknown" in claw.transcript(role="agent")[-1]["content"]
    assert "unknown" in claw.reply(f"/approve {request_id}")
    assert len(lines(runs)) == 1
    assert not list((claw.folder / "tmp/pinned").iterdir())
    claw.run("audit", "verify")


def test_an_approval_that_no_worker_had_claimed_runs_after_the_crash(stopped):
    runs = add_counted_policy(stopped)
    stopped.serve("api,turns,scheduler")
    request_id = stopped.ask("count")
    stopped.run("requests", "approve", request_id)

    stopped.kill_everything()
    stopped.up()
    stopped.settle()

    assert stopped.request(request_id)["status"] == "succeeded"
    assert len(lines(runs)) == 1


def test_every_message_that_was_acknowledged_in_a_burst_survives(unconfined):
    acknowledged = []

    def send(chat):
        with contextlib.suppress(Exception):
            for number in range(90):
                unconfined.send(f"echo {number} >> ran", chat, wait=False)
                acknowledged.append((chat, f"echo {number} >> ran"))

    for chat in "abc":
        unconfined.add_agent(chat)
    senders = [threading.Thread(target=send, args=(chat,)) for chat in "abc"]
    for sender in senders:
        sender.start()
    eventually(lambda: len(acknowledged) > 30)
    unconfined.kill_everything()
    for sender in senders:
        sender.join()
    unconfined.up()

    for chat in "abc":
        unconfined.settle(chat)
        stored = [line["content"] for line in unconfined.transcript(chat, "user")]
        assert {text for name, text in acknowledged if name == chat} <= set(stored)
        ran = list(map(int, lines(unconfined.root / chat / "ran")))
        assert ran == sorted(set(ran))
        assert len(stored) - len(ran) <= len(unconfined.transcript(chat, "system")) <= 1
    unconfined.run("audit", "verify")


STUBBORN = "(setsid env -i sh -c 'trap \"\" TERM; echo $$ > child; while :; do sleep 0.1; done' &); sleep 1000"


def test_an_unconfined_tree_does_not_outlive_its_worker(unconfined):
    unconfined.send(STUBBORN, wait=False)
    [child] = eventually(lambda: lines(unconfined.root / "main/child"))

    kill(*unconfined.server_pids())

    eventually(lambda: not is_alive(int(child)))


def test_a_sandbox_does_not_outlive_its_worker(claw):
    hold_a_turn(claw)
    [server] = claw.server_pids()
    started = set(tree(server)) - {claw.redis_pid()}
    assert len(started) > 4

    kill(server)

    eventually(lambda: not any(map(is_alive, started)))


def test_what_is_left_when_the_keeper_dies_too_is_ended_at_the_next_start(unconfined):
    unconfined.send("echo $PPID $$ > pids; sleep 1000", wait=False)
    keeper, agent = map(int, eventually(lambda: lines(unconfined.root / "main/pids"))[0].split())
    kill(keeper, *unconfined.server_pids())
    assert is_alive(agent)

    unconfined.up()
    unconfined.settle()

    assert not is_alive(agent)


def test_a_killed_keeper_ends_its_turn_as_a_crash_and_the_next_turn_runs(unconfined):
    receipt = unconfined.send("echo $$ > pid; kill -9 $PPID; sleep 1000")

    assert receipt["status"] == "crashed"
    assert not is_alive(int(lines(unconfined.root / "main/pid")[0]))
    assert unconfined.reply("echo next") == "next"


def test_sigterm_lets_a_running_turn_finish_and_starts_no_other(claw):
    hold_a_turn(claw)
    claw.send("echo second >> ran", wait=False)
    [server] = claw.server_pids()

    os.kill(server, signal.SIGTERM)
    eventually(lambda: "event=stopping" in (claw.workspace.logs / "daemon.log").read_text())
    claw.write("main/open", "")
    eventually(lambda: not is_alive(server))

    assert lines(claw.root / "main/ran") == ["held"]
    assert not claw.workspace.redis_socket.exists()
    claw.up()
    claw.settle()
    assert [line["content"] for line in claw.transcript(role="agent")] == ["released", ""]
