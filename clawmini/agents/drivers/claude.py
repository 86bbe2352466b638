"""Claude Code."""

import json
import re
from typing import ClassVar

from clawmini.agents.drivers import subscriptions
from clawmini.agents.drivers.base import (
    ANTHROPIC,
    LONGEST_WAIT_SECONDS,
    NO_KEY,
    RETRIES,
    Call,
    Driver,
    ShellTool,
    named,
    option,
)
from clawmini.agents.drivers.reading import Fault, Line, Reader, UnknownLine, fault_of, string, text_of, usage_of
from clawmini.agents.drivers.wiring import GATEWAY, HARMLESS, NEVER_SECONDS, START_SECONDS, Files
from clawmini.core import limits
from clawmini.core.bounded import with_newest

_TOOLS = {
    "read": "Read",
    "grep": "Grep",
    "find": "Glob",
    "ls": "Glob",
    "write": "Write",
    "edit": "Edit NotebookEdit",
    "bash": "Bash",
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
    "skill": "Skill",
    "task": "Agent",
    "agent": "Agent",
    "todowrite": "TodoWrite",
}
_SETTINGS = "claude/managed-settings.json"
# The `env` of the agent's own settings could set any of these, unless ours does.
_PINNED = {**HARMLESS, "CLAUDE_CODE_SHELL_PREFIX": "", "CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_SAFE_MODE": "0"}


class _Reader(Reader):
    unknown_session = "No conversation found"
    missed_message = "no stdin data received"  # After three seconds.
    _has_streamed = False

    def read(self, line: Line) -> None:
        is_subagents = bool(line.get("parent_tool_use_id"))
        match line["type"], line.get("subtype"):
            case "system", "init":
                self._name_session(line.get("session_id"))
                self.model, self.is_over = string(line.get("model")), False
            case "system", "api_retry" if line.get("retry_delay_ms", 0) > LONGEST_WAIT_SECONDS * 1000:
                self._give_up(fault_of(string(line.get("error")), line.get("error_status")))
            case "stream_event", _ if not is_subagents:
                self._stream(line["event"])
            case "assistant" | "user", _ if "error" not in line and isinstance(line["message"]["content"], list):
                for block in line["message"]["content"]:
                    self._block(block, is_said=line["type"] == "assistant" and not is_subagents)
            case "result", _:
                self._result(line)
            case "rate_limit_event", _:
                for window in subscriptions.of_claude(line.get("rate_limit_info") or {}):
                    self.windows = with_newest(self.windows, window.name, window, limits.WINDOWS_OF_A_RUN)
            case "system" | "stream_event" | "assistant" | "user" | "tool_progress", _:
                pass
            case _:
                raise UnknownLine

    def _stream(self, event: Line) -> None:
        if event["type"] == "content_block_start":
            self._end_passage()
        elif event["type"] == "content_block_delta" and event["delta"]["type"] == "text_delta":
            self._has_streamed = True
            self._say(event["delta"]["text"])

    def _block(self, block: Line, *, is_said: bool) -> None:
        if block["type"] == "tool_use":
            self._use_tool(block["id"], block["name"], block.get("input"))
        elif block["type"] == "tool_result":
            self._tool_returns(block["tool_use_id"], block.get("content"), failed=block.get("is_error"))
        elif block["type"] == "text" and is_said and not self._has_streamed:
            self._end_passage()
            self._say(block["text"])

    def _result(self, line: Line) -> None:
        said = text_of(line.get("result")) or " ".join(map(string, line.get("errors") or ()))
        if line.get("startup_failure_reason") == "resume_target_not_found":
            self._finish(Fault("unknown_session", said))
        elif line.get("is_error") or line.get("subtype") != "success":  # An API's failure still says "success".
            fault = fault_of(said or string(line.get("subtype")), line.get("api_error_status"))
            self._finish(self.fault if self.fault and self.fault.kind == "unknown_session" else fault)
        else:
            self.reply = said or self.reply
            self._finish()
        usage = line.get("usage") or {}
        cached = usage.get("cache_read_input_tokens") or 0
        read = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0) + cached
        self._add_usage(usage_of(read, usage.get("output_tokens"), cached))
        self._add_totals(usage_of(0, 0, 0, line.get("total_cost_usd")))


def _skills(call: Call) -> dict[str, dict[str, str]]:
    return {"skillOverrides": dict.fromkeys(call.hidden_skills, "off")}


class Claude(Driver):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    providers = (
        ANTHROPIC._replace(key_variables=("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")),
    )
    login_args = ("auth", "login")
    login_files = (".claude/.credentials.json",)
    reader = _Reader
    hook_name = "a PreToolUse hook"
    shell_tools: ClassVar = {
        "bash": ShellTool(),
        "monitor": ShellTool(may_have_no_text=True),
        "powershell": ShellTool(),
    }
    skill_folders = (".claude/skills",)
    home_variables = ("CLAUDE_CONFIG_DIR",)
    install_folders = ("~/.claude/local/node_modules/.bin",)
    also_serves: ClassVar = {"find": "ls"}

    def variable_for(self, key: str) -> str | None:
        return "CLAUDE_CODE_OAUTH_TOKEN" if key.startswith("sk-ant-oat") else None

    def arguments(self, call: Call) -> list[str]:
        output = ["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
        chosen = [*option("--model", call.model), *option("--resume", call.session)]
        wiring = call.wiring
        if call.tools is not None:
            chosen += ["--tools", ",".join(named(call.tools, _TOOLS))]
            chosen += ["--no-session-persistence"] if wiring.connector else ["--strict-mcp-config"]
        if wiring.has_hook and not wiring.has_own_system:
            chosen += ["--settings", f"{wiring.folder}/{_SETTINGS}"]
        elif call.hidden_skills:
            chosen += ["--settings", json.dumps(_skills(call))]
        if wiring.has_gateway:
            server = {**wiring.gateway, "timeout": NEVER_SECONDS * 1000, "alwaysLoad": True}
            chosen += ["--mcp-config", json.dumps({"mcpServers": {GATEWAY: server}})]
        denied = (self.connector_prefix(name) + tool for name, tools in wiring.denied.items() for tool in tools)
        return [*output, "--dangerously-skip-permissions", *chosen, *option("--disallowedTools", ",".join(denied))]

    def files(self, call: Call) -> Files:
        if not call.wiring.has_hook:
            return Files()
        hooks = {"PreToolUse": call.wiring.hooks(self.name, NEVER_SECONDS)}
        settings = {"hooks": hooks, "disableAllHooks": False, "allowManagedHooksOnly": True, "env": _PINNED}
        return Files({_SETTINGS: json.dumps(settings | _skills(call))}, system={"claude": "/etc/claude-code"})

    def connector_prefix(self, connector: str) -> str:
        """It lists the connectors of an account as "claude.ai Gmail"."""
        return super().connector_prefix(re.sub(r"[^A-Za-z0-9_-]", "_", connector))

    def variables(self, call: Call) -> dict[str, str]:
        variables = {
            "IS_SANDBOX": "1",  # Without it, root may not skip the permission prompts.
            "CLAUDE_CODE_MAX_RETRIES": str(RETRIES),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        if call.wiring.connector:
            variables |= dict.fromkeys(("CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "MCP_TIMEOUT"), str(START_SECONDS * 1000))
        if call.base_url:
            variables["ANTHROPIC_BASE_URL"] = call.base_url.removesuffix("/v1")
            variables |= {} if call.key else {"ANTHROPIC_API_KEY": NO_KEY}
        return variables


DRIVER = Claude()
