"""Shell rules. The text is only read, and never run."""

import shlex

from clawmini.config.permissions import Permissions, RuleEntry, rule_of
from clawmini.guard import commands, shell
from tests.permissions.test_matching import DYNAMIC, OTHERS, PUSHES, cases

SEEDS = [*cases(PUSHES), *cases(OTHERS), *cases(DYNAMIC)]
_NO_PUSH = Permissions((rule_of(RuleEntry("git push", "deny")),))


def run(data):
    text = data.decode(errors="replace")
    reading = shell.read(text)
    commands.deciding(_NO_PUSH, reading)
    "".join(map(commands.shown, reading.invocations)).encode()
    assert commands.deciding(_NO_PUSH, shell.read(f"git push\n{text}")).action == "deny", "what follows hides nothing"
    words = text.split(" ")
    quoted = shell.read(shlex.join(["tool", *words]))
    assert not quoted.is_clean or quoted.invocations == [("tool", *words)]


def prepare(folder):
    return run
