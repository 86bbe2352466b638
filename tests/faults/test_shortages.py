"""Things that run out, go missing or go quiet under a running server."""

import contextlib
import json
import os
import resource
import socket

from tests.faults.gates import lines
from tests.support.processes import eventually, is_alive


def test_the_server_outlives_running_out_of_descriptors(claw):
    claw.send("echo started >> ran; sleep 1000", wait=False)
    eventually(lambda: lines(claw.root / "main/ran"))
    [server] = claw.server_pids()
    before = resource.prlimit(server, resource.RLIMIT_NOFILE)
    assert before[0] == min(before[1], 65536) or before[0] >= 65536

    resource.prlimit(server, resource.RLIMIT_NOFILE, (1, before[1]))
    with contextlib.closing(socket.socket(socket.AF_UNIX)) as waiting, claw.redis() as client:
        # The library's own parser trips over a space in the socket's path.
        client.set_response_callback("CLIENT LIST", lambda listing, **_: listing.splitlines())
        waiting.connect(str(claw.workspace.api_socket))
        client.client_kill_filter(_type="normal", skipme=True)
        claw.add_policy("new", "true")
        eventually(lambda: len(client.client_list("normal")) == 1)
        reports = client.hgetall(claw.key("processes"))
    resource.prlimit(server, resource.RLIMIT_NOFILE, before)

    with claw.redis() as client:
        eventually(lambda: client.hgetall(claw.key("processes")) != reports)
    claw.reply("/stop")
    assert claw.reply("echo on") == "on"
    assert claw.server_pids() == [server]


def test_a_removed_redis_socket_heals(claw):
    claw.reply("echo kept > ran")
    old = claw.redis_pid()

    claw.workspace.redis_socket.unlink()

    eventually(lambda: claw.workspace.redis_socket.exists() and not is_alive(old))
    claw.until_status("healthy")
    assert claw.reply("cat ran") == "kept"


def test_a_redis_that_is_full_can_still_be_read_and_says_how_to_get_room(claw):
    claw.reply("echo before")
    claw.down()

    claw.run("up", env={"CLAWMINI_REDIS_MAXMEMORY": "100kb"})

    assert "CLAWMINI_REDIS_MAXMEMORY" in claw.run("messages", "send", "true", code=1).stderr
    assert "refuses writes" in " ".join(claw.json("status")["warnings"])
    assert "before" in claw.run("messages", "tail").stdout


def test_damage_in_one_chat_does_not_stop_another_in_the_same_directory(claw):
    claw.reply("true")
    with claw.redis() as client:
        client.hset(claw.key("damage"), "chat:main", "event chat:main/2: missing")

    assert claw.reply("echo free", "second", agent="main") == "free"


def test_a_message_whose_change_of_settings_fails_is_still_reported_as_stored(claw):
    claw.add_agent("other")
    claw.reply("true")
    claw.write(".clawmini/chats/main/settings.json", "{broken")

    receipt = claw.send("echo ran", agent="other")

    assert receipt["reply"] == "ran"
    assert "was not saved" in receipt["warnings"][-1]


def test_a_file_name_that_is_not_text_does_not_break_status(claw):
    folder = os.fsencode(claw.folder / "agents") + b"/caf\xe9"
    os.mkdir(folder)
    with open(folder + b"/settings.json", "w") as file:
        json.dump({}, file)

    assert "Rename its folder" in " ".join(claw.json("status")["warnings"])
