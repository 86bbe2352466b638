"""Codex."""

import json

from clawmini.agents.drivers import home
from clawmini.agents.drivers.base import LONGEST_WAIT_SECONDS, OPENAI, Call, Driver, option
from clawmini.agents.drivers.reading import Line, Reader, UnknownLine, fault_of, string, usage_of

_PROFILE = "clawmini"
# A profile lies over the user's config.toml. A provider of our own is the only way to cap the retries.
_SETTINGS: dict[str, str | bool | int] = {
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


class _Reader(Reader):
    unknown_session = "no rollout found"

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
            given = {key: item[key] for key in ("command", "server", "arguments", "changes", "query") if key in item}
            self._use_tool(item["id"], item.get("tool") or item["type"], given)
        if is_done:
            output = item.get("aggregated_output") or (item.get("result") or {}).get("content")
            failed = item.get("exit_code") or item.get("status") in ("failed", "declined")
            self._tool_returns(item["id"], output or (item.get("error") or {}).get("message"), failed=failed)


def _settings(call: Call) -> list[str]:
    """As lines of TOML."""
    provider: dict[str, str | bool] = {"name": "baseUrl" if call.base_url else "OpenAI"}
    if call.key or call.base_url:
        provider["base_url"] = call.base_url or "https://api.openai.com/v1"
        provider |= {"env_key": call.key} if call.key else {}
    else:
        provider["requires_openai_auth"] = True
    settings = _SETTINGS | {f"model_providers.clawmini.{key}": value for key, value in provider.items()}
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]


def _only_reading(call: Call) -> list[str]:
    """Its only way to read is its shell, which its own sandbox then keeps from writing and from the network.

    Leaving out the user's MCP servers leaves out our profile too, so its settings become arguments.
    """
    unwanted = [
        "multi_agent",
        "image_generation",
        "hooks",
        "goals",
        *([] if call.tools else ["shell_tool", "view_image"]),
    ]
    settings = [*_settings(call), 'approval_policy="never"', 'web_search="disabled"']
    settings += [f"features.{name}=false" for name in unwanted]
    overrides = [word for setting in settings for word in ("-c", setting)]
    return ["--sandbox", "read-only", "--ignore-user-config", "--ignore-rules", *overrides]


class Codex(Driver):
    name = "codex"
    package = "@openai/codex"
    providers = (OPENAI._replace(key_variables=("OPENAI_API_KEY", "CODEX_API_KEY")),)
    login_args = ("login", "--device-auth")
    login_files = (".codex/auth.json",)
    reader = _Reader

    def arguments(self, call: Call) -> list[str]:
        rights = ["--dangerously-bypass-approvals-and-sandbox", "-p", _PROFILE]
        if call.tools is not None:
            rights = _only_reading(call)
        fixed = ["exec", "--json", "--skip-git-repo-check", *rights]
        return [*fixed, *option("-m", call.model), *option("resume", call.session), "-"]

    def variables(self, call: Call) -> dict[str, str]:
        # Its index of sessions holds absolute paths, and outside the sandbox the home has another.
        is_outside = call.home_inside == str(call.home.base)
        return {"CODEX_SQLITE_HOME": f"{call.home_inside}/.codex/unconfined"} if is_outside else {}

    def write_files(self, call: Call) -> None:
        home.put(call.home, f".codex/{_PROFILE}.config.toml", "\n".join([_HEADING, *_settings(call), ""]))
