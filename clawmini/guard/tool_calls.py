"""A tool call as a CLI reports it to its pre-tool hook, and the shell command in it."""

import posixpath
import shlex
from typing import Any, NamedTuple

import msgspec

from clawmini.core.errors import NotFound, Refused

# For each CLI, the tools that hand text to a shell, with the keys under which that text may lie.
_SHELL_TOOLS: dict[str, dict[str, tuple[str, ...]]] = {
    "claude": {"bash": ("command",), "monitor": ("command",), "powershell": ("command",)},
    "codex": {
        "bash": ("command", "cmd"),
        "exec_command": ("cmd", "command"),
        "shell": ("command",),
        "shell_command": ("command",),
        "local_shell": ("command",),
        "command_execution": ("command",),  # Its name in what Codex reports.
        "write_stdin": ("chars",),
    },
    "gemini": {"run_shell_command": ("command",)},
    "opencode": {"bash": ("command",), "shell": ("command",)},
    "pi": {"bash": ("command",)},
}
_MAY_HAVE_NO_COMMAND = ("write_stdin", "monitor")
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
    return [cli for cli, tools in _SHELL_TOOLS.items() if tool.lower() in tools]


def shell_command(cli: str, call: ToolCall) -> ShellCommand | None:
    """None for a tool that is no shell. Raises for a shell whose command cannot be found."""
    if cli not in _SHELL_TOOLS:
        raise NotFound(f"There is no hook for {cli[:40]!r}. Choose from: {', '.join(_SHELL_TOOLS)}.")
    tool = call.tool_name.lower()
    if tool not in _SHELL_TOOLS[cli]:
        return None
    given = call.tool_input if isinstance(call.tool_input, dict) else {}
    command = next((given[key] for key in _SHELL_TOOLS[cli][tool] if given.get(key) is not None), None)
    if command is None and given and tool in _MAY_HAVE_NO_COMMAND:
        return None
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = shlex.join(command)
    if not isinstance(command, str):
        raise Refused(f"This call of {call.tool_name} has no command as text.")
    named = next((given[key] for key in _DIRECTORY_KEYS if isinstance(given.get(key), str)), ".")
    return ShellCommand(command, posixpath.normpath(posixpath.join(call.cwd or ".", named)))
