"""clawmini-lite as a command and as a module, and the agent API behind it."""

import ast
import json
import shlex
import subprocess
import sys
import threading

import pytest

from clawmini.service.running import lite as shipping
from clawmini_cli import lite
from tests.requests.bench import Desk, gate, running
from tests.support.processes import eventually
from tests.support.redis_server import free_port


@pytest.fixture(scope="module")
def over_tcp(tmp_path_factory):
    yield from running(tmp_path_factory, "none", prepare=lambda claw: claw.configure(api={"port": free_port()}))


@pytest.fixture
def desk(shared):
    return Desk(shared)


def held_turn(desk):
    """The address and token of a turn that lasts until the file `go` exists."""
    desk.start(f'echo "$CLAW_API_URL $CLAW_API_TOKEN" > draft; mv draft access; {gate("go")}')
    eventually((desk.directory / "access").exists)
    return (desk.directory / "access").read_text().split()


def test_reply_and_log_post_at_once_under_both_names(desk):
    desk.write("a b.txt", "content")
    desk.sh(
        "clawmini-lite reply café -f 'a b.txt'; clawmini-lite.js log -- --help; clawmini-lite reply --file=a\\ b.txt"
    )
    lines = [(line["content"], line.get("files")) for line in desk.claw.transcript(desk.name, "agent")]
    files = [f"{desk.name}/a b.txt"]
    assert lines[:3] == [("café", files), ("--help", None), ("", files)]
    assert "outside" in desk.refused("clawmini-lite reply x -f ../main/hello.txt")
    assert "symbolic link" in desk.refused("ln -s a*.txt link; clawmini-lite reply x -f link")


def test_a_tools_payload_is_json_if_it_parses_and_text_if_not(desk):
    texts = ['{"a": [1]}', "plain", "--help", "1e999", "NaN", '"\\ud800"']
    desk.sh(
        "".join(f"clawmini-lite tool t {shlex.quote(text)}; " for text in texts)
        + "clawmini-lite tool t $(printf 'a\\377')"
    )
    assert [line["payload"] for line in desk.claw.transcript(desk.name, "tool")] == [{"a": [1]}, *texts[1:], "a?"]


def test_fetch_pending_takes_the_queue_and_prints_nothing_when_it_is_empty(desk):
    desk.start(f"{gate('go')}; clawmini-lite fetch-pending > first; clawmini-lite fetch-pending > second")
    desk.start("touch one")
    desk.start("touch two")
    desk.write("go", "")
    assert len(desk.said()) == 1
    blocks = "<message>\ntouch one\n</message>\n\n<message>\ntouch two\n</message>\n"
    assert {path.name: path.read_text() for path in desk.directory.iterdir()} == {
        "go": "",
        "first": blocks,
        "second": "",
    }


def test_history_pages_back_through_its_own_chat(desk):
    desk.sh("echo one")
    desk.sh("/new echo two")
    page = json.loads(desk.sh("clawmini-lite history --limit 3 --json"))
    assert [(line["role"], line["content"]) for line in page["messages"]][1] == ("agent", "two")
    assert (page["hasMore"], page["oldestId"]) == (True, page["messages"][0]["id"])
    assert desk.sh(f"clawmini-lite history --before {page['oldestId']}") == "[USER] echo one\n[AGENT] one"
    assert "\n---\nhasMore: true\noldestId: " in desk.sh("clawmini-lite history --limit=1")


def test_requests_lists_and_shows_policies(desk):
    claw = desk.claw
    long = claw.write(".clawmini/policy-scripts/long.py", "#" * 4001)
    policy = desk.policy(long, description="Long")
    huge = desk.policy(claw.write(".clawmini/policy-scripts/huge.sh", "#" * ((1 << 20) + 1)))
    assert f"\n- {policy}\n  Long\n- {huge}" in desk.sh("clawmini-lite requests list")
    assert {"name": policy, "description": "Long"} in json.loads(desk.sh("clawmini-lite requests list --json"))
    definition, _, script = desk.sh("clawmini-lite requests show run-host").partition("\n\n")
    assert (json.loads(definition)["name"], script[:9]) == ("run-host", "#!/bin/sh")
    assert f"./tmp/policy-script-{policy}.py" in desk.sh(f"clawmini-lite requests show {policy}")
    assert (desk.directory / f"tmp/policy-script-{policy}.py").read_text() == long.read_text()
    assert "too large" in desk.sh(f"clawmini-lite requests show {huge}")


def test_mistakes_exit_1_with_the_reason(desk):
    for words, complaint in {
        "": "Give one of",
        "jobs add x": "Usage",
        "reply": "nothing to send",
        "reply x -f": "needs a value",
        "reply $(printf '\\377')": "UTF-8",
        "tool x": "Usage",
        "history --limit 201": "1 to 200",
        "history --limit many": "whole number",
        "history --before x": "not the id",
        "requests": "Usage",
        "requests show ../x": "no policy",
        "requests cancel ZZZZZZ": "no open request",
        "request": "Usage",
    }.items():
        assert complaint in desk.refused(f"clawmini-lite {words}")
    assert "are not set" in desk.refused("CLAW_API_TOKEN= clawmini-lite requests list")
    assert "not valid" in desk.refused("CLAW_API_TOKEN=wrong clawmini-lite requests list")
    assert "cannot be reached" in desk.refused("CLAW_API_URL=unix://$PWD/absent clawmini-lite requests list")
    for words in ("-h", "--help", "request --help", "request run-host --cli-help"):
        assert desk.sh(f"clawmini-lite {words}").startswith("Usage: clawmini-lite COMMAND")


def test_pointer_variables_name_the_address_and_the_token(shared):
    desk = Desk(shared, apiUrlEnvVar="MY_URL", apiTokenEnvVar="MY_PASS")
    said = desk.sh(
        'echo "[$CLAW_API_URL$CLAW_API_TOKEN] $CLAW_LITE_URL_VAR $CLAW_LITE_API_VAR"; clawmini-lite reply hi'
    )
    assert (said, desk.said()[0]) == ("[] MY_URL MY_PASS\nSent.", "hi")


def test_the_same_file_is_a_module(desk):
    desk.write("note", "text")
    said = desk.python(
        "from pathlib import Path\n"
        "from clawmini_lite import Client, Error\n"
        "client = Client()\n"
        f"outcome = client.request('{desk.policy('cat', autoApprove=True)}', ['{{{{f}}}}'], {{'f': Path('note')}})\n"
        "print(outcome['status'], outcome['stdout'], outcome['exitCode'])\n"
        "asked = client.request('run-host', [Path('x')])\n"
        "client.cancel(asked['id'])\n"
        "print(asked['status'], client.wait(asked['id'])['status'], client.policy_help('run-host')['exitCode'])\n"
        "for call in (lambda: client.reply('x' * 9_000_000), lambda: client.request('run-host', 'one string')):\n"
        "    try: call()\n"
        "    except Error as error: print(error)"
    ).split("\n")
    assert said[:2] == ["succeeded text 0", "pending cancelled 0"]
    assert ("over the limit" in said[2], "must be a list" in said[3]) == (True, True)


def test_a_token_works_over_tcp_and_ends_with_its_turn(over_tcp):
    desk = Desk(over_tcp)
    url, token = held_turn(desk)
    assert url == f"http://127.0.0.1:{json.loads(over_tcp.workspace.settings_file.read_text())['api']['port']}"
    client = lite.Client(url, token)
    client.reply("from outside")
    desk.write("go", "")
    assert desk.said()[0] == "from outside"
    with pytest.raises(lite.Error, match="ends with its turn"):
        client.history()


def test_a_waiter_that_outlives_its_turn_does_not_take_the_outcome(over_tcp):
    desk = Desk(over_tcp)
    request_id = desk.ask(desk.policy("true"))
    client, errors = lite.Client(*held_turn(desk)), []

    def wait():
        with pytest.raises(lite.Error) as caught:
            client.wait(request_id)
        errors.append(str(caught.value))

    waiter = threading.Thread(target=wait)
    waiter.start()
    client.history()
    desk.write("go", "")
    over_tcp.settle(desk.name)
    desk.outcome(request_id)
    waiter.join()
    assert "turn" in errors[0]
    assert len(desk.told(request_id)) == 1


def test_the_exported_file_needs_only_python(over_tcp):
    desk = Desk(over_tcp)
    over_tcp.run("export-lite", "--out", desk.directory)
    exported = desk.directory / "clawmini-lite.js"
    assert exported.read_bytes() == shipping.source()
    assert "- run-host" in desk.sh(f"'{sys.executable}' -IS ./clawmini-lite.js requests list")
    assert "- run-host" in desk.sh("./clawmini-lite.js requests list")


def test_it_keeps_to_the_syntax_of_python_3_8_and_imports_next_to_nothing():
    ast.parse(shipping.source(), feature_version=(3, 8))

    def modules(code):
        command = [sys.executable, "-IS", "-c", f"{code}\nimport sys; print(*sys.modules)"]
        return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    loading = f"exec(open({lite.__file__!r}, 'rb').read(), {{'__name__': 'lite'}})"
    assert modules(loading) - modules("import _socket, json") == {"__future__"}
