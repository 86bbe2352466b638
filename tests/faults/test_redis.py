"""Redis goes away, refuses writes, loses data, or is written to by somebody else."""

import json
import shutil

import pytest

from tests.faults.gates import add_counted_policy, hold_a_turn, lines
from tests.support.processes import eventually, kill


@pytest.fixture
def remote(stopped, outside_redis):
    stopped.env["CLAWMINI_REDIS_URL"] = outside_redis.url
    return stopped


def test_the_private_redis_is_owner_only_and_durable_and_comes_back_by_itself(claw):
    with claw.redis() as client:
        assert client.config_get("port", "appendonly", "appendfsync", "maxmemory-policy") == {
            "port": "0",
            "appendonly": "yes",
            "appendfsync": "always",
            "maxmemory-policy": "noeviction",
        }
    assert claw.workspace.redis_socket.stat().st_mode & 0o077 == 0
    assert claw.json("status")["warnings"] == []
    hold_a_turn(claw)

    kill(claw.redis_pid())
    claw.write("main/open", "")

    claw.until_status("healthy")
    claw.settle()
    assert claw.transcript(role="agent")[-1]["content"] == "released"


def test_in_an_outage_the_sender_is_told_and_running_work_keeps_its_result(remote, outside_redis):
    runs = add_counted_policy(remote, held=True)
    remote.run("up")
    request_id = remote.ask("count")
    remote.run("requests", "approve", request_id)
    eventually(lambda: lines(runs))
    hold_a_turn(remote)
    remote.send("echo queued >> ran", wait=False)

    outside_redis.kill()
    remote.write("open", "")
    remote.write("main/open", "")
    refused = remote.run("messages", "send", "echo refused >> ran", code=1)
    assert "cannot be reached or written" in refused.stderr
    assert not remote.json("status")["healthy"]
    outside_redis.start()

    remote.settle()
    assert lines(remote.root / "main/ran") == ["held", "queued"]
    assert remote.request(request_id)["status"] == "succeeded"
    assert {event["event"]["outcome"] for event in remote.events("TurnEnded")} == {"succeeded"}
    assert len(lines(runs)) == 1


def test_a_redis_that_refuses_writes_runs_nothing_until_it_has_room(claw):
    with claw.redis() as client:
        client.config_set("maxmemory", 1)
        assert "memory limit" in claw.run("messages", "send", "echo refused >> ran", code=1).stderr
        client.config_set("maxmemory", 0)

    claw.reply("echo accepted >> ran")
    assert lines(claw.root / "main/ran") == ["accepted"]
    claw.run("audit", "verify")


def test_an_outside_server_that_can_lose_messages_draws_a_warning_and_its_password_shows_nowhere(remote):
    with remote.redis() as client:
        client.config_set("appendfsync", "everysec", "maxmemory-policy", "allkeys-lru")

    said = remote.run("up").stderr
    status = remote.json("status")

    for setting in ("appendfsync everysec", "maxmemory-policy allkeys-lru"):
        assert setting in said
        assert setting in " ".join(status["warnings"])
    remote.add_policy("env", "env", autoApprove=True)
    shown = remote.reply("clawmini-lite request env") + json.dumps(status) + remote.run("logs").stdout
    assert "CLAWMINI_WORKSPACE" in shown
    assert "correct-horse" not in shown
    with remote.redis() as client:
        assert all(key.decode().startswith(remote.key("")) for key in client.scan_iter())


def test_a_wrong_address_or_password_is_a_plain_error(remote, outside_redis):
    wrong = outside_redis.url.replace("correct", "wrong")
    assert "password" in remote.run("up", code=1, env={"CLAWMINI_REDIS_URL": wrong}).stderr
    assert "not a Redis address" in remote.run("up", code=1, env={"CLAWMINI_REDIS_URL": "localhost"}).stderr


def test_a_forgotten_address_does_not_start_an_empty_private_redis(remote):
    remote.run("messages", "send", "true")
    remote.down()

    assert "CLAWMINI_REDIS_URL is not set" in remote.run("up", code=1, env={"CLAWMINI_REDIS_URL": ""}).stderr
    assert not (remote.folder / "state/redis").exists()


def test_case_redis_recovery(stopped):
    stopped.add_agent("other")
    stopped.serve("api,turns,policies")
    receipts = [stopped.send(f"echo {number} >> ran", wait=False) for number in range(3)]
    stopped.send("echo other >> ran", "other", wait=False)
    with stopped.redis() as client:
        assert client.xdel(stopped.key("chat:main"), f"{receipts[1]['id']}-0")

    stopped.serve("scheduler,projector")

    damaged = stopped.until_status("damaged")
    assert damaged == {"chat:main": f"event chat:main/{receipts[1]['id']}: missing"}
    assert stopped.reply("cat ran", "other") == "other"
    assert "accept-loss" in stopped.run("messages", "send", "echo refused >> ran", code=1).stderr
    assert lines(stopped.root / "main/ran") == []

    stopped.run("audit", "accept-loss")

    assert stopped.reply("cat ran").split() == ["0", "2"]
    assert len(stopped.events("LossAccepted")) == 1
    assert "losses that you accepted" in stopped.run("audit", "verify").stdout


def test_an_approval_written_straight_into_redis_runs_nothing_and_fails_verify(claw):
    runs = add_counted_policy(claw)
    genuine, forged = claw.ask("count"), claw.ask("count")
    claw.approve(genuine)
    claw.settle()
    with claw.redis() as client:
        entries = client.xrange(claw.key("chat:main"))
        fields = next(fields for _, fields in entries if b"RequestApproved" in fields[b"event"])
        fields = {**fields, b"event": fields[b"event"].replace(genuine.encode(), forged.encode())}
        seq = len(entries) + 1
        client.xadd(claw.key("chat:main"), {**fields, b"previous": entries[-1][1][b"seal"]}, id=f"{seq}-0")
        # In one step, since the server may take the next position at any moment.
        link = "redis.call('XADD', KEYS[1], redis.call('XLEN', KEYS[1]) + 1 .. '-0', unpack(ARGV))"
        client.eval(link, 1, claw.key("feed"), "stream", "chat:main", "seq", seq)

    claw.until_status("damaged")
    assert f"The first bad event is chat:main/{seq}." in claw.run("audit", "verify", code=1).stdout
    claw.run("audit", "accept-loss")
    claw.settle()

    assert claw.request(forged)["status"] == "cancelled"
    assert len(lines(runs)) == 1


def test_a_redis_that_comes_back_empty_is_never_taken_for_a_new_one(claw):
    claw.reply("echo once >> ran")
    claw.down()
    shutil.rmtree(claw.folder / "state/redis")

    claw.up()

    assert "chat:main" in claw.until_status("damaged")
    claw.run("messages", "send", "echo refused >> ran", code=1)
    claw.run("audit", "verify", code=1)
    claw.run("audit", "accept-loss")
    assert claw.reply("cat ran") == "once"
    claw.run("audit", "verify")


def test_a_running_server_notices_that_redis_has_lost_its_data(claw):
    claw.reply("echo once >> ran")
    with claw.redis() as client:
        client.flushall()

    assert "damaged" in claw.run("messages", "send", "echo refused >> ran", code=1).stderr
    claw.run("audit", "accept-loss")
    assert claw.reply("cat ran") == "once"


def test_dropping_the_views_and_rebuilding_gives_the_same_views_and_starts_no_process(stopped):
    claw = stopped
    runs = add_counted_policy(claw)
    claw.add_agent("other")
    claw.up()  # After the settings are written, since a later change would be logged at any moment.
    approved, rejected, _ = claw.ask("count"), claw.ask("count", "other"), claw.ask("count")
    claw.approve(approved)
    claw.run("requests", "reject", rejected, "no")
    for chat in ("main", "other"):
        claw.settle(chat)

    def views():
        return claw.json("requests", "list", "--all"), claw.json("requests", "list"), claw.json("chats", "list")

    before, usage, events = views(), claw.json("usage"), claw.events()
    with claw.redis() as client:
        assert client.delete(*client.keys(claw.key("view:*"))) == 6
    assert f"{len(events)} events" in claw.run("audit", "rebuild").stdout

    assert (views(), claw.json("usage")) == (before, usage)
    assert [len(view) for view in before] == [3, 1, 2]
    assert claw.events() == events
    assert len(lines(runs)) == 1
