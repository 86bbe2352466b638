"""opencode."""

import hashlib
import json
import os
import re
from typing import Any

from clawmini.agents.drivers.base import (
    COMMON_PROVIDERS,
    LONGEST_WAIT_SECONDS,
    NO_KEY,
    RETRIES,
    Call,
    ManyProviders,
    Provider,
    named,
    option,
)
from clawmini.agents.drivers.reading import Line, Reader, UnknownLine, fault_of, string, usage_of

_OWN_PROVIDER = "clawmini"
_NPM_SETTINGS = ".config/opencode/.npmrc"
_TOOLS = {"read": "read", "grep": "grep", "find": "glob", "ls": "list"}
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
                failed = state["status"] == "error" or (state.get("metadata") or {}).get("exit")
                self._tool_returns(part.get("callID"), state.get("output") or state.get("error"), failed=failed)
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

    def variables(self, call: Call) -> dict[str, str]:
        settings: dict[str, Any] = {}
        key = f"{{env:{call.key}}}" if call.key else NO_KEY
        if call.base_url:
            server = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": call.base_url, "apiKey": key}}
            settings["provider"] = {_OWN_PROVIDER: {**server, "models": {call.model: {}}}}
        elif call.provider and call.key:  # Without a model it would pick a provider that the network refuses.
            settings["enabled_providers"] = [call.provider.name]
            settings["provider"] = {call.provider.name: {"options": {"apiKey": key}}}
        if call.tools is not None:  # The last match wins. What lies outside the directory is the sandbox's business.
            allowed = dict.fromkeys([*named(call.tools, _TOOLS), "external_directory"], "allow")
            settings["permission"] = {"*": "deny", **allowed}
        return {
            "OPENCODE_CONFIG_CONTENT": json.dumps(settings),
            # It hangs on a session of another directory. With a database for each, that session is merely unknown.
            "OPENCODE_DB": f"clawmini-{hashlib.sha256(os.fsencode(call.directory)).hexdigest()[:12]}.db",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        }
