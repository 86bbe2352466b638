"""Finding a CLI wherever the user installed it, and the files that it needs to run."""

import contextlib
import functools
import glob
import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from clawmini.agents.drivers.base import Driver
from clawmini.config.agents import Agent
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace
from clawmini.sandbox import bubblewrap
from clawmini.sandbox.confinement import Programs

OLDEST_NODE = 20

# A service manager's PATH has none of these. Each is a variable that may move it, its usual place, and what follows.
_PLACES = (
    ("NPM_CONFIG_PREFIX", "~/.npm-global", "bin"),
    ("npm_config_prefix", "~/.npm-packages", "bin"),
    ("", "~/.local", "bin"),
    ("", "~", "bin"),
    ("NVM_DIR", "~/.nvm", "versions/node/*/bin"),
    ("", "~/.config/nvm", "versions/node/*/bin"),
    ("VOLTA_HOME", "~/.volta", "tools/image/packages/{package}/bin"),
    ("VOLTA_HOME", "~/.volta", "tools/image/node/*/bin"),
    ("BUN_INSTALL", "~/.bun", "bin"),
    ("PNPM_HOME", "~/.local/share/pnpm", ""),
    ("PNPM_HOME", "~/.local/share/pnpm", "bin"),
    ("", "~/Library/pnpm", ""),
    ("", "~/.yarn", "bin"),
    ("FNM_DIR", "~/.local/share/fnm", "node-versions/*/installation/bin"),
    ("MISE_DATA_DIR", "~/.local/share/mise", "installs/node/*/bin"),
    ("ASDF_DATA_DIR", "~/.asdf", "installs/nodejs/*/bin"),
)
_LAST_PLACES = (
    ("", "~/.nix-profile", "bin"),
    ("HOMEBREW_PREFIX", "/opt/homebrew", "bin"),
    ("", "/home/linuxbrew/.linuxbrew", "bin"),
    ("", "/usr/local", "bin"),
    ("", "/usr", "bin"),
)
_NPM_PREFIX = re.compile(r"""^\s*prefix\s*=\s*["']?(.+?)["']?\s*$""", re.MULTILINE)
_PNPM_TARGET = re.compile(r'"\$basedir/([^"]+)"\s+"\$@"')
_LINKED_STORE = re.compile(r"/(\.pnpm|node_modules/\.bun)/[^/]+/node_modules$")
_NODE_SCRIPT = re.compile(r"#!.*\bnode\b")
_LIBRARY = re.compile(r"=> (/.+) \(0x")


class Installed(NamedTuple):
    argv: list[str]
    programs: Programs


def find(
    driver: Driver,
    program: str | Path | None = None,
    *,
    territory: Territory | None = None,
    variables: Mapping[str, str] = os.environ,
) -> Installed | None:
    """The CLI at `program`, or else the first that is found. None with a file in `territory` counts. This blocks."""
    territory = territory or Territory(set())
    folders = [folder for folder in dict.fromkeys(_folders(driver, variables)) if not territory.contains(folder)]
    launchers = [Path(program).expanduser().absolute()] if program else [folder / driver.name for folder in folders]
    for launcher in launchers:
        if _can_run(launcher) and not territory.contains(launcher):
            with contextlib.suppress(OSError):
                installed = _installed(launcher, folders, territory)
                if installed and not any(map(territory.contains, installed.programs.files)):
                    return installed
    return None


def for_agent(
    agent: Agent,
    driver: Driver,
    program: str | None,
    workspace: Workspace,
    territory: Territory,
    variables: Mapping[str, str] = os.environ,
) -> Installed | None:
    """The CLI as that agent's environment would start it. `program` is as the settings have it. This blocks."""
    if agent.environment.kind == "prefix":  # It may lead into a container, which has its own programs.
        return Installed([program or driver.name], Programs())
    return find(driver, program and workspace.absolute(program), territory=territory, variables=variables)


def _folders(driver: Driver, variables: Mapping[str, str]) -> Iterator[Path]:
    home = variables.get("HOME") or str(Path.home())
    yield from (Path(folder) for folder in variables.get("PATH", "").split(os.pathsep) if folder.startswith("/"))
    places = [*_PLACES, *(("", folder, "") for folder in driver.install_folders), *_LAST_PLACES]
    with contextlib.suppress(OSError, ValueError):
        places[:0] = [("", prefix, "bin") for prefix in _NPM_PREFIX.findall(Path(home, ".npmrc").read_text())]
    for variable, usual, rest in places:
        base = re.sub(r"^(~|\$\{HOME\})", lambda _: home, variables.get(variable) or usual)
        if base.startswith("/"):
            found = glob.glob(os.path.join(glob.escape(base), rest.format(package=driver.package)))
            yield from map(Path, sorted(found, key=lambda path: list(map(int, re.findall(r"\d+", path))), reverse=True))


def _can_run(path: Path) -> bool:
    """A version manager's shim needs all of that manager. The program behind it is found in its own place."""
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        return False
    return path.parent.name != "shims" and path.resolve().name != "volta-shim"


def _beginning(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(1 << 14).decode(errors="replace")


def _installed(launcher: Path, folders: list[Path], territory: Territory) -> Installed | None:
    entry = launcher.resolve()
    if (script := _beginning(entry)).startswith("#!/bin/sh") and (targets := _PNPM_TARGET.findall(script)):
        entry = (entry.parent / targets[-1]).resolve()
    files = _own_files(entry, entry.stat().st_ctime_ns)
    if not _NODE_SCRIPT.match(_beginning(entry)):
        return Installed([str(entry)], Programs(files))
    for candidate in (folder / "node" for folder in (launcher.parent, *folders)):
        if _can_run(candidate) and not territory.contains(candidate):
            node = candidate.resolve()
            if node_files := _node_files(node, node.stat().st_ctime_ns):
                on_path = () if str(node.parent) in bubblewrap.SEARCH_PATH.split(os.pathsep) else (node.parent,)
                return Installed([str(node), str(entry)], Programs((*files, *node_files), on_path))
    return None


def _printed(*command: str | Path) -> str:
    try:
        return subprocess.run(
            command, env={}, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=30, check=False
        ).stdout
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""


def is_fit(node: Path) -> bool:
    version = re.match(r"v(\d+)\.", _printed(node, "--version"))
    return version is not None and int(version[1]) >= OLDEST_NODE


@functools.lru_cache(maxsize=16)
def _node_files(node: Path, changed: int) -> tuple[Path, ...]:
    """Nothing, if it is too old. Some builds keep their libraries beside them."""
    if not is_fit(node):
        return ()
    libraries = (Path(os.path.normpath(path)) for path in _LIBRARY.findall(_printed("/usr/bin/ldd", node)))
    return node, *(path for path in libraries if not path.parts[1].startswith(("usr", "lib", "nix")))


def _manifest(package: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((package / "package.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _modules_around(package: Path) -> Path:
    return package.parent.parent if package.parent.name.startswith("@") else package.parent


@functools.lru_cache(maxsize=16)
def _own_files(entry: Path, changed: int) -> tuple[Path, ...]:
    """The package that `entry` is part of and all that it depends on, or else just that file."""
    root = next((folder for folder in entry.parents if _modules_around(folder).name == "node_modules"), None)
    if root is None:
        return (entry,)
    packages = [root]
    for package in packages:
        manifest = _manifest(package)
        for section in ("dependencies", "optionalDependencies", "peerDependencies"):
            for name in manifest.get(section) or ():
                places = (folder / "node_modules" / name for folder in (package, *package.parents))
                found = next((place.resolve() for place in places if place.is_dir()), None)
                if found and found not in packages:
                    packages.append(found)
    # pnpm gives each package a node_modules of its own, whose links to the others must be there too.
    shown = {
        around if _LINKED_STORE.search(str(around := _modules_around(package))) else package for package in packages
    }
    return tuple(sorted(path for path in shown if shown.isdisjoint(path.parents)))
