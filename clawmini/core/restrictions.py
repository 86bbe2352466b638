"""What a turn may not do. All work that a turn causes has its restrictions, and can only gain more."""

from clawmini.core import allowed_tools
from clawmini.core.events import Restrictions

READING_TOOLS = ("read", "grep", "find", "ls")
RESEARCH = Restrictions(read_only=True, no_filing=True, tools=READING_TOOLS)
ASK = Restrictions(read_only=True, no_filing=True)


def combined(one: Restrictions | None, other: Restrictions | None) -> Restrictions | None:
    if one is None or other is None:
        return one or other
    tools = other.tools if one.tools is None else one.tools
    if tools and other.tools is not None:
        tools = allowed_tools.in_both(tools, other.tools)
    return Restrictions(one.read_only or other.read_only, one.no_filing or other.no_filing, tools)
