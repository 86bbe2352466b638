"""opencode."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, ClassVar

from clawmini.agents.drivers import home, subscriptions
from clawmini.agents.drivers.base import (
    COMMON_PROVIDERS,
    COMMON_SKILLS,
    LONGEST_WAIT_SECONDS,
    NO_KEY,
    RETRIES,
    Call,
    ManyProviders,
    Provider,
    ShellTool,
    named,
    option,
)
from clawmini.agents.drivers.reading import Line, Reader, UnknownLine, fault_of, string, usage_of
from clawmini.agents.drivers.wiring import GATEWAY, NEVER_SECONDS, Files
from clawmini.core.events import Window

_OWN_PROVIDER = "clawmini"
_NPM_SETTINGS = ".config/opencode/.npmrc"
_TOOLS = {
    **{name: name for name in ("read", "grep", "edit", "bash", "webfetch", "websearch", "skill", "task", "todowrite")},
    "find": "glob",
    "ls": "list",
    "write": "edit",
}
_CATALOGUE = "models.json"
_PLUGIN = "plugin.mjs"
# It passes over a plugin that it cannot load. So the settings deny every tool, and only this lifts that.
_GUARD = """
// A second loader imports the directory's plugins whatever the settings say, but only once this one is loaded.
// From here on, no file is run.
const nothing = () => ({ contents: "", loader: "js" });
Bun.plugin({ name: "clawmini", setup: (loader) => loader.onLoad({ filter: /^[/](?![$]bunfs[/])/ }, nothing) });

export const Guard = async ({ directory }) => ({
  config: async (settings) => { settings.permission = PERMISSION; },
  "shell.env": async (_, { env }) => { env.XDG_CONFIG_HOME = `${process.env.HOME}/.config`; },
  "tool.execute.before": async ({ tool }, { args }) => {
    const reason = await objection(tool, args, directory);
    if (reason) throw new Error(reason);
  },
});
"""
# No hook of its plugins sees a response's headers.
_METERING = """
const plain = globalThis.fetch;
globalThis.fetch = Object.assign(async (...given) => {
  const response = await plain(...given);
  note([...response.headers]);
  return response;
}, plain);

export const Meter = async () => ({});
"""
_SKILL_FOLDERS = (".opencode/skills", COMMON_SKILLS, ".claude/skills")
_FAILED_CALL = re.compile(r'message="stream error" (?!.*(?:small=true|mode=subagent)).*? error[.\w]*="?(.*?)"?$')


class _Reader(Reader):
    unknown_session = "Session not found"
    _failed_calls = 0

    def read_complaint(self, line: str) -> None:
        """No setting caps its retries or its waits, and only its log tells of them."""
        super().read_complaint(line)
        if failed := _FAILED_CALL.search(line):
            self._failed_calls += 1
            self.fault = self.fault if self.is_over else fault_of(failed[1])
            if self.fault and self._failed_calls > RETRIES:
                self._give_up(self.fault)
            elif self.fault and self.fault.kind == "rate_limit":
                self.patience = LONGEST_WAIT_SECONDS

    def read(self, line: Line) -> None:
        match line["type"]:
            case "step_start":
                self._name_session(line.get("sessionID"))
                self.is_over, self.fault, self.patience, self._failed_calls = False, None, None, 0
            case "text":
                self._end_passage()
                self._say(line["part"]["text"])
            case "tool_use":
                part, state = line["part"], line["part"]["state"]
                self._use_tool(part.get("callID"), part["tool"], state.get("input"))
                code = (state.get("metadata") or {}).get("exit")
                output, failed = state.get("output") or state.get("error"), state["status"] == "error" or code
                self._tool_returns(part.get("callID"), output, failed=failed, exit_code=code)
            case "step_finish":
                self._step(line["part"])
            case "error":
                data = line["error"].get("data") or {}
                self._finish(fault_of(string(data.get("message") or line["error"].get("name")), data.get("statusCode")))
            case "reasoning":
                pass
            case _:
                raise UnknownLine

    def _step(self, part: Line) -> None:
        if part["reason"] in ("stop", "length") and not self.fault:  # There is no line for the result.
            self._finish()
        tokens = part.get("tokens") or {}
        cache = tokens.get("cache") or {}
        read = tokens.get("input", 0) + cache.get("read", 0) + cache.get("write", 0)
        written = tokens.get("output", 0) + tokens.get("reasoning", 0)
        self._add_usage(usage_of(read, written, cache.get("read"), part.get("cost") or None))


def _permission(call: Call) -> dict[str, Any]:
    """The last match wins. What lies outside the directory is the sandbox's business."""
    wiring = call.wiring
    permission: dict[str, Any] = {}
    if call.tools is not None:
        servers = (f"{server}_*" for server in (GATEWAY, wiring.connector) if server)
        permission = {
            "*": "deny",
            **dict.fromkeys([*named(call.tools, _TOOLS), *servers, "external_directory"], "allow"),
        }
    if call.hidden_skills and (call.tools is None or "skill" in call.tools):
        permission["skill"] = {"*": "allow", **dict.fromkeys(call.hidden_skills, "deny")}
    return permission | {f"{server}_{tool}": "deny" for server, tools in wiring.denied.items() for tool in tools}


def _kept_settings(call: Call) -> dict[str, Any]:
    """Those of the private home that load no code into the CLI, where it could undo our plugin."""
    kept: dict[str, Any] = {}
    for name in ("opencode.json", "opencode.jsonc"):
        kept |= home.sections(call.home, f".config/opencode/{name}", ("model", "small_model", "mcp", "provider"))
    if re.search(r'"npm": "(?!@ai-sdk/[\w-]+")', json.dumps(kept.get("provider"))):
        del kept["provider"]
    return kept


def _plugin(call: Call) -> str:
    """All in one module: it imports plugins side by side, and one that came after the guard would load as empty."""
    meter = "" if call.key else subscriptions.NOTING_IN_JAVASCRIPT + _METERING
    guard = call.wiring.plugin(Opencode.name, _GUARD, PERMISSION=_permission(call)) if call.wiring.has_hook else ""
    return meter + guard


def _guarded(call: Call) -> dict[str, Any]:
    """With the settings of the agent's directory off, its instructions and skills have to be named."""
    skills = [f"{base}/{folder}" for base in (call.directory, call.home_inside) for folder in _SKILL_FOLDERS]
    own = f"{call.home_inside}/.config/opencode"
    return {
        "permission": {"*": "deny"},
        "instructions": [f"{own}/AGENTS.md", f"{call.directory}/AGENTS.md"],
        "skills": {"paths": [*skills, f"{own}/skills"]},
    }


class Opencode(ManyProviders):
    name = "opencode"
    package = "opencode-ai"
    providers = (
        *COMMON_PROVIDERS,
        Provider("github-copilot", (), ("api.githubcopilot.com:443",), ("github.com:443", "api.github.com:443")),
    )
    login_args = ("auth", "login")
    login_files = (".local/share/opencode/auth.json",)
    reader = _Reader
    hook_name = "a plugin"
    shell_tools: ClassVar = {"bash": ShellTool(), "shell": ShellTool()}
    skill_folders = tuple(dict.fromkeys((COMMON_SKILLS, *_SKILL_FOLDERS)))
    login_hint = "Choose a method that says headless, or that takes a code."
    install_folders = ("~/.opencode/bin",)
    search_packages: ClassVar = {"ripgrep": ("rg",)}

    def arguments(self, call: Call) -> list[str]:
        model = call.model
        if call.base_url:
            model = f"{_OWN_PROVIDER}/{model}"
        elif model and "/" not in model and call.provider:
            model = f"{call.provider.name}/{model}"
        chosen = [*option("-m", model), *option("--session", call.session)]
        output = ["--format", "json", "--print-logs", "--log-level", "ERROR"]
        return ["run", *output, "--auto", "--title", "clawmini", *chosen]  # A title saves a model call.

    def write_files(self, call: Call) -> None:
        # It fetches a package for plugins at each start. A variable against that would stop the agent's npm too.
        if not call.home.exists(_NPM_SETTINGS):
            call.home.write(_NPM_SETTINGS, b"offline=true\n")

    def files(self, call: Call) -> Files:
        texts = {_PLUGIN: plugin} if (plugin := _plugin(call)) else {}
        texts |= {_CATALOGUE: "{}"} if call.base_url else {}
        if not call.wiring.has_hook:
            return Files(texts)
        own = {"opencode.json": json.dumps(_kept_settings(call)), ".npmrc": "offline=true\n", ".gitignore": ""}
        return Files(texts | {f"opencode/{name}": text for name, text in own.items()})

    def windows(self, call: Call, session: str) -> list[Window]:
        return subscriptions.noted(call.home)

    def connector_prefix(self, connector: str) -> str:
        return f"{connector}_"

    def variables(self, call: Call) -> dict[str, str]:
        settings: dict[str, Any] = {}
        key = f"{{env:{call.key}}}" if call.key else NO_KEY
        if call.base_url:
            server = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": call.base_url, "apiKey": key}}
            settings["provider"] = {_OWN_PROVIDER: {**server, "models": {call.model: {}}}}
        elif call.provider and call.key:  # Without a model it would pick a provider that the network refuses.
            settings["enabled_providers"] = [call.provider.name]
            settings["provider"] = {call.provider.name: {"options": {"apiKey": key}}}
        wiring, variables = call.wiring, {}
        if wiring.has_gateway:
            settings["mcp"] = {
                GATEWAY: {"type": "local", "command": [*wiring.lite, "mcp"], "timeout": NEVER_SECONDS * 1000}
            }
        if wiring.has_hook:  # It loads plugins and tools from the directory, from ~/.config and from ~/.opencode.
            settings |= _guarded(call)
            variables = dict.fromkeys(("XDG_CONFIG_HOME", "OPENCODE_TEST_HOME"), wiring.folder)
            variables["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        elif permission := _permission(call):
            settings["permission"] = permission
        if _plugin(call):
            settings["plugin"] = [Path(wiring.folder, _PLUGIN).as_uri()]
        if call.base_url:  # Half of a start goes into its catalogue of other providers' models.
            variables["OPENCODE_MODELS_PATH"] = f"{wiring.folder}/{_CATALOGUE}"
        # It hangs on a session of another directory. With a database for each, that session is merely unknown.
        database = f"clawmini-{hashlib.sha256(os.fsencode(call.directory)).hexdigest()[:12]}.db"
        return {
            **variables,
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            "OPENCODE_DB": ":memory:" if wiring.connector else database,
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        }


DRIVER = Opencode()
