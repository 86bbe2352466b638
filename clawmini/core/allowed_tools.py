"""The entries of a list of allowed tools, as `Restrictions.tools` has them, and what each one covers.

An entry is a CLI's own tool by our name for it, `bash(COMMAND)`, or an integration's `KEY__TOOL`. A command or an
integration's tool may end in `*`.
"""

import re
from collections.abc import Iterable

from clawmini.core import text
from clawmini.core.errors import Refused

SHELL = "bash"
BUILT_IN = ("read", "grep", "find", "ls", "write", "edit", SHELL, "webfetch", "websearch")

_GATEWAY = "mcp__clawmini__"
# Lists get copied from the CLIs, which each have their own names.
_OTHER_NAMES = {
    "read": "readfile readmanyfiles viewimage",
    "grep": "search grepsearch searchfilecontent",
    "find": "glob",
    "ls": "list listdirectory",
    "write": "writefile",
    "edit": "multiedit notebookedit replace patch applypatch",
    SHELL: "shell runshellcommand execcommand",
    "websearch": "googlewebsearch",
}
_OUR_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}
_WRITTEN = re.compile(r"([\w.-]+\*?)(?:\((.*)\))?", re.ASCII)


def our_name(tool: str) -> str:
    """For a tool of any CLI. One that we do not know keeps its name, in small letters."""
    plain = re.sub(r"[\s_-]", "", tool.lower())
    return _OUR_NAMES.get(plain, plain)


def entry(written: str) -> str:
    """The entry for a name or a pattern as a skill has it."""
    found = _WRITTEN.fullmatch(written.strip()) if written.isprintable() else None
    if found is None or ("*" in found[1] and "__" not in found[1]):
        raise Refused(f"{text.quote(written)} is no tool. Write a name such as Read, mail__search or Bash(git log *).")
    name, pattern = found[1], found[2]
    if pattern is None and "__" in name:
        name = name.removeprefix(_GATEWAY).removeprefix("mcp__")
        return name if "__" in name or name.endswith("*") else "*" if name == "clawmini" else f"{name}__*"
    if pattern is None:
        return our_name(name)
    if our_name(name) != SHELL:
        raise Refused(f"only Bash takes a pattern, so {text.quote(written)} cannot be enforced. Write just {name}.")
    command = " ".join(re.sub(r":\*$", " *", pattern.strip()).split())
    if not command or "*" in command[:-1]:
        raise Refused(f"{text.quote(written)} needs a command, with a * only at its end, such as Bash(git log *).")
    return SHELL if command == "*" else f"{SHELL}({command})"


def _command(listed: str) -> str | None:
    if listed == SHELL:
        return "*"
    return listed[len(SHELL) + 1 : -1] if listed.startswith(f"{SHELL}(") else None


def _is_for_an_integration(listed: str) -> bool:
    return _command(listed) is None and ("__" in listed or listed.endswith("*"))


def _matches(pattern: str, name: str) -> bool:
    """`git log *` also covers a bare `git log`."""
    if pattern.endswith("*"):
        return name.startswith(pattern[:-1]) or f"{name} " == pattern[:-1]
    return name == pattern


def allows_command(tools: Iterable[str], invocation: str) -> bool:
    """`invocation` is the words of one program's call, with spaces between."""
    return any(_matches(pattern, invocation) for pattern in map(_command, tools) if pattern)


def allows_integration(tools: Iterable[str], name: str) -> bool:
    return any(_matches(listed, name) for listed in tools if _is_for_an_integration(listed))


def built_in(tools: Iterable[str]) -> tuple[str, ...]:
    """The CLI's own tools that a turn is to be shown. Any pattern for the shell shows the shell."""
    names = (SHELL if _command(listed) else listed for listed in tools if not _is_for_an_integration(listed))
    return tuple(dict.fromkeys(names))


def _covers(tools: Iterable[str], narrow: str) -> bool:
    if command := _command(narrow):
        return allows_command(tools, command)
    return allows_integration(tools, narrow) if _is_for_an_integration(narrow) else narrow in tools


def in_both(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    """What both lists allow. Two patterns that overlap at all have one within the other."""
    kept = [*(it for it in one if _covers(other, it)), *(it for it in other if _covers(one, it))]
    return tuple(dict.fromkeys(kept))
