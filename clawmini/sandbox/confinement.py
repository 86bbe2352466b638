"""Putting a command into an agent's environment: a shipped sandbox, a prefix of the user's, or none."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from clawmini.config.agents import Agent
from clawmini.config.workspace import Workspace, started_workspaces
from clawmini.sandbox import bubblewrap, prefix, resources, seatbelt
from clawmini.sandbox.bubblewrap import Mount
from clawmini.sandbox.runner import Launch

SHELL = "/bin/sh"
AGENTS_EMAIL_DOMAIN = "agent.clawmini.invalid"
_ALWAYS_PASSED = ("LANG", "LC_ALL", "TZ", "USER")
_NEEDED_BY_WRAPPERS = ("PATH", "HOME", "TMPDIR", "XDG_RUNTIME_DIR", "DOCKER_HOST")


@dataclass(frozen=True)
class Shown:
    """A folder of ours that a command needs. A sandbox has it, read-only, under `name`."""

    name: str
    path: Path

    def inside(self, agent: Agent) -> str:
        return f"{bubblewrap.SHARED}/{self.name}" if agent.environment.kind == "bubblewrap" else str(self.path)


class Egress(Protocol):
    """A running proxy. Its socket lies in `folder`, or it listens on loopback at `port`.

    `support` holds the relay, the trusted certificates and a file `hosts`.
    """

    @property
    def folder(self) -> Path: ...

    @property
    def support(self) -> Path: ...

    @property
    def port(self) -> int | None: ...

    def variables(self, support_inside: str) -> dict[str, str]:
        """The proxy's address and the certificates, under the names that programs look for."""

    def relay(self, support_inside: str, folder_inside: str) -> list[str]:
        """The words before a command that start the relay and then become that command."""


@dataclass(frozen=True)
class Network:
    """`keys` replace the variables of the agent's secrets: with placeholders, real values, or None to unset them."""

    egress: Egress | None = None
    keys: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Programs:
    """Installed programs that a command needs: `files` are shown read-only where they lie, `folders` join the PATH.

    `settings` are theirs for this one start, and lie over all else.
    """

    files: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()
    settings: tuple[Mount, ...] = ()


@dataclass(frozen=True)
class _Reach:
    """What a sandbox shows beside the agent's directory, and whether that is `read_only`."""

    read: list[Path]
    write: list[Path]
    home: Path
    read_only: bool
    settings: tuple[Mount, ...]


class Confinement:
    """`sockets` are those of ours that lie outside the workspace, such as an outside Redis's."""

    def __init__(self, workspace: Workspace, host_variables: Mapping[str, str], sockets: Sequence[Path] = ()) -> None:
        self._workspace = workspace
        self._host = host_variables
        self._sockets = sockets
        self._bubblewrap: str | None = None
        self._private = (Path.home().resolve(), workspace.root)

    @property
    def is_checked(self) -> bool:
        return self._bubblewrap is not None

    def check(self, say: Callable[[str], None]) -> None:
        """Prove that bubblewrap starts. This blocks, and must have passed before an agent is launched in it."""
        self._bubblewrap = bubblewrap.check(say)

    def home(self, agent: Agent) -> Path:
        """The agent's private home on the host, made if need be. The agent can write all that is in it."""
        home = self._workspace.homes / agent.id
        if not home.is_dir():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return home

    def home_inside(self, agent: Agent) -> str:
        if agent.environment.kind != "bubblewrap":
            return str(self.home(agent))
        return bubblewrap.home_inside(agent.directory, *agent.access.read, *agent.access.write)

    def _inherited(self, agent: Agent) -> dict[str, str]:
        kind = agent.environment.kind
        committer = {"GIT_COMMITTER_NAME": agent.id, "GIT_COMMITTER_EMAIL": f"{agent.id}@{AGENTS_EMAIL_DOMAIN}"}
        if kind == "none":
            return {**self._host, **committer}
        names = (*_ALWAYS_PASSED, *agent.access.variables, *(_NEEDED_BY_WRAPPERS if kind == "prefix" else ()))
        inherited = {name: self._host[name] for name in names if name in self._host}
        if kind == "prefix":
            return inherited
        fixed = {"PATH": bubblewrap.SEARCH_PATH, "HOME": self.home_inside(agent), "TMPDIR": "/tmp"}
        return {"LANG": "C.UTF-8", "USER": "agent", **committer, **inherited, **fixed}

    def launch(
        self,
        agent: Agent,
        command: str | list[str],
        named: dict[str, str],
        shown: list[Shown],
        *,
        tools: Shown | None = None,
        directory: Path | None = None,
        from_settings: bool = False,
        network: Network,
        programs: Programs | None = None,
        read_only: bool = False,
        home: Path | None = None,
    ) -> Launch:
        """`command` is shell text or a list of words. `tools` goes on the PATH, and on Python's.

        A shipped sandbox can be `read_only` but for the home and /tmp, and can have another `home`.
        """
        environment, programs = agent.environment, programs or Programs()
        env = {**self._inherited(agent), **named}
        overrides = prefix.variables(environment, env.get("PATH", os.defpath))
        env = {name: value for name, value in {**env, **overrides, **network.keys}.items() if value is not None}
        first = [*([tools.inside(agent)] if tools else []), *map(str, programs.folders)]
        if first:
            env["PATH"] = os.pathsep.join(filter(None, (*first, env.get("PATH"))))
        if tools:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), tools.inside(agent))))
        text = command if isinstance(command, str) else f"exec {shlex.join(command)}"
        if environment.kind == "prefix":
            names = [name for name in {**named, **overrides, **network.keys} if name in env]
            text = prefix.wrap(environment, text, names, agent.directory, splice=from_settings)
        if environment.kind in ("prefix", "none"):
            return Launch([SHELL, "-c", text], env)
        argv, folders = [SHELL, "-c", text], [*shown, *([tools] if tools else [])]
        read, write = _allowed(agent, (*programs.files, *agent.access.read)), _allowed(agent, agent.access.write)
        if read_only:
            read, write = [*read, *write], []
        reach = _Reach(read, write, home or self.home(agent), read_only, programs.settings)
        if environment.kind == "bubblewrap":
            return self._in_bubblewrap(agent, argv, env, folders, network.egress, reach, directory)
        return self._on_macos(agent, argv, {**env, "HOME": str(home)} if home else env, folders, network.egress, reach)

    def reading(self, argv: list[str], env: dict[str, str], folders: list[Path], start: Path) -> Launch:
        """A program of the system's that can read these folders, and neither write nor reach anything."""
        assert self._bubblewrap is not None
        mounts = bubblewrap.allowed_mounts(folders, [], self._private_places(started_workspaces(within=folders)))
        env = {"PATH": bubblewrap.SEARCH_PATH, "HOME": "/tmp", **env}
        return bubblewrap.launch(self._bubblewrap, argv, env, mounts, str(start), self._private)

    def _hidden(self, agent: Agent) -> list[Path]:
        return self._private_places(started_workspaces() if agent.access.read or agent.access.write else [])

    def _private_places(self, others: list[Workspace]) -> list[Path]:
        places = {place for workspace in (self._workspace, *others) for place in workspace.private_places()}
        folders = [place for place in sorted(places) if places.isdisjoint(place.parents)]
        sockets = (Path(os.path.realpath(path)) for path in self._sockets)
        return [*folders, *(path for path in sockets if not any(map(path.is_relative_to, folders)))]

    def _in_bubblewrap(
        self,
        agent: Agent,
        argv: list[str],
        env: dict[str, str],
        folders: list[Shown],
        egress: Egress | None,
        reach: _Reach,
        directory: Path | None,
    ) -> Launch:
        assert self._bubblewrap is not None
        read, write = reach.read, reach.write
        mounts = bubblewrap.allowed_mounts(read, write, self._hidden(agent)) if read or write else []
        mounts += [
            Mount(reach.home, self.home_inside(agent), writable=True),
            Mount(agent.directory, str(agent.directory), writable=not reach.read_only),
        ]
        argv = resources.inside(agent.access, argv)
        if egress:
            own = next((folder for folder in folders if folder.path == egress.folder), Shown("turn", egress.folder))
            support = Shown("network", egress.support)
            folders = list(dict.fromkeys([*folders, own, support]))
            mounts.append(Mount(egress.support / "hosts", "/etc/hosts"))
            env = {**env, **egress.variables(support.inside(agent))}
            argv = [*egress.relay(support.inside(agent), own.inside(agent)), *argv]
        mounts += [Mount(folder.path, folder.inside(agent)) for folder in folders]
        mounts += reach.settings
        start = str(directory or agent.directory)
        launch = bubblewrap.launch(
            self._bubblewrap, argv, env, mounts, start, self._private, never_root=reach.read_only
        )
        return replace(launch, argv=resources.outside(agent.access, launch.argv))

    def _on_macos(
        self,
        agent: Agent,
        argv: list[str],
        env: dict[str, str],
        folders: list[Shown],
        egress: Egress | None,
        reach: _Reach,
    ) -> Launch:
        ours = [*(folder.path for folder in folders), *([egress.support] if egress else [])]
        walls = seatbelt.Walls(
            read=[*reach.read, agent.directory] if reach.read_only else reach.read,
            write=[] if reach.read_only else [agent.directory, *reach.write],
            hidden=self._hidden(agent),
            ours=ours,
            home=reach.home,
            has_network=not agent.environment.has_proxy,
            proxy_port=egress.port if egress else None,
            scratch=tuple(mount.source for mount in reach.settings if mount.source and mount.writable),
        )
        env = {**env, **(egress.variables(str(egress.support)) if egress else {})}
        return seatbelt.launch(resources.inside(agent.access, argv), env, walls)


def _allowed(agent: Agent, paths: Sequence[Path]) -> list[Path]:
    """One within the agent's directory is there already, and may by now be a link of the agent's making."""
    return [path for path in dict.fromkeys(paths) if not path.is_relative_to(agent.directory) and path.exists()]
