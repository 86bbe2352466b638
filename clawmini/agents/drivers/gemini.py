"""Gemini CLI."""

import re

from clawmini.agents.drivers import home
from clawmini.agents.drivers.base import GOOGLE, LONGEST_WAIT_SECONDS, NO_KEY, RETRIES, Call, Driver, named, option
from clawmini.agents.drivers.reading import Line, Reader, UnknownLine, fault_of, string, usage_of

_LOGIN_HOSTS = ("cloudcode-pa.googleapis.com:443", "oauth2.googleapis.com:443", "www.googleapis.com:443")
_STATUS = re.compile(r"^\s*(?:status|code): (\d{3})\b")
_WAIT = re.compile(r"^Attempt \d+ failed: .*Retrying after (\d{1,12})ms")
_TOOLS = {"read": "read_file read_many_files", "grep": "grep_search", "find": "glob", "ls": "list_directory"}


class _Reader(Reader):
    unknown_session = "Error resuming session"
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


class Gemini(Driver):
    name = "gemini"
    package = "@google/gemini-cli"
    providers = (GOOGLE._replace(login_hosts=_LOGIN_HOSTS),)
    login_args = ("--skip-trust",)  # It has no command for this, and asks as it starts.
    login_files = (".gemini/oauth_creds.json", ".gemini/gemini-credentials.json")
    reader = _Reader
    keeps_unanswered_sessions = False

    def arguments(self, call: Call) -> list[str]:
        chosen = [*option("-m", call.model), *option("--resume", call.session)]
        # It passes over a policy that it cannot load, and then the default mode still has no shell.
        rights = ["yolo"] if call.tools is None else ["default", "--policy", call.policy_file]
        return ["-o", "stream-json", "--skip-trust", "--approval-mode", *rights, *chosen]

    def policy(self, tools: tuple[str, ...]) -> str:
        rules = [("*", "deny", 998), *((name, "allow", 999) for name in named(tools, _TOOLS))]
        return "".join('[[rule]]\ntoolName = "{}"\ndecision = "{}"\npriority = {}\n'.format(*rule) for rule in rules)

    def variables(self, call: Call) -> dict[str, str]:
        variables = {"NO_BROWSER": "true"}
        if call.base_url:
            variables["GOOGLE_GEMINI_BASE_URL"] = call.base_url
            variables |= {} if call.key else {"GEMINI_API_KEY": NO_KEY}
        return variables

    def write_files(self, call: Call) -> None:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key" if call.key or call.base_url else "oauth-personal"}},
            "general": {"maxAttempts": RETRIES, "enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        home.merge(call.home, ".gemini/settings.json", settings)
