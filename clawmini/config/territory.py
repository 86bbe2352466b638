"""Where agents can write, and the checks that keep the host's own programs and settings out of there."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import clawmini
from clawmini.config.access import COVERS_THE_SANDBOX, covers_the_sandbox
from clawmini.config.agents import Agent
from clawmini.config.policies import Policy
from clawmini.config.workspace import Workspace, runtime_directory

_MOST_LINKS = 40
_PATH_IN_SHELL_TEXT = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;|&<>()=`'"]+)""")


def _allowed_to_write(agent: Agent) -> list[Path]:
    outside = (path for path in agent.access.write if agent.is_confined and not path.is_relative_to(agent.directory))
    return [Path(os.path.realpath(path)) for path in outside]


class Territory:
    def __init__(self, directories: set[Path]) -> None:
        self.directories = directories
        self._names = set(map(str, directories))  # A turn asks about every folder on the PATH, and text is quick.

    @classmethod
    def of(cls, workspace: Workspace, agents: Iterable[Agent]) -> "Territory":
        # An unconfined agent in the root can write everything, and no rule about directories would help.
        written = {place for agent in agents for place in (agent.directory, *_allowed_to_write(agent))}
        return cls({workspace.homes, *written} - {workspace.root})

    def with_past(self, workspace: Workspace) -> "Territory":
        """Also where agents once worked, since what they planted there stays."""
        return Territory(self.directories | workspace.past_agent_directories())

    def contains(self, path: Path) -> bool:
        """Whether an agent can change what `path` names: it, or any link on the way to it, lies in such a place."""
        reached, parts, links = "/", list(path.parts[1:]), 0
        while parts and links <= _MOST_LINKS:
            part = parts.pop(0)
            step = os.path.dirname(reached) if part == ".." else os.path.join(reached, part)
            if step in self._names:
                return True
            if os.path.islink(step):
                reached, parts, links = "/", [*Path(reached, os.readlink(step)).parts[1:], *parts], links + 1
            else:
                reached = step
        return False

    def safe_search_path(self, search_path: str) -> str:
        folders = search_path.split(os.pathsep)
        return os.pathsep.join(folder for folder in folders if folder[:1] == "/" and not self.contains(Path(folder)))

    def named_in(self, shell_text: str, base: Path) -> Path | None:
        """The first path in an agent's reach that some shell text, run in `base`, spells out."""
        for found in _PATH_IN_SHELL_TEXT.finditer(shell_text):
            word = found[1] or found[2] or found[3] or ""
            if "/" in word and "\0" not in word and self.contains(path := base / os.path.expanduser(word)):
                return path
            if not found[3] and (inner := self.named_in(word, base)):
                return inner
        return None


def unasked_problem(policy: Policy, workspace: Workspace, territory: Territory) -> str | None:
    """Why this policy may not run without the user's answer, if it is set to and may not."""
    if policy.environment != "host" or not (policy.auto_approve or policy.allow_help):
        return None
    program = policy.command if "/" in policy.command else shutil.which(policy.command)
    paths = [workspace.root / word for word in (program, *policy.args) if word and "/" in word and "\0" not in word]
    paths += filter(None, (territory.named_in(word, workspace.root) for word in policy.args))
    for path in paths:
        if territory.contains(path) and not (policy.trust_directory and os.path.isdir(path)):
            switch = "autoApprove" if policy.auto_approve else "allowHelp"
            return (
                f"an agent can write {os.path.normpath(path)}, so this policy may not use {switch}. "
                f"Move that file to {workspace.relative(workspace.policy_scripts)}, or remove {switch}."
            )
    return None


def protected_paths(workspace: Workspace, settings_files: Iterable[Path]) -> dict[Path, str]:
    """What no sandbox may show, and where it really lies: a link can lead from the settings to anywhere."""
    ours = (*settings_files, workspace.commands, workspace.chats, workspace.state)
    paths = {
        workspace.folder: "the settings and clawmini's sockets",
        runtime_directory(): "clawmini's sockets",
        Path(clawmini.__file__): "clawmini's own program",
        Path(sys.prefix): "clawmini's own program",
    }
    paths |= {path: f"the target of {workspace.relative(path)}" for path in ours if path not in paths}
    return {Path(os.path.realpath(path)): what for path, what in paths.items()}


def access_problem(
    agent: Agent, everyone: Iterable[Agent], territory: Territory, protected: dict[Path, str], workspace: Workspace
) -> tuple[Path, str] | None:
    """A path of sandbox.json that would give this agent more than it says, and why."""
    if not agent.is_confined:
        return None
    hidden = workspace.private_places() if agent.access.read or agent.access.write else []
    for path in (*agent.access.read, *agent.access.write):
        real = Path(os.path.realpath(path))
        if path.is_relative_to(agent.directory):
            continue  # The agent has it already, and it is not mounted again.
        if any(real.is_relative_to(folder) for folder in hidden):
            return path, "no rule can show clawmini's settings or sockets. Remove this path."
        if territory.contains(path.parent) or (real != path and territory.contains(real.parent)):
            return path, "an agent can write the directory above this, and could swap it for a link. Name that one."
        if covers_the_sandbox(real):
            return path, COVERS_THE_SANDBOX
        inside = protected | {other.directory: f"the agent {other.id!r}" for other in everyone if other.is_confined}
        for place, what in inside.items() if path in agent.access.write else ():
            if place.is_relative_to(real) and (place != real or place in protected):
                return path, f"this contains {what}, which an agent could then replace. Name something narrower."
        if path in agent.access.write and any(real.is_relative_to(place) for place in protected):
            return path, "this lies within clawmini's own files, which no agent may write. Remove it."
    return None


def directory_problem(
    agent: Agent, others: Iterable[Agent], workspace: Workspace, protected: dict[Path, str]
) -> str | None:
    directory, real = agent.directory, Path(os.path.realpath(agent.directory))
    fix = f'Give it a directory of its own, such as "./{agent.id}-files".'
    subject = f"the directory of the agent {agent.id!r}, {directory},"
    if not real.is_relative_to(workspace.root):
        return f"{subject} lies outside the workspace. {fix}"
    if not agent.is_confined:
        return None
    if real != directory:
        return f"{subject} is reached through a symbolic link. Name the real directory."
    if directory.is_relative_to(workspace.folder):
        return f"{subject} lies among the settings. {fix}"
    neighbours = {other.directory: f"the agent {other.id!r}" for other in others if other.directory != directory}
    for path, what in (protected | neighbours).items():
        if f"{path}/".startswith(f"{directory}/"):  # Much quicker than is_relative_to, and this runs for each pair.
            return f"{subject} contains {what}, which its sandbox must not show. {fix}"
    return None
