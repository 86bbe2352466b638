"""What the rules of permissions.json say about a shell command. The decision is made in core/guard.py."""

import re
from typing import NamedTuple

from clawmini.config.permissions import STRICTNESS, CommandRule, Permissions, Words
from clawmini.core import guard, text
from clawmini.core.events import GuardAction
from clawmini.guard.shell import Reading
from clawmini.guard.words import UNKNOWN

DYNAMIC = "dynamic"
UNPARSED = "unparsed"

_SYSTEMS_FOLDER = re.compile(r"^(/usr(/local)?)?/bin/(?=[^/]+$)")
_QUOTING = re.compile(r"""\\\n|['"\\\0]""")
_BETWEEN_OPERATORS = re.compile(r"[^\n;&|()<>`]+")
_WORDS_AHEAD = 32


class Match(NamedTuple):
    """`name` is the rule's command, or else DYNAMIC or UNPARSED."""

    action: GuardAction
    name: str
    rule: CommandRule | None = None
    invocation: Words = ()

    def finding(self, grant: str = "") -> guard.Finding:
        return guard.Finding(self.action, self.name, grant)

    @property
    def reason(self) -> str:
        if self.rule:
            return f"the rule `{text.visible(self.name)}`"
        if self.name == DYNAMIC:
            return "the setting `dynamic`, since what it runs is known only at run time"
        return "the rule for a command that cannot be parsed"


def shown(invocation: Words) -> str:
    return " ".join(invocation).replace(UNKNOWN, "…")


def _passes_through(rule: CommandRule, invocation: Words) -> bool:
    rest = invocation[len(rule.prefix) :]
    rest = rest[: rest.index("--")] if "--" in rest else rest
    return any(rest[at : at + len(words)] == words for words in rule.passthrough for at in range(len(rest)))


def _rank(rule: CommandRule) -> tuple[bool, bool, int]:
    """Among rules with one prefix, a denial comes first, then an agent's own rule, then the stricter."""
    return rule.action == "deny", rule.project is not None, STRICTNESS.index(rule.action)


def _matches_of(permissions: Permissions, invocation: Words) -> list[Match]:
    longest: list[Match] = []
    for length, word in enumerate(invocation):
        if UNKNOWN in word:
            could_match = not length or invocation[:length] in permissions.unfinished
            if could_match and permissions.dynamic != "allow":
                return [*longest, Match(permissions.dynamic, DYNAMIC, None, invocation)]
        rules = permissions.by_prefix.get(invocation[: length + 1])
        if rules is None:
            break
        if rule := max((rule for rule in rules if not _passes_through(rule, invocation)), key=_rank, default=None):
            longest = [Match(rule.action, rule.command, rule, invocation)]
    return longest


def _plain_denial(permissions: Permissions, unread: str) -> Match | None:
    """In text that cannot be parsed, a denied command counts wherever its words stand."""
    denied = {rule.prefix[0] for rule in permissions.rules if rule.action == "deny"}
    for run in _BETWEEN_OPERATORS.finditer(_QUOTING.sub("", unread) if denied else ""):
        words = run[0].split()
        for at, word in enumerate(words):
            if (program := word.rpartition("/")[2]) in denied:
                found = _matches_of(permissions, (program, *words[at + 1 : at + _WORDS_AHEAD]))
                if found and found[0].action == "deny":
                    return found[0]
    return None


def matches(permissions: Permissions, reading: Reading) -> list[Match]:
    """What decides each invocation, for those that anything decides."""
    found = [match for invocation in reading.invocations for match in _matches_of(permissions, invocation)]
    if not reading.is_clean and permissions.restricts:
        found.append(_plain_denial(permissions, reading.unread) or Match("ask", UNPARSED))
    return found


def call(reading: Reading) -> guard.Call:
    """A pattern such as `git log *` covers no unread text, and not `./git log`, `PATH=. git log` or `git log >x`."""
    if not reading.is_clean or reading.does_more:
        return guard.Call("command", ())
    written = zip(reading.paths, reading.invocations, strict=True)
    return guard.Call("command", tuple(shown((_SYSTEMS_FOLDER.sub("", path), *argv[1:])) for path, argv in written))


def deciding(permissions: Permissions, reading: Reading) -> Match | None:
    """The match behind the guard's decision, for a turn with no grant and no restriction."""
    found = matches(permissions, reading)
    verdict = guard.decide(call(reading), (match.finding() for match in found))
    return next((match for match in found if match[:2] == verdict[:2]), None)
