"""What happens to a message before it is queued: commands, expansion and custom routers."""

import json
import shlex

from clawmini.core.commands import COMMANDS
from tests.chats.shared import Chat, serve_with_limits


def printing(**answer):
    return f"printf %s {shlex.quote(json.dumps(answer))}"


def test_commands_answer_at_once_and_leave_the_running_turn_alone(shared):
    chat = Chat(shared)
    running = chat.hold()
    assert all(f"/{name}" in chat.reply("/help") for name in COMMANDS)
    assert "no model set" in chat.reply("/model")
    assert "No request is pending" in chat.reply("/pending")
    for command in ("/restart", "/shutdown", "/upgrade latest"):
        assert "is not supported" in chat.reply(command)
    assert (chat.state()["running"], chat.state()["queued"]) == ([running["turnId"]], [])
    notice = chat.lines("system")[-1]
    assert (notice["event"], notice["displayRole"]) == ("router", "agent")
    assert notice["messageId"] == chat.lines("user")[-1]["id"]
    chat.release()


def test_what_only_looks_like_a_command_goes_to_the_agent(shared):
    chat = Chat(shared, "cat")
    for message in ("/Stop", "/stopped", "please /stop", "/stop/now", "/unknown x"):
        assert chat.reply(message) == message


def test_an_agent_that_prints_a_command_commands_nothing(shared):
    chat = Chat(shared)
    assert chat.reply("clawmini-lite reply /new >/dev/null; echo /new") == "/new"
    assert chat.state()["sessionId"] == "default"


def test_model_edits_the_agents_own_file(shared):
    chat = Chat(shared, "echo $MODEL", env={"MODEL": "first"})
    assert "is first" in chat.reply("/model")
    chat.reply("/model add quick vendor/quick-1")
    assert "- quick: vendor/quick-1" in chat.reply("/model")
    chat.reply("/model quick")
    assert chat.reply("a") == shared.reply("a", "same-agent", agent=chat.id) == "vendor/quick-1"
    assert "cannot be a shorthand" in chat.reply("/model add rm x")
    assert "Removed" in chat.reply("/model rm quick")
    assert "no shorthand" in chat.reply("/model remove quick")
    assert "/model add ALIAS NAME" in chat.reply("/model help")
    assert "no settings file of its own" in shared.reply("/model x", "of-the-default-agent")


def test_a_name_is_expanded_once_wherever_it_stands(shared):
    for name, content in {"a.md": " A /b \n", "a.txt": "shadowed", "b.txt": "B", "halt.md": "/stop"}.items():
        shared.write(f".clawmini/commands/{name}", content)
    chat = Chat(shared, "cat")
    assert chat.reply("/a x\n/b y/b /nothing /../settings") == "A /b x\nB y/b /nothing /../settings"
    assert chat.said("user")[0].startswith("/a x")
    assert chat.reply("/halt") == "Nothing is running."
    assert "/halt" in chat.reply("/help")


def test_an_expansion_cannot_grow_past_the_limit_of_a_message(shared):
    shared.write(".clawmini/commands/long.md", "x" * 500_000)
    shared.write(".clawmini/commands/latin.md", b"caf\xe9")
    chat = Chat(shared, "cat")
    assert "With /long expanded, the message is over 1 MiB" in chat.refusal(413, "/long " * 100)
    assert chat.reply("/latin").startswith("caf")


def test_routers_run_in_order_on_the_host_and_see_what_the_last_one_left(shared):
    chat = Chat(shared, 'echo "$(cat) $A $B"', env={"A": "agent"})
    chat.use_routers(
        "@clawmini/slash-new",
        printing(message="changed", env={"A": "1"}, reply="early", session="side", unknown=1),
        {"use": f"cat > seen.json; {printing(env={'B': '2'}, reply='late', message=5)}", "with": {"x": 1}},
    )
    receipt = chat.send("typed")
    assert (receipt["reply"], [line["content"] for line in receipt["messages"]]) == ("changed 1 2", ["late"])
    assert json.loads((shared.root / "seen.json").read_text()) == {
        "message": "changed",
        "chatId": chat.id,
        "agentId": chat.id,
        "sessionId": "side",
        "env": {"A": "1"},
    }
    assert (chat.said("user"), chat.state()["sessionId"]) == (["typed"], "default")


def test_a_router_can_name_the_session_to_resume(shared):
    chat = Chat(shared, commands={"new": "echo new", "append": "echo $SESSION_ID"})
    chat.use_routers(printing(env={"SESSION_ID": "routed"}))
    assert chat.reply("a") == "routed"


def test_a_router_can_pick_the_agent_swallow_the_message_or_stop_the_chat(shared):
    chat, other = Chat(shared), Chat(shared, "echo the other")
    chat.hold()
    chat.use_routers(printing(message=" ", reply="swallowed"))
    assert (chat.reply("a"), chat.state()["queued"]) == ("swallowed", [])
    chat.use_routers(printing(action="stop"), "touch not-reached")
    assert chat.reply("a") == "Stopping 1 turn."
    assert not (shared.root / "not-reached").exists()
    chat.use_routers(printing(message="/new", agent=other.id))
    assert chat.reply("a") == "the other"
    assert (chat.state()["agent"], chat.state()["sessionId"]) == (other.id, "default")


def test_a_router_that_fails_or_hangs_changes_nothing(stopped):
    broken = [f"{printing(message='wrong')}; exit 1", "echo not json", "echo '[]'", r"printf '\377'"]
    stopped.configure(routers=[*broken, f"{printing(message='wrong')}; sleep 600"])
    serve_with_limits(stopped, ROUTER_SECONDS=0.3)
    assert stopped.reply("echo unchanged") == "unchanged"
    assert stopped.run("logs").stdout.count("router_failed") == 5


def test_a_router_that_an_agent_could_replace_is_refused(shared):
    chat = Chat(shared)
    shared.write(f"{chat.id}/route.sh", "touch router-ran")
    chat.use_routers(f"sh ./{chat.id}/route.sh")
    assert "a sandboxed agent can write" in chat.refusal(422, "a")
    assert not (shared.root / "router-ran").exists()
