"""pi."""

from typing import ClassVar

from clawmini.agents.drivers import home, subscriptions
from clawmini.agents.drivers.base import (
    COMMON_PROVIDERS,
    COMMON_SKILLS,
    NO_KEY,
    OPENAI,
    RETRIES,
    Call,
    ManyProviders,
    Provider,
    ShellTool,
    named,
    option,
)
from clawmini.agents.drivers.reading import Fault, Line, Reader, UnknownLine, fault_of, string, text_of, usage_of
from clawmini.agents.drivers.wiring import Files
from clawmini.core.events import Window

_OWN_PROVIDER = "clawmini"
_TOOLS = {name: name for name in ("read", "grep", "find", "ls", "write", "edit", "bash")}
_EXTENSION = "guard.js"
_GUARD = """
export default (pi) => pi.on("tool_call", async ({ toolName, input }, { cwd }) => {
  const reason = await objection(toolName, input, cwd);
  return reason ? { block: true, reason } : undefined;
});
"""
_METER = "meter.js"
_METERING = """
export default (pi) => pi.on("after_provider_response", ({ headers }) => note(Object.entries(headers)));
"""
_OF_NO_INTEREST = (
    "turn_start",
    "turn_end",
    "message_start",
    "tool_execution_update",
    "auto_retry_end",
    "queue_update",
    "session_info_changed",
    "thinking_level_changed",
)


class _Reader(Reader):
    unknown_session = "No session found matching|Session found in different project"
    _last_fault: Fault | None = Fault("other", "It ended without an answer.")

    def read(self, line: Line) -> None:
        match line["type"]:
            case "session":
                self._name_session(line.get("id"))
            case "message_update":
                event = line["assistantMessageEvent"]
                self._say(event["delta"] if event["type"] == "text_delta" else "")
            case "message_end":
                self._message(line["message"])
            case "tool_execution_start":
                self._use_tool(line["toolCallId"], line["toolName"], line.get("args"))
            case "tool_execution_end":
                self._tool_returns(line["toolCallId"], line["result"].get("content"), failed=line.get("isError"))
            case "agent_end" | "compaction_end":
                self._finish(self._last_fault)
            case "agent_start" | "auto_retry_start" | "compaction_start":
                self.is_over = False
            case other if other not in _OF_NO_INTEREST:
                raise UnknownLine

    def _message(self, message: Line) -> None:
        if message["role"] != "assistant":
            return
        self._end_passage()
        failed = message.get("stopReason") in ("error", "aborted")  # It exits with 0 all the same.
        self._last_fault = fault_of(string(message.get("errorMessage"))) if failed else None
        self.reply, self.model = text_of(message["content"]) or self.reply, string(message.get("model"))
        usage = message.get("usage") or {}
        read = usage.get("input", 0) + usage.get("cacheRead", 0) + usage.get("cacheWrite", 0)
        cost = (usage.get("cost") or {}).get("total") or None
        self._add_usage(usage_of(read, usage.get("output"), usage.get("cacheRead"), cost))


class Pi(ManyProviders):
    name = "pi"
    package = "@mariozechner/pi-coding-agent"
    providers = (
        *(known._replace(login_hosts=()) if known is OPENAI else known for known in COMMON_PROVIDERS),
        Provider("openai-codex", (), (), OPENAI.login_hosts),
        Provider("github-copilot", (), ("*.githubcopilot.com:443",), ("github.com:443", "api.github.com:443")),
    )
    login_args = ()  # It has no command for this: the user types /login.
    login_files = (".pi/agent/auth.json",)
    reader = _Reader
    hook_name = "an extension"
    shell_tools: ClassVar = {"bash": ShellTool()}
    skill_folders = (COMMON_SKILLS, ".pi/skills")
    login_hint = "Type /login, and /quit once you are signed in."
    home_variables = ("PI_CODING_AGENT_DIR",)
    search_packages: ClassVar = {"ripgrep": ("rg",), "fd-find": ("fd", "fdfind")}
    has_mcp = False

    def arguments(self, call: Call) -> list[str]:
        model, provider = call.model, ""
        if call.base_url:
            model = f"{_OWN_PROVIDER}/{model}"
        elif "/" not in model and call.provider and call.key:
            provider = call.provider.name
        chosen = [*option("--provider", provider), *option("--model", model), *option("--session", call.session)]
        wiring = call.wiring
        if wiring.connector:  # That is an extension in its home.
            chosen += ["--no-builtin-tools", "--no-session"]
        elif call.tools is not None:
            chosen += option("--tools", ",".join(named(call.tools, _TOOLS))) or ["--no-tools"]
        if wiring.has_hook:  # Another extension could change a call after ours has seen it.
            chosen += ["-e", f"{wiring.folder}/{_EXTENSION}", *([] if wiring.connector else ["--no-extensions"])]
        if not call.key:
            chosen += ["-e", f"{wiring.folder}/{_METER}"]
        if call.hidden_skills:
            chosen += ["--no-skills", *(word for path in call.shown_skills for word in ("--skill", path))]
        return ["-p", "--mode", "json", *chosen]

    def files(self, call: Call) -> Files:
        texts = {_EXTENSION: call.wiring.plugin(self.name, _GUARD)} if call.wiring.has_hook else {}
        return Files(texts if call.key else {**texts, _METER: subscriptions.NOTING_IN_JAVASCRIPT + _METERING})

    def windows(self, call: Call, session: str) -> list[Window]:
        return subscriptions.noted(call.home)

    def connector_prefix(self, connector: str) -> str:
        return f"{connector}_"

    def variables(self, call: Call) -> dict[str, str]:
        return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def write_files(self, call: Call) -> None:
        # Its provider's client would obey a Retry-After of any length, in silence.
        retry = {"maxRetries": RETRIES, "baseDelayMs": 500, "provider": {"maxRetries": 0}}
        home.merge(call.home, ".pi/agent/settings.json", {"retry": retry})
        if call.base_url:
            server = {"baseUrl": call.base_url, "api": "openai-completions", "apiKey": call.key or NO_KEY}
            providers = {_OWN_PROVIDER: {**server, "models": [{"id": call.model}]}}
            home.merge(call.home, ".pi/agent/models.json", {"providers": providers})


DRIVER = Pi()
