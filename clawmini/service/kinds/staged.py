"""A shell command that the agent may not run, handed to the user to run on the host."""

from clawmini.config.policies import Policy
from clawmini.core import limits, text
from clawmini.core.content import Action
from clawmini.core.errors import Refused
from clawmini.core.events import RequestOpened
from clawmini.service import cards
from clawmini.service.kinds.command import command_rows
from clawmini.service.kinds.policy import Running
from clawmini.service.runtime import Runtime

# Git runs a repository's hooks with no sign of that on the command line, and the agent can write them.
_NO_GIT_HOOKS = "GIT_CONFIG_PARAMETERS='core.hooksPath=/dev/null' 'core.fsmonitor=false'"


def policy(reason: str) -> Policy:
    """Its one argument is the command."""
    return Policy(
        name="shell",
        description=reason,
        command="env",
        args=(_NO_GIT_HOOKS, "bash", "-c", "--"),
        environment="host",
        allow_help=False,
        auto_approve=False,
        trust_directory=False,
        timeout=limits.ACTION_SECONDS,
        expires_after=limits.REQUEST_SECONDS,
    )


class Staged(Running):
    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Action, *, whole: bool) -> list[str]:
        limit = text.duration(pinned.timeout)
        return [
            cards.title(filed, "you to run a command"),
            *command_rows(pinned.args[0]),
            cards.field("Runs", f"all of it, in bash, on the host and outside the sandbox, once, for up to {limit}"),
            cards.field("Directory", text.quote(str(runtime.workspace.root / (pinned.directory or "")))),
            cards.field("Warning", "The agent can write there, and no file is pinned. Git's hooks are turned off,"),
            " " * 11 + "but a script or a setting there, as in .git/config, can run code with your rights.",
            cards.field("Staged by", pinned.description),
        ]

    def edit(
        self, runtime: Runtime, filed: RequestOpened, pinned: Action, args: list[str] | None, files: dict[str, bytes]
    ) -> Action | None:
        if args is not None and (len(args) != 1 or not args[0].strip()):
            raise Refused("Give the whole command as one argument, such as 'git push origin main'.")
        return super().edit(runtime, filed, pinned, args, files)


KIND = Staged()
