"""A systemd user unit that runs a workspace's server."""

import os
import re
import sys
from pathlib import Path

from clawmini.agents import plans
from clawmini.agents.drivers import DRIVERS
from clawmini.config.atomic import write_atomically
from clawmini.config.settings import Settings
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace, check_name
from clawmini.core import limits
from clawmini.core.errors import NotFound, Refused
from clawmini.sandbox import cgroups
from clawmini.store.connection import MEMORY_VARIABLE, URL_VARIABLE

_HEADING = "# Written by `clawmini service install`. Make your own changes with `systemctl --user edit`."
_FOLDERS_OF_THE_SYSTEM = ("/usr/local/bin", "/usr/bin", "/bin")
_CARRIED_OVER = (URL_VARIABLE, MEMORY_VARIABLE, "LANG", "LC_ALL", "TZ", "XDG_CACHE_HOME", "SSL_CERT_FILE")
_ASSIGNMENT = re.compile(r'^(\w+)=(?:"(?:[^"\\]|\\[\s\S])*"|.*)\n?', re.MULTILINE)
# Running work gets its grace and is ended, Redis gets two last calls, and then it is stopped itself.
_STOP_SECONDS = limits.SHUTDOWN_GRACE_SECONDS + 2 * limits.KILL_GRACE_SECONDS + 4 * limits.REDIS_CALL_SECONDS
_OPEN_FILES = limits.RUNS_PER_WORKER * 2 * (limits.PROXY_CONNECTIONS + limits.AGENT_CONNECTIONS)
_TASKS = (limits.RUNS_PER_WORKER + 1) * limits.AGENT_PROCESSES


def variables_file(workspace: Workspace) -> Path:
    """Any user can read a unit and its Environment= lines. This file is private, and no sandbox shows it."""
    return workspace.state / "service.env"


def _plain(value: object) -> str:
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", str(value)):
        raise Refused(f"A unit cannot hold {str(value)!r}, which has a control character or is not UTF-8. Rename it.")
    return str(value).replace("%", "%%")


def _quoted(value: object) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", _plain(value)) + '"'


def _workspace_line(workspace: Workspace) -> str:
    return f"Environment={_quoted(f'{WORKSPACE_VARIABLE}={workspace.root}')}"


def _command() -> str:
    """The colon turns $ into a plain character. Systemd refuses a program whose own path has a quote or the like.

    A unit is written once and outlives upgrades, so `-m clawmini_cli serve` must work for ever.
    """
    through_shell = ["/bin/sh", "-c", 'exec "$0" "$@"'] if re.search(r"""["'\\*?[]""", sys.executable) else []
    program, *words = [*through_shell, sys.executable]
    return " ".join([*map(_quoted, (f":{program}", *words)), "-P -m clawmini_cli serve"])


def _search_path(settings: Settings) -> str:
    """This shell's, which leads to the user's CLIs and their Node, without any folder that an agent can write."""
    folders = [*os.get_exec_path(), os.path.dirname(sys.executable), *_FOLDERS_OF_THE_SYSTEM]
    return settings.territory.safe_search_path(os.pathsep.join(dict.fromkeys(folders)))


def unit(workspace: Workspace) -> str:
    settings = SettingsSource(workspace).checked()
    variables_pattern = re.sub(r"[][*?{}\\]", r"\\\g<0>", _plain(variables_file(workspace)))
    return f"""\
{_HEADING}
[Unit]
Description=clawmini, a personal AI assistant
# An outside Redis may be away for long, so it never gives up.
StartLimitIntervalSec=0

[Service]
ExecStart={_command()}
WorkingDirectory={_plain(workspace.root)}/
{_workspace_line(workspace)}
Environment={_quoted(f"PATH={_search_path(settings)}")}
EnvironmentFile=-{variables_pattern}
Restart=on-failure
RestartSec=5
# Signal only clawmini, which ends its agents and then its Redis.
KillMode=mixed
TimeoutStopSec={_STOP_SECONDS}
LimitNOFILE={_OPEN_FILES}
TasksMax={_TASKS}
# Each sandbox gets a cgroup, and one that runs out of memory does not stop the service.
Delegate={" ".join(cgroups.CONTROLLERS)}
Environment={cgroups.VARIABLE}={cgroups.DELEGATED}
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def _wanted_variables(settings: Settings) -> set[str]:
    """Those that the server takes from its own environment, for itself or for an agent."""
    names = {*_CARRIED_OVER, *filter(None, (adapter.token_variable for adapter in settings.adapters.values()))}
    for agent in settings.agents.values():
        names.update(agent.access.variables)
        for plan in plans.distinct(agent.file):
            names.update(name for name, value in plan.env.items() if value is True)
            names.update(DRIVERS[plan.driver].key_variables if plan.driver else ())
    return names - {"PATH", WORKSPACE_VARIABLE}


def _save_variables(workspace: Workspace) -> list[str]:
    """What was saved before, or added by hand, stays unless this shell has a new value for it."""
    wanted = _wanted_variables(SettingsSource(workspace).current())
    values = {name: os.environ[name] for name in sorted(wanted) if os.environ.get(name)}
    path = variables_file(workspace)
    earlier = os.fsdecode(path.read_bytes()) if path.exists() else ""
    lines = [_ASSIGNMENT.sub(lambda found: "" if found[1] in values else found[0], earlier).rstrip("\n")]
    for name, value in values.items():
        escaped = re.sub(r'["\\$`]', r"\\\g<0>", value)
        lines.append(f'{name}="{escaped}"')
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    write_atomically(path, os.fsencode("".join(f"{line}\n" for line in lines if line)), mode=0o600)
    return list(values)


def _own_unit_file(workspace: Workspace, name: str) -> Path:
    """Where the unit lies, unless somebody else's does."""
    configured = os.environ.get("XDG_CONFIG_HOME", "")
    folder = Path(configured) if os.path.isabs(configured) else Path.home() / ".config"
    path = folder / "systemd/user" / f"{check_name('unit name', name).removesuffix('.service')}.service"
    if path.name.startswith("-"):
        raise Refused(f"{name!r} would be taken for an option. Start the name with a letter.")
    if path.exists() and not {_HEADING, _workspace_line(workspace)} <= {*os.fsdecode(path.read_bytes()).split("\n")}:
        raise Refused(f"{path} was not written for this workspace. Choose another name with --name, or remove it.")
    return path


def install(workspace: Workspace, name: str) -> tuple[Path, list[str]]:
    """Return the unit's file, and the names of the variables that were saved for it."""
    if sys.platform != "linux":
        raise Refused("systemd needs Linux. Have your own supervisor run `clawmini serve`.")
    path, text = _own_unit_file(workspace, name), unit(workspace)
    saved = _save_variables(workspace)
    write_atomically(path, text.encode(), mode=0o644)
    return path, saved


def uninstall(workspace: Workspace, name: str) -> Path:
    path = _own_unit_file(workspace, name)
    if not path.exists():
        raise NotFound(f"There is no {path}. If you gave the unit another name, pass it with --name.")
    for written in (path.parent / "default.target.wants" / path.name, path, variables_file(workspace)):
        written.unlink(missing_ok=True)
    return path
