"""The manual's example adapter, run as it stands against a real clawmini and a fake Matrix homeserver."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.processes import eventually, kill

EXAMPLE = Path(__file__).parents[2] / "examples/matrix-adapter/matrix_adapter.py"
USER = "@you:example.com"


class Homeserver(ThreadingHTTPServer):
    """A position is a count of events."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.events, self.posted = [], {}
        self.grown = threading.Condition()

    def say(self, body, sender=USER, **content):
        with self.grown:
            content = {"msgtype": "m.text", "body": body, **content}
            self.events.append({"event_id": f"${len(self.events)}", "sender": sender, "content": content})
            self.grown.notify_all()

    def until_posted(self, text):
        return eventually(lambda: [body for body in list(self.posted.values()) if text in body])

    def handle_error(self, request, client_address):
        assert isinstance(sys.exception(), ConnectionError), "only the killing of the adapter may break a request"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        query, events = dict(parse_qsl(urlsplit(self.path).query)), self.server.events
        if "/sync" in self.path:
            with self.server.grown:
                self.server.grown.wait_for(lambda: len(events) > int(query.get("since", -1)), 5)
            return self.answer({"next_batch": str(len(events))})
        start = int(query["from"])
        chunk = events[start : int(query["to"])][:2]
        return self.answer({"chunk": chunk, **({"end": str(start + len(chunk))} if chunk else {})})

    def do_PUT(self):
        content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posted.setdefault(self.path, content["body"])
        self.answer({"event_id": "$sent"})

    def answer(self, body):
        self.send_response(200 if self.headers["Authorization"] == "Bearer made-up" else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def matrix():
    with Homeserver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_example_carries_messages_and_cards_and_repeats_nothing_after_a_crash(unconfined, matrix):
    claw, positions = unconfined, unconfined.root / "matrix-positions.json"
    env = {
        "MATRIX_SERVER": f"http://127.0.0.1:{matrix.server_port}",
        "MATRIX_TOKEN": "made-up",
        "MATRIX_ROOM": "!room:example.com",
        "MATRIX_USER": USER,
        "CLAWMINI_SOCKET": str(claw.workspace.api_socket),
    }
    claw.add_policy("shout", "echo")
    matrix.say("echo from the past")
    adapter = claw.spawn(sys.executable, EXAMPLE, env=env)
    eventually(lambda: positions.exists() and len(json.loads(positions.read_text())) == 2)
    first_positions = positions.read_text()

    matrix.say("echo a stranger", "@eve:example.com")
    matrix.say("clawmini-lite request shout -- hello")
    request = re.search(r"/approve (\w+)", matrix.until_posted("asks to run shout")[0])[1]
    matrix.say(f"> /approve {request}\n\n/pending", **{"m.relates_to": {"m.in_reply_to": {"event_id": "$0"}}})
    matrix.say("echo one")
    matrix.until_posted("one")
    assert claw.request(request)["status"] == "pending"

    kill(adapter.pid)
    positions.write_text(first_positions)  # As if it had died each time before it could store them.
    claw.reply("echo meanwhile")
    matrix.say(f"/approve {request}")
    claw.spawn(sys.executable, EXAMPLE, env=env)
    matrix.until_posted("Exit Code: 0")

    assert [list(matrix.posted.values()).count(reply) for reply in ("one", "meanwhile")] == [1, 1]
    assert len(matrix.until_posted("asks to run shout")) == 1
    typed = [line["content"].split()[-1] for line in claw.transcript(role="user")]
    assert typed == ["hello", "/pending", "one", "meanwhile", request]
