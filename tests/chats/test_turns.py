"""One turn: its variables, session, extractors, fallbacks, and the ways in which it can end."""

import re

from clawmini.core import limits
from tests.chats.shared import Chat
from tests.support.processes import eventually

RESUMING = {"new": "echo new", "append": 'echo "again $SESSION_ID"', "getSessionId": "echo x >> ids; wc -l < ids"}


def variables(chat, message="hello"):
    return dict(line.split("=", 1) for line in chat.reply(message).splitlines())


def test_a_plain_turn_is_a_user_a_command_and_an_agent_line(shared):
    chat = Chat(shared, "echo; cat; echo; echo aside >&2")
    assert chat.reply("$(date) 'a' \"b\" `c` é") == "$(date) 'a' \"b\" `c` é"
    user, command, agent = chat.lines()
    assert [line["role"] for line in (user, command, agent)] == ["user", "command", "agent"]
    assert {(line["turnId"], line["sessionId"]) for line in (user, command, agent)} == {(user["id"], "default")}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", user["timestamp"])
    assert (command["cwd"], command["stderr"], command["exitCode"]) == (str(chat.directory), "aside\n", 0)
    assert command["content"] == agent["content"] == command["stdout"].strip()


def test_the_variables_of_a_turn(shared):
    env = {"PLAIN": "$HOME", "SERVER_COLOUR": True, "ABSENT": True, "OFF": False}
    found = variables(Chat(shared, "env", env=env))
    assert (found["CLAW_CLI_MESSAGE"], found["CLAW_MESSAGE_SOURCE"]) == ("hello", "user")
    assert (found["PLAIN"], found["SERVER_COLOUR"]) == ("$HOME", "green")
    assert {"CLAW_API_URL", "CLAW_API_TOKEN", "CLAW_MESSAGE_FILE"} <= found.keys()
    assert not {"ABSENT", "OFF", "SESSION_ID", "SERVER_API_KEY"} & found.keys()
    assert variables(Chat(shared, "env", confined=False, env={"SERVER_COLOUR": False}))["SERVER_COLOUR"] == "green"


def test_the_token_and_the_url_can_have_other_names(shared):
    chat = Chat(shared, "clawmini-lite.js reply hi >/dev/null && env", apiTokenEnvVar="MY_T", apiUrlEnvVar="MY_U")
    found = variables(chat)
    assert (found["CLAW_LITE_API_VAR"], found["CLAW_LITE_URL_VAR"]) == ("MY_T", "MY_U")
    assert not {"CLAW_API_URL", "CLAW_API_TOKEN"} & found.keys()
    assert chat.said()[0] == "hi"


def test_a_session_is_resumed_and_belongs_to_one_chat(shared):
    chat = Chat(shared, commands=RESUMING)
    assert [chat.reply("a"), chat.reply("b")] == ["new", "again 1"]
    assert [shared.reply("c", "second-chat", agent=chat.id), shared.reply("d", "second-chat")] == ["new", "again 2"]
    assert [chat.reply("e", session="side"), chat.reply("f"), chat.reply("g", session="side")] == [
        "new",
        "again 1",
        "again 3",
    ]
    assert chat.reply("/new") == "Starting a new session."
    assert [chat.reply("h"), chat.reply("/new i"), chat.reply("j")] == ["new", "new", "again 5"]


def test_the_sessions_of_a_deleted_agent_or_chat_are_not_resumed(shared):
    chat = Chat(shared, commands=RESUMING)
    assert [chat.reply("a"), chat.reply("b")] == ["new", "again 1"]
    shared.run("agents", "delete", chat.id)
    assert "There is no agent" in chat.refusal(404, "c")
    shared.add_agent(chat.id, commands=RESUMING)
    assert [chat.reply("d"), chat.reply("e")] == ["new", "again 2"]
    shared.run("chats", "delete", chat.id)
    assert chat.reply("f", agent=chat.id) == "new"
    assert chat.said("user") == ["f"]


def test_extractors_run_inside_the_sandbox_on_the_raw_output(shared):
    looking = f"ls '{shared.folder}' >/dev/null 2>&1 && echo outside || echo inside"
    commands = {"new": "printf ' raw '", "append": "echo $SESSION_ID", "getSessionId": looking}
    chat = Chat(shared, commands={**commands, "getMessageContent": f'echo "[$(cat)]"; {looking}'})
    assert [chat.reply("a"), chat.reply("b")] == ["[ raw ]\ninside", "[inside]\ninside"]


def test_a_failing_extractor_leaves_the_raw_reply_and_an_empty_one_fails_the_turn(shared):
    failing = "echo cannot parse >&2; exit 4"
    chat = Chat(shared, commands={"new": "echo raw", "getMessageContent": failing, "getSessionId": failing})
    assert chat.reply("a") == "raw"
    assert chat.lines("command")[0]["stderr"].count("exited with code 4. cannot parse") == 2
    receipt = Chat(shared, commands={"new": "true", "getMessageContent": "cat"}).send("a")
    assert receipt["status"] == "failed"
    assert "found no reply" in receipt["error"]


def test_blank_messages_empty_replies_and_the_no_reply_word(shared):
    chat = Chat(shared)
    assert chat.send(" \n")["turnId"] is None
    assert [chat.reply("true"), chat.reply("echo well, NO_REPLY_NECESSARY")] == ["", ""]
    assert [line["role"] for line in chat.lines()] == ["user", "user", "command", "agent", "user", "command"]


def test_fallbacks_are_tried_in_order_with_growing_waits(shared):
    fallbacks = [
        {"env": {"MODEL": "second"}, "retries": 2, "delayMs": 1},
        {"commands": {"new": 'echo "$MODEL $KEPT"'}, "delayMs": 0},
        {"commands": {"new": "touch too-far"}},
    ]
    command = "echo $MODEL >> tried; echo discarded; exit 1"
    chat = Chat(shared, command, env={"MODEL": "first", "KEPT": "kept"}, fallbacks=fallbacks)
    assert [chat.reply("a"), chat.reply("b")] == ["first kept"] * 2
    assert (chat.directory / "tried").read_text().split() == ["first", "second", "second", "second"] * 2
    assert [event["event"]["delayMs"] for event in shared.events("TurnDelayed", chat.id)] == [1, 2, 4] * 2
    assert [line["command"] for line in chat.lines("command")][:3] == ["retry-delay"] * 3
    assert not (chat.directory / "too-far").exists()


def test_stop_ends_the_wait_before_a_fallback(shared):
    chat = Chat(shared, "echo x >> started; exit 1", fallbacks=[{"delayMs": 600_000}])
    chat.queue("a")
    eventually(lambda: shared.events("TurnDelayed", chat.id))
    chat.reply("/stop")
    assert chat.said("system")[-1] == "The turn was stopped."
    assert (chat.directory / "started").read_text() == "x\n"


def test_a_failed_turn_says_why_and_runs_again_only_on_retry(shared):
    chat = Chat(shared, "test -e mended && exec cat; echo partial; echo no such model >&2; exit 3")
    assert chat.reply("/retry") == "There is no failed turn to run again."
    failed = shared.run("messages", "send", "-c", chat.id, "the question", code=1)
    assert failed.stdout == "partial\n"
    assert "exited with code 3.\nno such model" in failed.stderr
    assert chat.said("system")[-1] == failed.stderr.strip()
    (chat.directory / "mended").touch()
    assert chat.reply("/retry") == "the question"
    assert chat.reply("/retry") == "There is no failed turn to run again."


def test_each_other_way_to_fail_names_its_cause(shared):
    slow = Chat(shared, "sleep 600", timeout="200ms")
    assert slow.send("a")["status"] == "timed_out"
    assert "timed out after 0.2 s" in slow.said("system")[0]
    assert "signal 9" in Chat(shared, "kill -9 $$", confined=False).send("a")["error"]
    assert "not found" in Chat(shared, "no-such-program").send("a")["error"]
    assert "Set commands.new in" in Chat(shared, commands={"new": ""}).send("a")["error"]


def test_any_bytes_from_a_child_are_stored_and_shown_safely(shared):
    chat = Chat(shared, "cat bytes; cat bytes >&2")
    data = b"start\x1b]0;title\x07" + bytes(range(256)) + "\u202eend".encode()
    (chat.directory / "bytes").write_bytes(data)
    for command in (("send", "a"), ("tail",), ("tail", "--json")):
        shown = shared.run("messages", *command, "-c", chat.id).stdout
        assert "start" in shown
        assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]", shown)
    assert data in [path.read_bytes() for path in (shared.workspace.state / "blobs").glob("*/*")]


def test_a_message_may_hold_any_character(shared):
    chat = Chat(shared, "od -An -tx1")
    assert chat.reply("a\0\x1b\r\n").split() == ["61", "00", "1b", "0d", "0a"]


def test_a_huge_reply_is_cut_and_says_so(shared):
    reply = Chat(shared, "head -c 2097152 /dev/zero | tr '\\0' x").reply("a")
    assert reply.startswith("x" * limits.REPLY_BYTES)
    assert "2 MiB" in reply[limits.REPLY_BYTES :]
    assert len(reply) < limits.REPLY_BYTES + 500
