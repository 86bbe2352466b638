"""A tool call as a CLI reports it to its pre-tool hook, and the shell command in it."""

import posixpath
import shlex
from typing import Any, NamedTuple

import msgspec

from clawmini.core.errors import NotFound, Refused

_DIRECTORY_KEYS = ("workdir", "dir_path", "directory")


class ToolCall(msgspec.Struct):
    tool_name: str
    tool_input: Any = None
    cwd: str | None = None


class ShellCommand(NamedTuple):
    """`directory` is where it would run, as the agent sees that."""

    text: str
    directory: str


def shells_named(tool: str) -> list[str]:
    """The CLIs in which a tool of this name is a shell."""
    from clawmini.agents.drivers import DRIVERS  # Not with the routes, which an idle server has too.

    return [cli for cli, driver in DRIVERS.items() if tool.lower() in driver.shell_tools]


def shell_command(cli: str, call: ToolCall) -> ShellCommand | None:
    """None for a tool that is no shell. Raises for a shell whose command cannot be found."""
    from clawmini.agents.drivers import DRIVERS

    if cli not in DRIVERS:
        raise NotFound(f"There is no hook for {cli[:40]!r}. Choose from: {', '.join(DRIVERS)}.")
    tool = DRIVERS[cli].shell_tools.get(call.tool_name.lower())
    if tool is None:
        return None
    given = call.tool_input if isinstance(call.tool_input, dict) else {}
    command = next((given[key] for key in tool.keys if given.get(key) is not None), None)
    if command is None and given and tool.may_have_no_text:
        return None
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = shlex.join(command)
    if not isinstance(command, str):
        raise Refused(f"This call of {call.tool_name} has no command as text.")
    named = next((given[key] for key in _DIRECTORY_KEYS if isinstance(given.get(key), str)), ".")
    return ShellCommand(command, posixpath.normpath(posixpath.join(call.cwd or ".", named)))
