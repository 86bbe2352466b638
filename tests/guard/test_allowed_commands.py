"""What a skill's patterns for the shell cover."""

import pytest

from clawmini.core import guard
from clawmini.core.events import Restrictions
from clawmini.guard import commands, shell

COVERED = ["git log", "/usr/bin/git log -1 2>&1", "git log 2>/dev/null | git log <x", "./run.sh a"]
WIDER = ["./git log", "/usr/bin/../../tmp/git log", "PATH=. git log", "PATH=.; git log", "git log >AGENTS.md"]
WIDER += ["git log; >>x", "git log >&x", "git log >/dev/null.x", "git log <<E >x\nE", "other/run.sh a"]
WIDER += ["for PATH in .; do git log; done"]


def action(command, *tools):
    return guard.decide(commands.call(shell.read(command)), (), Restrictions(tools=tools)).action


@pytest.mark.parametrize("command", COVERED + WIDER)
def test_a_pattern_covers_its_program_and_nothing_beside_it(command):
    assert action(command, "bash(git log *)", "bash(./run.sh *)") == ("allow" if command in COVERED else "deny")
    assert action(command, "bash") == "allow"
