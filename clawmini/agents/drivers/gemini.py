"""Gemini CLI."""

import json
import os
import re
from typing import Any, ClassVar

from clawmini.agents.drivers import home
from clawmini.agents.drivers.base import (
    COMMON_SKILLS,
    GOOGLE,
    LONGEST_WAIT_SECONDS,
    NO_KEY,
    RETRIES,
    Call,
    Driver,
    ShellTool,
    named,
    option,
)
from clawmini.agents.drivers.reading import Line, Reader, UnknownLine, fault_of, string, usage_of
from clawmini.agents.drivers.wiring import GATEWAY, HARMLESS, NEVER_SECONDS, Files

_LOGIN_HOSTS = ("cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443", "www.googleapis.com:443")
_STATUS = re.compile(r"^\s*(?:status|code): (\d{3})\b")
_WAIT = re.compile(r"^Attempt \d+ failed: .*Retrying after (\d{1,12})ms")
_TOOLS = {
    "read": "read_file read_many_files",
    "grep": "grep_search",
    "find": "glob",
    "ls": "list_directory",
    "write": "write_file",
    "edit": "replace",
    "bash": "run_shell_command",
    "webfetch": "web_fetch",
    "websearch": "google_web_search",
    "skill": "activate_skill",
    "todowrite": "write_todos",
}
_POLICY = "tools.toml"
_SETTINGS = ".gemini/settings.json"
# What a start with a folder of its own still takes from the private home. None of it can touch a hook.
_KEPT_SETTINGS = ("model", "modelConfigs", "context", "skills", "mcpServers")
_KEPT_FOLDERS = (".gemini/tmp", ".gemini/history")
_KEPT_FILES = (".agents", ".gemini/skills", ".gemini/GEMINI.md", ".gemini/google_accounts.json")
_KEPT_FOR_A_CONNECTOR = (".gemini/extensions", ".gemini/mcp-oauth-tokens.json")


class _Reader(Reader):
    unknown_session = "Error resuming session"
    missed_message = "No input provided via stdin"  # After one second.
    _error = ""
    _status: int | None = None

    def read_complaint(self, line: str) -> None:
        """Only stderr has an error's status, and tells of a wait."""
        super().read_complaint(line)
        if status := _STATUS.match(line):
            self._status = int(status[1])
        elif (wait := _WAIT.match(line)) and int(wait[1]) > LONGEST_WAIT_SECONDS * 1000:
            self._give_up(fault_of(line, 429))

    def read(self, line: Line) -> None:
        match line["type"]:
            case "init":
                self._name_session(line.get("session_id"))
                self.model = string(line.get("model"))
            case "message":
                self._status = None
                self._say(line["content"] if line["role"] == "assistant" else "")
            case "tool_use":
                self._use_tool(line["tool_id"], line["tool_name"], line.get("parameters"))
            case "tool_result":
                output = line.get("output") or (line.get("error") or {}).get("message")
                self._tool_returns(line["tool_id"], output, failed=line["status"] != "success")
            case "error":
                self._error = string(line.get("message"))
            case "result":
                said = string((line.get("error") or {}).get("message")) or self._error
                self._finish(None if line["status"] == "success" else fault_of(said, self._status))
                stats = line.get("stats") or {}
                self._add_usage(usage_of(stats.get("input_tokens"), stats.get("output_tokens"), stats.get("cached")))
            case _:
                raise UnknownLine


def _policy(call: Call) -> str:
    wiring = call.wiring
    rules: list[tuple[str, str, str, int]] = []
    if call.tools is not None:
        rules += [("", "*", "deny", 997), *(("", name, "allow", 998) for name in named(call.tools, _TOOLS))]
        rules += [(server, "*", "allow", 998) for server in (GATEWAY, wiring.connector) if server]
    for server, tools in wiring.denied.items():
        rules += [(server, tool, "deny", 999) for tool in tools if tool == "*" or "*" not in tool]
    keys = ("mcpName", "toolName", "decision", "priority")
    tables = ([f"{key} = {json.dumps(it)}" for key, it in zip(keys, rule, strict=True) if it] for rule in rules)
    return "".join("\n".join(["[[rule]]", *lines, ""]) for lines in tables)


def _settings(call: Call) -> dict[str, Any]:
    return {
        "security": {"auth": {"selectedType": "gemini-api-key" if call.key or call.base_url else "oauth-personal"}},
        "general": {"maxAttempts": RETRIES, "enableAutoUpdate": False},
        "privacy": {"usageStatisticsEnabled": False},
    }


def _has_own_folder(call: Call) -> bool:
    """Hooks and servers come only from its settings, and it takes an administrator's only from root."""
    return call.wiring.has_hook or call.wiring.has_gateway or bool(call.hidden_skills)


class Gemini(Driver):
    name = "gemini"
    package = "@google/gemini-cli"
    providers = (GOOGLE._replace(login_hosts=_LOGIN_HOSTS),)
    login_args = ("--skip-trust",)  # It has no command for this, and asks as it starts.
    login_files = (".gemini/oauth_creds.json", ".gemini/gemini-credentials.json")
    reader = _Reader
    hook_name = "a BeforeTool hook"
    shell_tools: ClassVar = {"run_shell_command": ShellTool()}
    skill_folders = (COMMON_SKILLS, ".gemini/skills")
    login_hint = "Once you are signed in, type /quit."
    home_variables = ("GEMINI_CLI_HOME",)
    usual_server = None  # Ollama does not speak Google's protocol.
    keeps_unanswered_sessions = False

    def arguments(self, call: Call) -> list[str]:
        chosen = [*option("-m", call.model), *option("--resume", call.session)]
        # It passes over a policy that it cannot load, and then the default mode still has no shell.
        rights = ["yolo" if call.tools is None else "default"]
        rights += ["--policy", f"{call.wiring.folder}/{_POLICY}"] if _policy(call) else []
        return ["-o", "stream-json", "--skip-trust", "--approval-mode", *rights, *chosen]

    def files(self, call: Call) -> Files:
        wiring, texts = call.wiring, {_POLICY: policy} if (policy := _policy(call)) else {}
        if not _has_own_folder(call):
            return Files(texts)
        settings = home.sections(call.home, _SETTINGS, _KEPT_SETTINGS) | _settings(call)
        if wiring.has_hook:
            # Its hook's bash has a socket for input, and so would read ~/.bashrc.
            variables = {**HARMLESS, "SHELLOPTS": "", "HOME": wiring.folder}
            hooks = wiring.hooks(self.name, NEVER_SECONDS * 1000, name=os.urandom(8).hex(), env=variables)
            settings["hooks"] = {"BeforeTool": hooks}
        if wiring.has_gateway:
            theirs = settings.get("mcpServers")
            server = {**wiring.gateway, "timeout": NEVER_SECONDS * 1000}
            settings["mcpServers"] = {**(theirs if isinstance(theirs, dict) else {}), GATEWAY: server}
        if call.hidden_skills:
            settings["skills"] = {"disabled": call.hidden_skills}
        kept = (*_KEPT_FILES, *self.login_files, *(_KEPT_FOR_A_CONNECTOR if wiring.connector else _KEPT_FOLDERS))
        links = {path: f"{call.home_inside}/{path}" for path in kept}
        return Files({**texts, _SETTINGS: json.dumps(settings)}, links, scratch=".gemini")

    def connector_prefix(self, connector: str) -> str:
        return f"mcp_{connector}_"

    def variables(self, call: Call) -> dict[str, str]:
        # It would load most of itself, only to start a second copy with a larger heap.
        variables = {"NO_BROWSER": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        variables |= {"GEMINI_CLI_HOME": call.wiring.folder} if _has_own_folder(call) else {}
        if call.base_url:
            variables["GOOGLE_GEMINI_BASE_URL"] = call.base_url
            variables |= {} if call.key else {"GEMINI_API_KEY": NO_KEY}
        return variables

    def write_files(self, call: Call) -> None:
        home.merge(call.home, _SETTINGS, _settings(call))
        for path in _KEPT_FOLDERS:
            with call.home.folder(path, create=True):
                pass


DRIVER = Gemini()
