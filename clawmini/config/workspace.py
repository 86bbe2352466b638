"""Finding the workspace, and where things lie in it. Every command imports this, so it stays light."""

import contextlib
import os
import re
import stat
from functools import cache, cached_property
from pathlib import Path

from clawmini.core import limits
from clawmini.core.errors import Refused

FOLDER = ".clawmini"
WORKSPACE_VARIABLE = "CLAWMINI_WORKSPACE"
_MARKERS = (FOLDER, "package.json", ".git")
_SOCKET_PATH_BYTES = 100  # Linux allows 107 and macOS 103.


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / FOLDER
        self.settings_file = self.folder / "settings.json"
        self.policies_file = self.folder / "policies.json"
        self.integrations_file = self.folder / "integrations.json"
        self.manifest_file = self.folder / "skills.json"
        self.permissions_file = self.folder / "permissions.json"
        self.sandbox_file = self.folder / "sandbox.json"
        self.policy_scripts = self.folder / "policy-scripts"
        self.commands = self.folder / "commands"
        self.adapters = self.folder / "adapters"
        self.agents = self.folder / "agents"
        self.chats = self.folder / "chats"
        self.environments = self.folder / "environments"
        self.templates = self.folder / "templates"
        self.skills = self.templates / "skills"
        self.homes = self.folder / "homes"
        self.staging = self.folder / "tmp"
        self.captures = self.folder / "captures"
        self.logs = self.folder / "logs"
        self.run = self.folder / "run"
        self.state = self.folder / "state"
        self.secrets_file = self.state / "secrets.json"
        self.logins_file = self.state / "logins.json"
        self.agent_directories_file = self.state / "agent-directories"

    def connector_home(self, key: str) -> Path:
        """For a delegated integration. No agent's id starts with @, so no agent is given it."""
        return self.homes / f"@{key}"

    def agent_file(self, agent_id: str) -> Path:
        return self.agents / check_agent_id(agent_id) / "settings.json"

    def installed_file(self, agent_id: str) -> Path:
        return self.agent_file(agent_id).with_name("installed-files.json")

    def chat_file(self, chat_id: str) -> Path:
        return self.chats / check_chat_id(chat_id) / "settings.json"

    def adapter_file(self, name: str) -> Path:
        return self.adapters / name / "config.json"

    def absolute(self, written: str) -> Path:
        """The place that a path in the settings names."""
        return Path(os.path.normpath(self.root / os.path.expanduser(written)))

    def project(self, written: str) -> Path:
        """The agent's directory that a key under `projects` names."""
        return Path(os.path.realpath(self.absolute(written.replace("\0", ""))))

    def relative(self, path: Path | str) -> str:
        """A path as the log and messages give it: from the root if it lies inside, else whole."""
        text, root = str(path), str(self.root)
        return "." if text == root else text.removeprefix(root + "/")

    @cached_property
    def api_socket(self) -> Path:
        return self._socket("daemon.sock")

    @cached_property
    def redis_socket(self) -> Path:
        return self._socket("redis.sock")

    def _socket(self, name: str) -> Path:
        preferred = self.folder / name
        if len(os.fsencode(preferred)) <= _SOCKET_PATH_BYTES:
            return preferred
        import hashlib

        return runtime_directory() / f"{hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]}-{name}"

    def require(self) -> "Workspace":
        if not self.folder.is_dir():
            raise Refused(
                f"There is no clawmini workspace in {self.root}. Make one with `clawmini init`, "
                f"or go to yours, or name it in {WORKSPACE_VARIABLE}."
            )
        return self

    def private_places(self) -> list[Path]:
        """Where its settings, state and sockets really lie. The state may be a link to a larger disk."""
        linked = (path for path in self.folder.glob("*") if path.is_symlink())
        return [Path(os.path.realpath(path)) for path in (self.folder, runtime_directory(), *linked)]

    def note_start(self) -> None:
        """Let this user's other workspaces know of this one, so that their sandboxes hide it too."""
        import hashlib

        link = runtime_directory() / "workspaces" / hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
        link.parent.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            link.symlink_to(self.root)

    def past_agent_directories(self) -> set[Path]:
        try:
            names = self.agent_directories_file.read_bytes().split(b"\0")
        except FileNotFoundError:
            return set()
        return {self.root / os.fsdecode(name) for name in names if name}

    def remember_agent_directory(self, directory: Path) -> None:
        """What an agent planted in its directory stays there after the agent has moved or gone."""
        if directory != self.root and directory not in self.past_agent_directories():
            self.state.mkdir(mode=0o700, exist_ok=True)
            with self.agent_directories_file.open("ab") as file:
                file.write(os.fsencode(self.relative(directory)) + b"\0")


def runtime_directory() -> Path:
    """A private folder with a short path. It ignores TMPDIR, so that cron, SSH and a login all find the same one."""
    path = Path(f"/tmp/clawmini-{os.getuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise Refused(f"{path} must be a directory that only you can use. Remove it, and try again.")
    return path


_root_named_by = cache(os.readlink)  # A link's name is the digest of its target, so that never changes.


def started_workspaces(within: list[Path] | None = None) -> list[Workspace]:
    """It forgets those of them that are gone."""
    found, folder = [], f"{runtime_directory()}/workspaces"
    prefixes = ("",) if within is None else tuple(os.path.join(os.path.realpath(path), "") for path in within)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        try:
            root = _root_named_by(f"{folder}/{name}")
            if not f"{root}/".startswith(prefixes):
                continue
            if os.path.isdir(f"{root}/{FOLDER}"):
                found.append(Workspace(Path(root)))
            else:
                os.unlink(f"{folder}/{name}")
        except OSError:
            continue
    return found


def find_workspace() -> Workspace:
    if named := os.environ.get(WORKSPACE_VARIABLE):
        return Workspace(Path(named).resolve())
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise Refused("The current directory has been removed. Go to your workspace with cd.") from None
    roots = [path for path in (here, *here.parents) if any(os.path.lexists(path / name) for name in _MARKERS)]
    if not roots:
        return Workspace(here)
    return (owner_of(roots[0]) if len(roots) > 1 else None) or Workspace(roots[0])


def owner_of(path: Path) -> Workspace | None:
    """The workspace above `path` whose agents can write it, and so could have planted whatever is there.

    The search runs from the outside in, so that a planted workspace is never asked.
    """
    for root in reversed(path.parents):
        if (root / FOLDER).is_dir():
            from clawmini.config.source import agent_territory

            workspace = Workspace(root)
            if any(path.is_relative_to(directory) for directory in agent_territory(workspace)):
                return workspace
    return None


def _check_name(kind: str, name: str, pattern: str, rule: str) -> str:
    if len(name) > limits.NAME_CHARACTERS or not re.fullmatch(pattern, name):
        raise Refused(f"{name[:80]!r} is not a valid {kind}. Use up to {limits.NAME_CHARACTERS} {rule}.")
    return name


def check_chat_id(name: str) -> str:
    return _check_name("chat id", name, r"[A-Za-z0-9_-]+", "letters, digits, hyphens and underscores")


def check_agent_id(name: str) -> str:
    rule = "letters, digits and underscores, with single hyphens between them"
    return _check_name("agent id", name, r"[A-Za-z0-9_]+(-[A-Za-z0-9_]+)*", rule)


def check_name(kind: str, name: str) -> str:
    rule = "letters, digits, dots, hyphens and underscores, and no dot at the start"
    return _check_name(kind, name, r"[A-Za-z0-9_-][A-Za-z0-9_.-]*", rule)
