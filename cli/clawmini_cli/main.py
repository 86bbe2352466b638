"""The `clawmini` command. It is a thin client, so a command imports only what it uses."""

import gc
import importlib
import os
import sys

import click

from clawmini import __version__
from clawmini.core.errors import Refused

_MODULES = {
    "adapters": "adapters",
    "agents": "agents",
    "audit": "audit",
    "backup": "backup",
    "calendar": "calendar",
    "chat": "chat",
    "chats": "chats",
    "completion": "completion",
    "doctor": "doctor",
    "down": "server",
    "environments": "environments",
    "export-lite": "setup",
    "import": "importing",
    "init": "setup",
    "integrations": "integrations",
    "jobs": "jobs",
    "logs": "logs",
    "mail": "mail",
    "messages": "messages",
    "observations": "observers",
    "observers": "observers",
    "permissions": "permissions",
    "policies": "setup",
    "requests": "requests",
    "restore": "backup",
    "routines": "routines",
    "secrets": "secrets",
    "serve": "server",
    "service": "service",
    "skills": "skills",
    "status": "status",
    "subagents": "subagents",
    "tokens": "access",
    "up": "server",
    "usage": "usage",
    "web": "access",
}


def _with_summaries(command: click.Command) -> click.Command:
    """In a list of commands, click cuts a first sentence that does not fit its line. A `short_help` it wraps."""
    command.short_help = command.get_short_help_str(limit=sys.maxsize)
    if isinstance(command, click.Group):
        for below in command.commands.values():
            _with_summaries(below)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"clawmini_cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, "import_" if cmd_name == "import" else cmd_name.replace("-", "_"))
        return _with_summaries(command)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "-V", "--version", message="%(version)s")
def cli() -> None:
    """A personal AI assistant that runs on your own server and is safe to leave alone.

    Begin with `clawmini init`, and then `clawmini chat`.
    """


def _fail(message: str) -> int:
    from clawmini_cli.output import warn

    warn(f"Error: {message}")
    return 1


def run(command: click.Command, name: str) -> int:
    try:
        code = command.main(prog_name=name, standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return 1
    except click.Abort:
        return 130
    except Refused as refusal:
        return _fail(str(refusal))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 1
    except OSError as error:
        return _fail(f"{error.filename or 'The system says'}: {error.strerror or error}.")
    return code if isinstance(code, int) else 0


def main() -> None:
    code = run(cli, "clawmini")
    gc.freeze()  # Python would look through every object for cycles as it exits, which is a tenth of a command's time.
    sys.exit(code)
