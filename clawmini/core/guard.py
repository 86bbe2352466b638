"""The guard's one decision: whether a call is allowed, asked about, handed to the user or denied, and by which rule.

Rule lists only report findings. The gateway, the hook and `audit what-if` all bring theirs here.
"""

from collections.abc import Container, Iterable
from typing import NamedTuple

from clawmini.core import allowed_tools
from clawmini.core.events import GuardAction, GuardSubject, Restrictions

NO_RULE = "no rule"
ASK_MODE = "read-only turn"
NOT_IN_SKILLS = "allowed-tools"
SENSITIVE = "sensitive"

_STRICTNESS: dict[GuardAction, int] = {"allow": 0, "ask": 1, "stage": 2, "deny": 3}


class Call(NamedTuple):
    """What an agent wants to do.

    A tool's one name is `KEY__TOOL`. A command's `names` are its invocations, each as its words with spaces between.
    `changes` is for what the sandbox cannot stop, so a command leaves it unset. `reads` names the personal data that
    the call needs a read grant for.
    """

    subject: GuardSubject
    names: tuple[str, ...]
    changes: bool = False
    reads: str = ""


class Finding(NamedTuple):
    """What one rule says. An `ask` is lifted by a grant with the key `grant`. Nothing lifts any other action."""

    action: GuardAction
    rule: str
    grant: str = ""


class Verdict(NamedTuple):
    """An `ask` has in `missing` the keys of the grants that it lacks. `granted` has those that were made use of."""

    action: GuardAction
    rule: str
    missing: tuple[str, ...] = ()
    granted: tuple[str, ...] = ()


def read_key(resource: str) -> str:
    return f"read:{resource}"


def is_listed(call: Call, tools: Iterable[str] | None) -> bool:
    """Whether a turn's allowed tools cover all of the call. No list at all covers everything."""
    if tools is None or call.subject == "route":
        return True
    allows = allowed_tools.allows_integration if call.subject == "tool" else allowed_tools.allows_command
    return all(allows(tools, name) for name in call.names) if call.names else allows(tools, "")


def decide(
    call: Call, findings: Iterable[Finding], restrictions: Restrictions | None = None, grants: Container[str] = ()
) -> Verdict:
    """The strictest finding decides, and of equals the first. Restrictions only add to them."""
    found, limits = list(findings), restrictions or Restrictions()
    if limits.read_only and call.changes:
        found.append(Finding("deny", ASK_MODE))
    if not is_listed(call, limits.tools):
        found.append(Finding("deny", NOT_IN_SKILLS))
    if call.reads:
        found.append(Finding("ask", SENSITIVE, read_key(call.reads)))
    lifted = [it for it in found if it.action == "ask" and it.grant and it.grant in grants]
    standing = [*(it._replace(action="allow") for it in lifted), *(it for it in found if it not in lifted)]
    action, rule, _ = max(standing, key=lambda it: _STRICTNESS[it.action], default=Finding("allow", NO_RULE))
    granted = tuple(dict.fromkeys(it.grant for it in lifted))
    if action in ("ask", "stage") and limits.no_filing:
        return Verdict("deny", f"{rule}, in a {ASK_MODE}", granted=granted)
    missing = (it.grant for it in standing if it.action == action == "ask" and it.grant)
    return Verdict(action, rule, tuple(dict.fromkeys(missing)), granted)
