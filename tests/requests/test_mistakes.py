"""Policies that cannot run, and ways around what was shown or kept secret."""

import json

from clawmini.core import actions
from clawmini.core.content import Action, File
from clawmini.sandbox import bubblewrap


def test_two_different_files_never_share_a_pinned_path():
    files = {name: File(f"main/{name}/x.sh", 1, "a" * 63 + name) for name in "ab"}
    action = Action("sh", (), ("{{a}}", "{{b}}"), "host", "none", None, 1, files=files)

    assert len(set(actions.argv(action, "/root", "/copies"))) == 3


def test_a_policy_that_cannot_start_is_refused_before_any_card(claw):
    claw.write(".clawmini/policy-scripts/plain.sh", "#!/bin/sh\n")
    claw.write(".clawmini/policy-scripts/windows.sh", "#!/bin/sh\r\n", mode=0o755)
    fixes = {
        "git status": "belongs in `args`",
        "plain.sh": '"./.clawmini/policy-scripts/plain.sh"',
        "./.clawmini/policy-scripts/plain.sh": "chmod +x",
        "./.clawmini/policy-scripts/windows.sh": "Windows line ends",
    }
    for command, fix in fixes.items():
        claw.add_policy("faulty", command)
        assert fix in claw.send("clawmini-lite request faulty")["reply"]
    assert claw.events("RequestOpened") == []


def test_no_agents_secret_enters_the_log_through_an_answer_or_an_action(claw):
    claw.add_agent("other", env={"OTHER_TOKEN": "another-agents-token"})
    claw.add_policy("show", "cat", str(claw.workspace.agent_file("other")))

    assert "[secret]" in claw.approve(claw.ask("show"))["outcome"]["stdout"]
    claw.run("requests", "reject", claw.ask("show"), "not with another-agents-token")

    claw.settle()
    assert "another-agents-token" not in json.dumps(claw.events())


def test_callbacks_cannot_chain_without_the_user(claw):
    claw.add_policy("free", "true", autoApprove=True)
    claw.write("main/again.sh", "echo ran >> ran; clawmini-lite request free --then 'sh again.sh' 2>&1")

    claw.reply("sh again.sh")
    claw.settle()

    assert (claw.root / "main/ran").read_text().split() == ["ran"] * 2
    assert "may not use --then" in claw.transcript(role="agent")[-1]["content"]


def test_a_router_that_fails_is_reported_and_old_data_is_announced(stopped):
    stopped.configure(routers=["./missing.sh"])
    stopped.write(".clawmini/chats/main/chat.jsonl", "{}\n")

    assert "TypeScript clawmini" in stopped.run("up").stderr
    sent = stopped.run("messages", "send", "echo through")
    assert sent.stdout == "through\n"
    assert "'./missing.sh' exited with code 127" in sent.stderr


def test_what_an_agent_posts_cannot_swell_the_answers_that_hold_it(claw):
    flood = """
from clawmini_lite import Client
client, nested = Client(), [0] * 20000
for _ in range(300):
    nested = [nested]
client.tool("deep", nested)
for _ in range(6):
    client.reply("x" * 1000000)
page = client.history(200)
print(len(page["messages"]), page["hasMore"])
"""
    claw.add_agent("python", f"{bubblewrap.python_inside()[0]} -")

    assert claw.reply(flood, "python") == "5 True"
    assert len(claw.transcript("python", "tool")[0]["content"]) < 100_000
