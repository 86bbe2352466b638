"""Tying one start of a CLI to the guard: the hook and the gateway, in a folder that it cannot write."""

import os
import shlex
from dataclasses import replace

from clawmini.agents.drivers import Driver
from clawmini.agents.drivers.base import Call
from clawmini.agents.drivers.wiring import Wiring
from clawmini.core import allowed_tools
from clawmini.sandbox.bubblewrap import Mount
from clawmini.sandbox.confinement import SHELL
from clawmini.service.running.stage import Stage

_LITE = "lite.sh"
_WITHOUT_MCP = (
    "The user's integrations ({}) have tools for you. List them with `clawmini-lite tools list`, "
    "and call one with `clawmini-lite tools call KEY TOOL JSON`."
)
_DELEGATED = 'To use the integration {}, run `clawmini-lite integrations exec KEY "TASK"` with a task in plain words.'


def _keys(stage: Stage, *, delegated: bool) -> list[str]:
    """Those of the integrations of this kind that the turn may use."""
    if stage.caller.delegation:
        return []
    entries, restrictions = stage.runtime.settings.current().integrations, stage.caller.turn.restrictions
    if (
        restrictions
        and restrictions.tools is not None
        and not any("__" in it or it == "*" for it in restrictions.tools)
    ):
        return []
    return [key for key, entry in entries.items() if bool(entry.delegated_backend) == delegated]


def notes(stage: Stage, driver: Driver) -> list[str]:
    """What the agent is told of the integrations that its CLI does not show."""
    found = []
    if not driver.has_mcp and (keys := _keys(stage, delegated=False)):
        found.append(_WITHOUT_MCP.format(", ".join(keys)))
    if keys := _keys(stage, delegated=True):
        found.append(_DELEGATED.format(" or ".join(keys)))
    return [f"<notification>{note}</notification>" for note in found]


def _wired(stage: Stage, driver: Driver, call: Call, folder: str) -> Call:
    caller, settings = stage.caller, stage.runtime.settings.current()
    limited = caller.turn.restrictions.tools if caller.turn.restrictions else None
    # Only a delegated run may use a connector, even where the agent's own login has it too.
    denied: dict[str, tuple[str, ...]] = {
        entry.connector or key: ("*",)
        for key, entry in settings.integrations.items()
        if entry.delegated_backend == driver.name
    }
    if caller.delegation:
        limited = ()
        denied[caller.delegation.connector] = caller.delegation.denied
    wiring = Wiring(
        folder,
        (SHELL, f"{folder}/{_LITE}"),
        has_hook=limited is not None or caller.agent.permissions.restricts,
        has_gateway=driver.has_mcp and bool(_keys(stage, delegated=False)),
        has_own_system=caller.agent.environment.kind == "bubblewrap",
        denied=denied,
        connector=caller.delegation.connector if caller.delegation else "",
    )
    return replace(call, tools=None if limited is None else allowed_tools.built_in(limited), wiring=wiring)


def _lite(stage: Stage) -> str:
    """A CLI may withhold the turn's variables from what it starts, and the agent's settings may replace them."""
    url = stage.above[stage.above.get("CLAW_LITE_URL_VAR", "CLAW_API_URL")]
    token = stage.above[stage.above.get("CLAW_LITE_API_VAR", "CLAW_API_TOKEN")]
    program = f"{stage.tools.inside(stage.caller.agent)}/clawmini-lite"
    return (
        "unset CLAW_LITE_URL_VAR CLAW_LITE_API_VAR\n"
        f"export CLAW_API_URL={shlex.quote(url)} CLAW_API_TOKEN={shlex.quote(token)}\n"
        f'exec {shlex.quote(program)} "$@"\n'
    )


def wire(stage: Stage, driver: Driver, call: Call) -> tuple[Call, tuple[Mount, ...]]:
    """The folder is new for each start, since a CLI may have written into a part of the last one."""
    name = f"cli-{os.urandom(4).hex()}"
    folder, inside = stage.run.folder / name, f"{stage.shown.inside(stage.caller.agent)}/{name}"
    call = _wired(stage, driver, call, inside)
    stage.caller.shell_only_reads = driver.shell_only_reads(call)
    files = driver.files(call)
    texts = {**files.texts, **({_LITE: _lite(stage)} if call.wiring.has_hook or call.wiring.has_gateway else {})}
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8", errors="surrogateescape")
    for path, target in files.links.items():
        (folder / path).symlink_to(target)
    mounts = [Mount(folder / path, target) for path, target in files.system.items()]
    if files.scratch:
        mounts.append(Mount(folder / files.scratch, f"{inside}/{files.scratch}", writable=True))
        mounts += [Mount(folder / path, f"{inside}/{path}") for path in texts if path.startswith(f"{files.scratch}/")]
    return call, tuple(mounts)
