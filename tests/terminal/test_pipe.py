"""`clawmini chat` from a pipe."""

import json
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

from clawmini_cli.client import Client
from clawmini_cli.terminal.conversation import Conversation
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually

PROMOTE = "promote-file --file f=hello.txt -- {{f}}"


def test_lines_are_messages_in_order_and_an_approval_is_seen_through(claw):
    done = claw.run("chat", stdin=f"echo one\r\n\necho '**two**'\nclawmini-lite request {PROMOTE}")
    request_id = next(iter(claw.state()["requests"]))
    assert done.stdout.startswith(f"one\n**two**\n┃ Request {request_id}: ")
    assert "┃   │ Hello from inside the sandbox.\n" in done.stdout

    done = claw.run("chat", stdin=f"/approve {request_id}\n")
    assert done.stdout.startswith(f"┃ Request {request_id}: ")
    assert done.stdout.count("Copied to") == 1
    assert "Exit Code: 0" in claw.transcript(role="agent")[-1]["content"]
    assert claw.run("chat").stdout == ""


def test_failures_are_told_and_the_other_lines_still_run(claw):
    done = claw.run("chat", stdin="exit 3\nprintf '\\033[2Jfine\\n┃ Request FAKE00'\n", code=1)
    assert "exited with code 3" in done.stderr
    assert done.stdout == "\\x1b[2Jfine\n\\u2503 Request FAKE00\n"

    done = claw.run("chat", stdin="x" * (3 << 20) + "\necho after\n", code=1)
    assert done.stderr.count("over the limit") == 1
    assert done.stdout == "after\n"
    assert "not a valid chat id" in claw.run("chat", "-c", "../x", code=1).stderr


def test_a_turn_that_waits_for_its_answer_gets_it_from_the_next_line(claw):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([CLAWMINI, "chat"], cwd=claw.root, env=claw.env, **options) as chat:
        try:
            print("clawmini-lite request promote-file --wait --file f=hello.txt -- {{f}}", file=chat.stdin, flush=True)
            request_id = chat.stdout.readline().split()[2].rstrip(":")
            print(f"/approve {request_id}", file=chat.stdin)
            chat.stdin.close()
            assert chat.stdout.read().count("Copied to") == 1
            assert chat.wait() == 0
        finally:
            chat.kill()


def test_work_from_elsewhere_is_not_waited_for_but_can_be_stopped(claw):
    claw.send("sleep 600", wait=False)
    eventually(lambda: claw.state()["running"])
    assert "No request is pending" in claw.run("chat", stdin="/pending\n").stdout
    assert "Stopping 1 turn" in claw.run("chat", stdin="/stop\n").stdout


def test_a_message_whose_answer_was_lost_is_stored_once(claw, tmp_path_factory):
    conversation = Conversation(Client(claw.workspace), "main")
    path = tmp_path_factory.mktemp("relay") / "s"
    bodies = []

    def relay(listener):
        for answer in (b"", b"HTTP/1.0 200 OK\r\n\r\n{}"):
            with listener.accept()[0] as connection:
                bodies.append(json.loads(connection.recv(65536).partition(b"\r\n\r\n")[2]))
                claw.api("POST", "/api/chats/main/messages", bodies[-1])
                connection.sendall(answer)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        conversation.client.workspace = SimpleNamespace(api_socket=Path(path))
        conversation.send("echo once")
    assert len(bodies) == 2
    assert len(claw.transcript(role="user")) == 1


def test_help_loads_no_terminal_library_and_the_chat_no_server():
    def loaded(code):
        listing = subprocess.check_output([sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"], text=True)
        return set(listing.splitlines()[-1].split())

    after_help = loaded("from clawmini_cli.main import cli; cli.main(['--help'], standalone_mode=False)")
    assert "clawmini_cli.commands.chat" in after_help
    assert not after_help & {"rich", "prompt_toolkit"}
    in_chat = loaded("import clawmini_cli.terminal.screen, clawmini_cli.terminal.pipe")
    assert not in_chat & {"aiohttp", "redis", "clawmini.service", "clawmini.store"}
