"""Putting a command into an agent's environment: bubblewrap, a prefix of the user's, or none."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from clawmini.config.agents import Agent
from clawmini.config.workspace import Workspace
from clawmini.sandbox import bubblewrap, prefix
from clawmini.sandbox.bubblewrap import Mount
from clawmini.sandbox.runner import Launch

SHELL = "/bin/sh"
_ALWAYS_PASSED = ("LANG", "LC_ALL", "TZ")
_NEEDED_BY_WRAPPERS = ("PATH", "HOME", "USER", "TMPDIR", "XDG_RUNTIME_DIR", "DOCKER_HOST")


@dataclass(frozen=True)
class Shown:
    """A folder of ours that a command needs. A sandbox has it, read-only, under `name`."""

    name: str
    path: Path

    def inside(self, agent: Agent) -> str:
        return f"{bubblewrap.SHARED}/{self.name}" if agent.environment.kind == "bubblewrap" else str(self.path)


class Confinement:
    def __init__(self, workspace: Workspace, host_variables: Mapping[str, str]) -> None:
        self._workspace = workspace
        self._host = host_variables
        self._bubblewrap: str | None = None
        self._private = (Path.home().resolve(), workspace.root)

    @property
    def is_checked(self) -> bool:
        return self._bubblewrap is not None

    def check(self, say: Callable[[str], None]) -> None:
        """Prove that bubblewrap starts. This blocks, and must have passed before an agent is launched in it."""
        self._bubblewrap = bubblewrap.check(say)

    def _inherited(self, agent: Agent) -> dict[str, str]:
        if agent.environment.kind == "none":
            return dict(self._host)
        names = _ALWAYS_PASSED + (_NEEDED_BY_WRAPPERS if agent.environment.kind == "prefix" else ())
        inherited = {name: self._host[name] for name in names if name in self._host}
        if agent.environment.kind == "prefix":
            return inherited
        home = bubblewrap.home_inside(agent.directory)
        return {"LANG": "C.UTF-8", **inherited, "PATH": bubblewrap.SEARCH_PATH, "HOME": home}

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
    ) -> Launch:
        """`command` is shell text or a list of words. `tools` goes on the PATH, and on Python's."""
        environment = agent.environment
        env = {**self._inherited(agent), **named}
        overrides = prefix.variables(environment, env.get("PATH", os.defpath))
        env = {name: value for name, value in {**env, **overrides}.items() if value is not None}
        if tools:
            env["PATH"] = os.pathsep.join(filter(None, (tools.inside(agent), env.get("PATH"))))
            env["PYTHONPATH"] = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), tools.inside(agent))))
        text = command if isinstance(command, str) else f"exec {shlex.join(command)}"
        if environment.kind == "prefix":
            names = [name for name in {**named, **overrides} if name in env]
            text = prefix.wrap(environment, text, names, agent.directory, splice=from_settings)
        if environment.kind != "bubblewrap":
            return Launch([SHELL, "-c", text], env)
        assert self._bubblewrap is not None
        home = self._workspace.homes / agent.id
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        mounts = [
            Mount(home, bubblewrap.home_inside(agent.directory), writable=True),
            Mount(agent.directory, str(agent.directory), writable=True),
        ]
        mounts += [Mount(folder.path, folder.inside(agent)) for folder in (*shown, tools) if folder]
        start = str(directory or agent.directory)
        return bubblewrap.launch(self._bubblewrap, [SHELL, "-c", text], env, mounts, start, self._private)
