"""A shell command that the agent may not run, handed to the user to run on the host."""

import asyncio

from msgspec.structs import replace

from clawmini.config.policies import Policy
from clawmini.core import text
from clawmini.core.card_layout import INDENT, behind_a_bar, field
from clawmini.core.content import Action
from clawmini.core.errors import Forbidden, Refused
from clawmini.core.events import RequestOpened
from clawmini.core.state import Request
from clawmini.sandbox.files import Confined
from clawmini.service.approvals import cards, pinning
from clawmini.service.approvals.kinds import Ending
from clawmini.service.approvals.kinds.command import command_rows
from clawmini.service.approvals.kinds.policy import Running
from clawmini.service.known_secrets import known_secrets
from clawmini.service.running.claims import Confirm
from clawmini.service.runtime import Runtime

# Git runs a repository's hooks with no sign of that on the command line, and the agent can write them.
_NO_GIT_HOOKS = "GIT_CONFIG_PARAMETERS='core.hooksPath=/dev/null' 'core.fsmonitor=false'"


def _policy(reason: str) -> Policy:
    """Its one argument is the command."""
    return Policy("shell", reason, "env", (_NO_GIT_HOOKS, "bash", "-c", "--"), "host")


def _as_it_stands(runtime: Runtime, agent_id: str, action: Action) -> Action:
    """With the Git settings that it would meet now. One that a rule denies is refused. This waits for the disk."""
    from clawmini.guard import commands, shell
    from clawmini.service.approvals import git_settings

    settings = runtime.settings.current()
    agent, reading = settings.agent(agent_id), shell.read(action.args[0])
    secrets, match = known_secrets(runtime, settings), commands.deciding(agent.permissions, reading)
    if match and match.action == "deny":
        raise Forbidden(f"The command is denied by {secrets.redact(match.reason)}. /permissions changes the rules.")
    home = Confined(agent.directory.resolve())
    start = home.inside(str((runtime.workspace.root / (action.directory or "")).resolve()))
    return replace(action, git_settings=git_settings.find(home, start, reading.invocations, secrets))


def pin(runtime: Runtime, agent_id: str, command: str, directory: str, reason: str) -> Action:
    """This waits for the disk."""
    settings = runtime.settings.current()
    pinner = pinning.Pinner(runtime, settings.agent(agent_id), known_secrets(runtime, settings))
    return _as_it_stands(runtime, agent_id, pinner.pin(_policy(reason), "ask", [command], {}, directory, None))


def _unseen(shown: Action, now: Action) -> list[str]:
    return [text.quote(path) for path, written in now.git_settings.items() if shown.git_settings.get(path) != written]


class Staged(Running):
    def card(self, runtime: Runtime, filed: RequestOpened, pinned: Action, *, whole: bool) -> list[str]:
        limit = text.duration(pinned.timeout)
        lines = [
            cards.title(filed, "you to run a command"),
            *command_rows(pinned.args[0]),
            field("Runs", f"all of it, in bash, on the host and outside the sandbox, once, for up to {limit}"),
            field("Directory", text.quote(str(runtime.workspace.root / (pinned.directory or "")))),
        ]
        for path, written in pinned.git_settings.items():
            lines += [field("Git obeys", f"{text.quote(path)}. If that changes, nothing runs")]
            lines += behind_a_bar(written)
        return [
            *lines,
            field("Warning", "The agent can write there. Git's hooks are turned off, but a script,"),
            INDENT + "or a setting that is not shown here, can run code with your rights.",
            field("Staged by", pinned.description),
            field("Edit", f"/edit {filed.request} COMMAND runs your own command in its place, at once"),
        ]

    def edit(
        self, runtime: Runtime, filed: RequestOpened, pinned: Action, args: list[str] | None, files: dict[str, bytes]
    ) -> Action | None:
        edited = super().edit(runtime, filed, pinned, args, files)
        if edited is None:
            return None
        edited = _as_it_stands(runtime, filed.agent, edited)
        if unseen := _unseen(pinned, edited):
            raise Refused(f"Git would obey {unseen[0]}, and the card does not show that as it is. Ask the agent again.")
        return edited

    async def run(
        self, runtime: Runtime, request: Request, pinned: Action, stop: asyncio.Future[None], confirm: Confirm
    ) -> Ending:
        now = await asyncio.to_thread(_as_it_stands, runtime, request.filed.agent, pinned)
        if changed := _unseen(pinned, now) or _unseen(now, pinned):
            raise Refused(f"{changed[0]} has changed since the command was shown. Ask again.")
        return await super().run(runtime, request, pinned, stop, confirm)


KIND = Staged()
