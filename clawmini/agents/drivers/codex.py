"""Codex."""

import json
import re
from typing import Any, ClassVar

from clawmini.agents.drivers import home, subscriptions
from clawmini.agents.drivers.base import COMMON_SKILLS, LONGEST_WAIT_SECONDS, OPENAI, Call, Driver, ShellTool, option
from clawmini.agents.drivers.reading import Line, Reader, UnknownLine, fault_of, string, usage_of
from clawmini.agents.drivers.wiring import GATEWAY, NEVER_SECONDS, START_SECONDS, Files
from clawmini.core.events import Window

_PROFILE = "clawmini"
# A profile lies over the user's config.toml. A provider of our own is the only way to cap the retries.
_SETTINGS: dict[str, Any] = {
    "model_provider": "clawmini",
    "check_for_update_on_startup": False,
    "allow_login_shell": False,
    "analytics.enabled": False,
    "shell_environment_policy.inherit": "all",
    "shell_environment_policy.ignore_default_excludes": True,
    "features.plugins": False,
    "features.apps": False,
    "features.remote_plugin": False,
    "features.shell_snapshot": False,
    "features.unbounded_connection_retries": False,
    "model_providers.clawmini.wire_api": "responses",
    "model_providers.clawmini.request_max_retries": 1,
    "model_providers.clawmini.stream_max_retries": 1,
}
_HEADING = "# clawmini writes this file before each turn. Put your own settings in config.toml."
_TOOLS = ("command_execution", "mcp_tool_call", "file_change", "web_search")
_REFUSED_CALL = re.compile(r"tools::router: error=unsupported (?:custom tool )?call: (\S+)")
_UNASKED = {"default_tools_approval_mode": "approve", "required": True, "startup_timeout_sec": START_SECONDS}
_READING = {"read", "grep", "find", "ls"}
_CHANGING = {"bash", "write", "edit"}


class _Reader(Reader):
    unknown_session = "no rollout found"

    def read_complaint(self, line: str) -> None:
        """Only its log tells of a call of a tool that it does not have."""
        super().read_complaint(line)
        if refused := _REFUSED_CALL.search(line):
            self._use_tool("refused", refused[1], None)
            self._tool_returns("refused", "There is no such tool.", failed=True)

    def read(self, line: Line) -> None:
        if self.patience and not self.is_over:
            self.fault = self.patience = None
        match line["type"]:
            case "thread.started":
                self._name_session(line.get("thread_id"))
            case "item.started" | "item.completed" if line["item"]["type"] in _TOOLS:
                self._tool(line["item"], is_done=line["type"] == "item.completed")
            case "item.completed" if line["item"]["type"] == "agent_message":
                self._end_passage()
                self._say(line["item"]["text"])
            case "turn.completed":
                self._finish()
                usage = line.get("usage") or {}
                self._add_totals(
                    usage_of(usage.get("input_tokens"), usage.get("output_tokens"), usage.get("cached_input_tokens"))
                )
            case "turn.failed":
                self._finish(fault_of(string(line["error"]["message"])))
            case "error" if (fault := fault_of(string(line.get("message")))).kind == "rate_limit":
                self.fault, self.patience = fault, LONGEST_WAIT_SECONDS  # It obeys a Retry-After of any length.
            case "turn.started" | "item.started" | "item.updated" | "item.completed" | "error":
                pass  # An "error" may be a mere retry or warning.
            case _:
                raise UnknownLine

    def _tool(self, item: Line, *, is_done: bool) -> None:
        if item["id"] not in self._tools:
            given = {key: item[key] for key in ("command", "arguments", "changes", "query") if key in item}
            name = f"mcp__{item['server']}__{item['tool']}" if "server" in item else item["type"]
            self._use_tool(item["id"], name, given)
        if is_done:
            output = item.get("aggregated_output") or (item.get("result") or {}).get("content")
            failed = item.get("exit_code") or item.get("status") in ("failed", "declined")
            output = output or (item.get("error") or {}).get("message")
            self._tool_returns(item["id"], output, failed=failed, exit_code=item.get("exit_code"))


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}={_toml(member)}" for key, member in value.items()) + "}"
    return f"[{','.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def _lines(settings: dict[str, Any]) -> list[str]:
    return [f"{key}={_toml(value)}" for key, value in settings.items()]


def _settings(call: Call) -> dict[str, Any]:
    provider: dict[str, str | bool] = {"name": "baseUrl" if call.base_url else "OpenAI"}
    if call.key or call.base_url:
        provider["base_url"] = call.base_url or "https://api.openai.com/v1"
        provider |= {"env_key": call.key} if call.key else {}
    else:
        provider["requires_openai_auth"] = True
    return _SETTINGS | {f"model_providers.clawmini.{key}": value for key, value in provider.items()}


def _shell_only_reads(tools: set[str]) -> bool:
    return tools.isdisjoint(_CHANGING) and not tools.isdisjoint(_READING)


def _limited(call: Call, tools: set[str]) -> tuple[list[str], dict[str, Any]]:
    """Its only way to read is its shell, which its own sandbox then keeps from writing and from the network.

    Leaving out the user's MCP servers leaves out our profile too, so its settings become arguments.
    """
    only_reads = tools.isdisjoint(_CHANGING)
    wanted = {"shell_tool": "bash" in tools or _shell_only_reads(tools), "view_image": "read" in tools}
    unwanted = ["multi_agent", "image_generation", "goals", *(name for name in wanted if not wanted[name])]
    settings = {**_settings(call), "approval_policy": "never", **{f"features.{name}": False for name in unwanted}}
    settings |= {} if "websearch" in tools else {"web_search": "disabled"}
    flags = ["--sandbox", "read-only" if only_reads else "danger-full-access", "--ignore-rules"]
    if connector := call.wiring.connector:
        server = f"mcp_servers.{connector}"
        denied = [tool for tool in call.wiring.denied[connector] if "*" not in tool]
        return [*flags, "--ephemeral"], settings | {
            f"{server}.{key}": value for key, value in {**_UNASKED, "disabled_tools": denied}.items()
        }
    return [*flags, "--ignore-user-config"], settings


def _hook(call: Call) -> dict[str, Any]:
    return {"features.hooks": True, "hooks.PreToolUse": call.wiring.hooks("codex", NEVER_SECONDS)}


class Codex(Driver):
    name = "codex"
    package = "@openai/codex"
    providers = (OPENAI._replace(key_variables=("OPENAI_API_KEY", "CODEX_API_KEY")),)
    login_args = ("login", "--device-auth")
    login_files = (".codex/auth.json",)
    reader = _Reader
    hook_name = "a PreToolUse hook"
    shell_tools: ClassVar = {
        "bash": ShellTool(("command", "cmd")),
        "exec_command": ShellTool(("cmd", "command")),
        "shell": ShellTool(),
        "shell_command": ShellTool(),
        "local_shell": ShellTool(),
        "command_execution": ShellTool(),  # Its name in what Codex reports.
        "write_stdin": ShellTool(("chars",), may_have_no_text=True),
    }
    skill_folders = (COMMON_SKILLS, ".codex/skills")
    home_variables = ("CODEX_HOME",)
    also_serves: ClassVar = {"edit": "write"}

    def arguments(self, call: Call) -> list[str]:
        wiring = call.wiring
        settings: dict[str, Any] = {}
        flags = ["--dangerously-bypass-approvals-and-sandbox", "-p", _PROFILE]
        if call.tools is not None:
            flags, settings = _limited(call, set(call.tools))
        if wiring.has_hook:
            settings["features.unified_exec_tty"] = False  # What it types into a running shell passes no hook.
        if wiring.has_hook and not wiring.has_own_system:
            flags, settings = [*flags, "--dangerously-bypass-hook-trust"], settings | _hook(call)
        if wiring.has_gateway:
            server = {**wiring.gateway, "tool_timeout_sec": NEVER_SECONDS}
            settings[f"mcp_servers.{GATEWAY}"] = {**server, **_UNASKED}
        if call.hidden_skills:
            settings["skills.config"] = [{"name": name, "enabled": False} for name in call.hidden_skills]
        overrides = [word for line in _lines(settings) for word in ("-c", line)]
        fixed = ["exec", "--json", "--skip-git-repo-check", *flags, *overrides]
        return [*fixed, *option("-m", call.model), *option("resume", call.session), "-"]

    def windows(self, call: Call, session: str) -> list[Window]:
        return subscriptions.of_codex(call.home, session)

    def shell_only_reads(self, call: Call) -> bool:
        return _shell_only_reads(set(call.tools or ()))

    def files(self, call: Call) -> Files:
        if not call.wiring.has_hook:
            return Files()
        required = {"allow_managed_hooks_only": True, "hooks.managed_dir": "/etc/codex", **_hook(call)}
        return Files({"codex/requirements.toml": "\n".join(_lines(required))}, system={"codex": "/etc/codex"})

    def variables(self, call: Call) -> dict[str, str]:
        # Its index of sessions holds absolute paths, and outside the sandbox the home has another.
        is_outside = call.home_inside == str(call.home.base)
        variables = {"CODEX_SQLITE_HOME": f"{call.home_inside}/.codex/unconfined"} if is_outside else {}
        # Its hook runs in the user's shell, and zsh would first read ~/.zshenv.
        return variables | ({"ZDOTDIR": call.wiring.folder} if call.wiring.has_hook else {})

    def write_files(self, call: Call) -> None:
        home.put(call.home, f".codex/{_PROFILE}.config.toml", "\n".join([_HEADING, *_lines(_settings(call)), ""]))
        if call.wiring.has_hook:  # It would set any variable for the hook's shell, and nothing turns that off.
            home.set_aside(call.home, ".codex/.env")


DRIVER = Codex()
