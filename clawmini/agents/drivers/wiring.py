"""What ties a CLI to the guard for one start: the hook before each tool, the gateway, and the files that say so."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

GATEWAY = "clawmini"
# A CLI whose hook times out runs the tool. So its own limit is one that never comes: the hook's and the turn's do.
NEVER_SECONDS = 24 * 24 * 60 * 60
# How long a CLI waits for the gateway or a connector. Some would soon go on without its tools.
START_SECONDS = 120
# Each of these would run other code in the hook's place, and a CLI may take variables from the agent's files.
HARMLESS = dict.fromkeys(("BASH_ENV", "ENV", "LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH"), "")

_UNCHECKED = "Not run, because it could not be checked."
_ASKING_IN_JAVASCRIPT = """import { execFile } from "node:child_process";

// Gives why the tool may not run, or nothing if it may. Every end but the exit code 0 is a reason.
const objection = (tool_name, tool_input, cwd) => new Promise((resolve) => {
  const done = (error, _, said) => resolve(error ? said?.trim() || UNCHECKED : undefined);
  const { stdin } = execFile(LITE[0], [...LITE.slice(1), "hook", CLI], { env: {} }, done);
  stdin.on("error", () => {});
  stdin.end(JSON.stringify({ tool_name, tool_input, cwd }));
});
"""


@dataclass(frozen=True)
class Wiring:
    """`folder` is where the CLI finds its `Files`, and `lite` starts clawmini-lite with this run's address built in.

    `has_own_system` says that the files can be put where the CLI looks for its administrator's. `denied` has patterns
    for the tools of each of the CLI's own connectors. With a `connector`, the run is there only to use that one.
    """

    folder: str = ""
    lite: tuple[str, ...] = ()
    has_hook: bool = False
    has_gateway: bool = False
    has_own_system: bool = False
    denied: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    connector: str = ""

    @property
    def gateway(self) -> dict[str, Any]:
        return {"command": self.lite[0], "args": [*self.lite[1:], "mcp"]}

    def hooks(self, cli: str, timeout: int, **more: Any) -> list[dict[str, Any]]:
        """In the shape that Claude Code, Codex and Gemini CLI share. Only a reason with the code 2 denies."""
        otherwise = f"{{ [ $? = 2 ] || echo {_UNCHECKED} >&2; exit 2; }}"
        script = f"trap : HUP INT TERM; {shlex.join(self.lite)} hook {cli} || {otherwise}"
        command = f"exec /bin/sh -c {shlex.quote(script)}"  # A CLI may hand it to the user's shell, of any kind.
        return [{"matcher": ".*", "hooks": [{"type": "command", "command": command, "timeout": timeout, **more}]}]

    def plugin(self, cli: str, script: str, **constants: Any) -> str:
        """A JavaScript module in which `script` can call `objection`."""
        named = {"LITE": self.lite, "CLI": cli, "UNCHECKED": _UNCHECKED, **constants}
        declared = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in named.items())
        return f"{_ASKING_IN_JAVASCRIPT}{declared}{script}"


@dataclass(frozen=True)
class Files:
    """Each by its path from `Wiring.folder`, which is new for each start and read-only in a sandbox.

    `system` has where in the sandbox a folder is shown too. In the folder `scratch`, the CLI may add files of its own.
    """

    texts: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    system: Mapping[str, str] = field(default_factory=dict)
    scratch: str = ""
