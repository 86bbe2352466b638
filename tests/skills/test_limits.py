"""What the hook lets through in a turn whose skills list its tools."""

import pytest

from clawmini.core import guard
from clawmini.core.events import Restrictions
from clawmini.guard import commands, shell
from tests.chats.shared import Chat
from tests.permissions.test_hook import hook
from tests.skills.test_skills import add_skill

LIMITED = Restrictions(tools=("bash(git log *)", "bash(head *)", "bash(git status)"))


def action(command, restrictions=LIMITED):
    return guard.decide(commands.call(shell.read(command)), (), restrictions).action


@pytest.mark.parametrize(
    "command",
    ["git log", "git log -3 | head -1 && git status", "git  'log' --grep 'a > b; c'", "git log 2>&1 >/dev/null <x"],
)
def test_a_pattern_covers(command):
    assert action(command) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "git logs",
        "git status -s",
        "git log; rm x",
        "git log $(rm x)",
        "git log | sh",
        "sudo git log",
        "git log > notes",
        "git log >&notes",
        "git log >/dev/null/../../notes",
        "head <<EOF >notes\nx\nEOF",
        "PAGER=rm git log",
        "PATH=.; git log",
        "for PATH in .; do git log; done",
        "./git log",
        "$tool log",
        "git log 'unclosed",
    ],
)
def test_no_pattern_covers_what_only_the_whole_shell_does(command):
    assert (action(command), action(command, Restrictions(tools=("bash",)))) == ("deny", "allow")


def test_the_hook_holds_a_turn_to_the_union_of_its_lists_and_logs_each_denial(shared):
    chat = Chat(shared)
    add_skill(shared, "logs", "allowed-tools: Bash(git log *)")
    add_skill(shared, "reading", "allowed-tools: Read")
    shared.write(".clawmini/skills.json", {"agents": {chat.id: {"chat": {"skills": ["logs", "reading"]}}}})
    calls = [hook("git log -1"), hook("x", tool="Read"), hook("git log && touch x"), hook("x", "codex", "apply_patch")]

    said = chat.reply("".join(calls))

    assert [line for line in said.splitlines() if line.startswith("exit")] == ["exit 0", "exit 0", "exit 2", "exit 2"]
    decided = [record["event"] for record in shared.events("GuardDecided", chat.id)]
    assert [(it["subject"], it["rule"]) for it in decided] == [("command", "allowed-tools"), ("tool", "allowed-tools")]
