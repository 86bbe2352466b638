"""The user API, on its real socket."""

import contextlib
import json
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

from clawmini.core import limits
from tests.chats.shared import Chat


@contextlib.contextmanager
def subscribed(claw, path, last_id=None):
    with contextlib.closing(claw.connect()) as connection:
        connection.request("GET", path, headers={"Last-Event-ID": last_id} if last_id else {})
        with connection.getresponse() as response:
            assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
            yield events_of(response)


def events_of(response):
    identity = None
    for line in response:
        if line.startswith(b"id: "):
            identity = line[4:].decode().strip()
        elif line.startswith(b"data: "):
            event = json.loads(line[6:])
            assert identity == event.get("id")
            yield event


def take(events, count):
    return [next(events) for _ in range(count)]


def raw(claw, data):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(claw.workspace.api_socket))
        connection.sendall(data)
        with connection.makefile("rb") as answer:
            return int(answer.readline().split()[1])


def test_the_socket_is_the_owners_alone(shared):
    assert stat.S_IMODE(shared.workspace.api_socket.stat().st_mode) == 0o600
    assert stat.S_IMODE(shared.folder.stat().st_mode) == 0o700


def test_one_idempotency_key_is_one_turn_however_it_is_repeated(shared):
    chat, counting = Chat(shared), "echo x >> runs; wc -l < runs"
    with ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda _: chat.send(counting, idempotencyKey="k"), range(4)))
    receipts.append(chat.send(counting, idempotencyKey="k"))
    assert {(receipt["id"], receipt["reply"]) for receipt in receipts} == {(receipts[0]["id"], "1")}
    assert [receipt["duplicate"] for receipt in receipts].count(False) == 1
    assert chat.reply(counting, idempotencyKey="other") == "2"
    assert Chat(shared).reply("echo its own", idempotencyKey="k") == "its own"


def test_a_stream_resumes_from_any_line_with_nothing_missed_or_repeated(shared):
    chat = Chat(shared)
    path = f"/api/chats/{chat.id}/stream"
    chat.reply("echo deleted")
    shared.api("DELETE", f"/api/chats/{chat.id}")
    chat.reply("echo before", agent=chat.id)
    with subscribed(shared, path) as live:
        chat.send("echo failing; false")
        assert take(live, 4) == chat.lines()[3:]
    chat.reply("/help")
    with contextlib.ExitStack() as stack:
        ids = ["0", *(line["id"] for line in chat.lines())]
        streams = [stack.enter_context(subscribed(shared, path, last_id)) for last_id in ids]
        chat.reply("echo after")
        lines = chat.lines()
        for at, events in enumerate(streams):
            assert take(events, len(lines) - at) == lines[at:]


def test_heartbeats_come_on_typing_and_not_in_the_transcript(shared):
    chat = Chat(shared)
    with subscribed(shared, f"/api/chats/{chat.id}/typing") as typing:
        receipt = chat.hold()
        assert next(typing) == {"chatId": chat.id, "turnId": receipt["turnId"]}
    assert [line["role"] for line in chat.lines()] == ["user"]
    chat.release()


def test_a_stalled_subscriber_delays_nobody_and_misses_nothing(claw):
    chat = Chat(claw, "head -c 400000 /dev/zero | tr '\\0' x")
    path = f"/api/chats/{chat.id}/stream"
    with subscribed(claw, path) as stalled, subscribed(claw, path) as reading, subscribed(claw, path):
        for _ in range(5):
            chat.reply("a")
            assert [line["role"] for line in take(reading, 3)] == ["user", "command", "agent"]
        assert take(stalled, 15) == chat.lines()
        claw.run("down")
    assert "Traceback" not in claw.run("logs").stdout


def test_a_sender_that_hangs_up_does_not_stop_its_turn(shared):
    chat = Chat(shared, "touch started; until [ -e gate ]; do sleep 0.02; done; echo done")
    with contextlib.closing(shared.connect()) as connection:
        connection.request("POST", f"/api/chats/{chat.id}/messages", '{"message": "a", "wait": true}')
        chat.until_file()
    chat.release()
    chat.settle()
    assert chat.said() == ["done"]


def test_a_transcript_is_read_in_pages(shared):
    chat = Chat(shared)
    for word in "abc":
        chat.reply(f"echo {word}")
    lines, path = chat.lines(), f"/api/chats/{chat.id}"
    assert shared.api("GET", f"{path}?limit=2") == lines[-2:]
    for at, line in enumerate(lines):
        assert shared.api("GET", f"{path}?before={line['id']}&limit=2") == lines[:at][-2:]
        assert shared.api("GET", f"{path}?since={line['id']}") == lines[at + 1 :]


def test_agents_and_chats_are_made_changed_and_deleted(shared):
    made = shared.api("POST", "/api/agents", {"id": "made", "template": "shell", "env": {"A": "1"}}, 201)
    assert made in shared.api("GET", "/api/agents")
    shared.api("POST", "/api/agents", {"id": "made"}, 409)
    shared.api("PUT", "/api/agents/made", {"directory": "."}, 422)
    assert shared.api("PUT", "/api/agents/made", {"env": {"B": "2"}})["env"] == ["A", "B"]
    shared.api("POST", "/api/chats", {"id": "talk", "agent": "made"}, 201)
    assert shared.reply("echo $A$B", "talk") == "12"
    assert {"id": "talk", "agent": "made"}.items() <= shared.api("GET", "/api/chats")[-1].items()
    for path in ("/api/chats/talk", "/api/agents/made"):
        shared.api("DELETE", path)
        shared.api("GET", path, status=404)
    assert shared.api("GET", "/api/chats/main/cron") == []
    assert shared.api("POST", "/api/chats/main/cron", {}, 400)["code"] == "refused"


def test_a_message_of_one_mib_is_taken_and_a_longer_one_is_refused(shared):
    chat = Chat(shared, "wc -c")
    assert chat.reply("\1" * limits.MESSAGE_BYTES) == str(limits.MESSAGE_BYTES)
    assert "limit of 1 MiB" in chat.refusal(413, "x" * (limits.MESSAGE_BYTES - 1) + "é")
    assert raw(shared, b"POST /api/chats/main/messages HTTP/1.0\r\nContent-Length: 999999999\r\n\r\n") == 413


def test_malformed_input_is_refused_and_stores_nothing(shared):
    chat = Chat(shared)
    path = f"/api/chats/{chat.id}"
    bodies = [b"", b"{", b"[]", b"\xff", b'{"mesage": "a"}', b'{"message": 1}', b'{"message": "\\ud800"}']
    bodies += [b'{"message": "a", "wait": "yes"}', b'{"message": "a", "session": ""}', b'{"x":' + b"[" * 50_000]
    bodies += [b'{"message": "a", "files": ["\\u0000"]}', b'{"message": "a", "files": [".clawmini/tmp/\\u0000"]}']
    for body in bodies:
        assert (
            raw(shared, f"POST {path}/messages HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body) == 400
        )
    zipped = f"POST {path}/messages HTTP/1.0\r\nContent-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnope"
    assert raw(shared, zipped.encode()) == raw(shared, b"nonsense\r\n\r\n") == 400
    for wrong in ("?limit=-1", "?before=x", "/stream?since=x", "%2F..", "%00", "%ff", "x" * 100):
        assert shared.api("GET", path + wrong, status=400)["code"] == "refused"
    assert shared.api("GET", "/api/nothing", status=404)["code"] == "not_found"
    assert shared.api("PATCH", path, status=405)["code"] == "refused"
    assert "There is no agent" in chat.refusal(404, "a", agent="nobody")
    assert chat.lines() == []
    assert "request_broke" not in shared.run("logs", "-n", 10_000).stdout


def test_no_field_of_a_message_says_who_sent_it(shared):
    chat = Chat(shared)
    chat.reply("true", actor={"kind": "system", "door": "other"})
    assert shared.events("MessageReceived", chat.id)[0]["actor"] == {"kind": "user", "door": "cli"}
