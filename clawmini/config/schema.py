"""The shapes of the settings files. The JSON keys are these names in camelCase."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from clawmini.core import limits

Duration = str | float
EnvMap = dict[str, str | bool | int]  # No fractions: a version such as 4.10 would become 4.1.
DriverName = Literal["claude", "codex", "gemini", "opencode", "pi"]
Price = Annotated[float, Meta(ge=0, le=10**9)]
Port = Annotated[int, Meta(ge=0, le=65535)]

# Safety keys, with their homes. One that is misspelt or misplaced must not pass as a key that is merely unknown.
SAFETY_KEYS = {
    "environments": "at the top of the workspace's settings.json",
    "maySpawn": "at the top of the workspace's settings.json",
    "readGrants": "at the top of the workspace's settings.json",
    "policies": "in policies.json",
    "integrations": "in integrations.json",
    "permissions": "in permissions.json",
    "sandbox": "in sandbox.json",
    "requestPolicies": "in sandbox.json",
    "budget": "in an agent's settings.json, or in `defaultAgent`",
    **dict.fromkeys(("turnsPerDay", "tokensPerDay", "costPerDay"), "in an agent's `budget`"),
}

TIMEOUT_ROUTER = "@clawmini/session-timeout"

_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)?\s*")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LONGEST_SECONDS = 10 * 365 * 86400
_HOURS = re.compile(r"\s*([01]?\d|2[0-4]):([0-5]\d)\s*[-\u2013]\s*([01]?\d|2[0-4]):([0-5]\d)\s*")
TIME_OF_DAY = r"([01]?[0-9]|2[0-3]):[0-5][0-9]"
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ORIGIN = re.compile(r"https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?/?")
WEB_ADDRESS = re.compile(r"https?://[^\s/]+(/\S*)?")
_ANY_ADDRESS = WEB_ADDRESS, "this is no web address. Write it like https://example.com/path"
_ADDRESSES = {
    "apiBase": _ANY_ADDRESS,
    "healthcheckUrl": _ANY_ADDRESS,
    "publicUrl": (_ORIGIN, "this must be a web address with no path. Write it like https://claw.example.com"),
}


def seconds(duration: Duration) -> float:
    """The length of a duration such as "90s", "7d" or a number of seconds."""
    found = _DURATION.fullmatch(str(duration).lower())
    unit = (found and found[2]) or "s"
    length = float(found[1]) * _UNIT_SECONDS[unit if unit == "ms" else unit[0]] if found else 0
    if not 0 < length <= _LONGEST_SECONDS:
        raise ValueError(f'{duration!r} is not a duration of up to ten years. Write it like "90s", "10m", "2h" or "7d"')
    return length


def session_seconds(timeout: Any) -> float | None:
    """How long a session outlasts the user's last message, or None if the timeout is turned off."""
    if timeout in (False, "off"):
        return None
    return limits.SESSION_SECONDS if timeout is None or timeout is True else seconds(timeout)


def quiet_minutes(hours: str) -> tuple[int, int]:
    """The minutes of the day at which hours such as "22:00-07:00" start and end."""
    found = _HOURS.fullmatch(hours)
    start, end = ((int(found[at]) * 60 + int(found[at + 1])) % 1440 if found else 0 for at in (1, 3))
    if start == end:
        raise ValueError(f'{hours!r} is not a part of the day. Write it like "22:00-07:00"')
    return start, end


def is_variable(name: str, value: object = "") -> bool:
    return bool(_VARIABLE.fullmatch(name)) and "\0" not in str(value)


def resolved(env: EnvMap, host: Mapping[str, str]) -> dict[str, str]:
    """The variables that an env map sets: true takes the server's own value, and false sets nothing."""
    return {
        name: host[name] if value is True else str(value)
        for name, value in env.items()
        if value is not False and (value is not True or name in host)
    }


def check_member(key: str, value: Any) -> None:
    """Check what a type cannot say, for the keys that mean the same in every section that has them."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("this holds a NUL character. Remove it")
    if key in ("timeout", "silenceTimeout", "expiresAfter") and value is not None:
        seconds(value)
    if key in _ADDRESSES and value and not _ADDRESSES[key][0].fullmatch(value):
        raise ValueError(_ADDRESSES[key][1])
    if key == "at" and not re.fullmatch(TIME_OF_DAY, str(value)):
        raise ValueError(f'{value!r} is not a time of day. Write it like "03:00"')
    if key == "quietHours" and value:
        quiet_minutes(value)
    if key == "sessionTimeout":
        session_seconds(value)
    if key == "routers":
        for router in value or []:
            if isinstance(router, dict) and router["use"] == TIMEOUT_ROUTER and isinstance(router.get("with"), dict):
                session_seconds(router["with"].get("timeout"))
                if not isinstance(router["with"].get("prompt", ""), str):
                    raise ValueError("the session timeout's `prompt` must be text in quotes")
    if key in ("env", "subagentEnv"):
        for variable, setting in value.items():
            if not is_variable(variable):
                raise ValueError(f"{variable!r} cannot be a variable. Use letters, digits and underscores")
            check_member("", setting)


class Section(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Commands(Section, frozen=True):
    new: str | None = None
    append: str | None = None
    get_session_id: str | None = None
    get_message_content: str | None = None


class Fallback(Section, frozen=True):
    driver: DriverName | None = None
    base_url: str | None = None
    commands: Commands = field(default_factory=Commands)
    env: EnvMap = {}
    retries: Annotated[int, Meta(ge=0, le=100)] = 1
    delay_ms: Annotated[float, Meta(ge=0)] = 1000


class Budget(Section, frozen=True):
    turns_per_day: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    tokens_per_day: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    cost_per_day: Annotated[float, Meta(ge=0.01, le=10**8)] | None = None


class AgentFile(Section, frozen=True):
    driver: DriverName | None = None
    program: str | None = None
    base_url: str | None = None
    persona: Literal["assistant"] | None = None
    silence_timeout: Duration | None = None
    commands: Commands = field(default_factory=Commands)
    env: EnvMap = {}
    subagent_env: EnvMap = {}
    fallbacks: list[Fallback] = []
    budget: Budget | None = None
    directory: str | None = None
    files: str = "./attachments"
    extends: str | None = None
    api_token_env_var: str | None = None
    api_url_env_var: str | None = None
    model_shorthands: dict[str, str] = {}
    commit_model: str | None = None
    skills_dir: str | None = ".agents/skills"
    timeout: Duration | None = None


class Router(Section, frozen=True):
    use: str
    options: Any = field(name="with", default=None)


class Api(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 3000
    proxy_host: str | None = field(name="proxy_host", default=None)


class Web(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8080
    public_url: str | None = None

    @property
    def public_origin(self) -> str | None:
        """`public_url` as a browser spells it in the header Origin."""
        if not self.public_url:
            return None
        origin = self.public_url.lower().removesuffix("/")
        return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


class Chats(Section, frozen=True):
    default_id: str | None = None


class GitSource(Section, frozen=True):
    kind: Literal["git"]
    path: Annotated[str, Meta(min_length=1)]
    ignore_emails: list[str] = []
    paused: bool = False


class Backup(Section, frozen=True):
    to: Annotated[str, Meta(min_length=1)]
    keep: Annotated[int, Meta(ge=1)] = 7
    at: str = "03:00"
    passphrase_file: str | None = None
    exclude: list[str] = []


class ModelFigures(Section, frozen=True):
    """Prices are in dollars for a million tokens."""

    context_window: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    input_price: Price | None = None
    cached_input_price: Price | None = None
    cache_write_price: Price | None = None


class WorkspaceFile(Section, frozen=True):
    default_agent: AgentFile | None = None
    chats: Chats = field(default_factory=Chats)
    environments: dict[str, str] | None = None
    may_spawn: dict[str, list[str]] = {}
    read_grants: dict[str, list[str]] = {}
    research_profiles: bool = False
    research_model: str | None = None
    routers: list[str | Router] = []
    api: bool | Api = False
    web: Web = field(default_factory=Web)
    observers: dict[str, GitSource] = {}
    git_poll_interval_seconds: Annotated[float, Meta(ge=1, le=_LONGEST_SECONDS)] = 300
    calendar_poll_interval_seconds: Annotated[float, Meta(ge=1, le=_LONGEST_SECONDS)] = 300
    mail_poll_interval_seconds: Annotated[float, Meta(ge=1, le=_LONGEST_SECONDS)] = 300
    context_report: dict[str, ModelFigures] = {}
    transcribe: str | None = None
    healthcheck_url: str | None = None
    backup: Backup | None = None
    timezone: str | None = None
    quiet_hours: str | None = None
    session_timeout: Duration | bool | None = None
    files: str = "./attachments"


class ChatFile(Section, frozen=True):
    default_agent: str | None = None
    routers: list[str | Router] | None = None
    # The TypeScript clawmini kept state here, which is in the log now.
    sessions: Any = None
    jobs: Any = None
    subagents: Any = None


class PolicyRules(Section, frozen=True, kw_only=True):
    description: str = ""
    allow_help: bool = False
    auto_approve: bool = False
    trust_directory: bool = False
    timeout: Duration | None = None
    expires_after: Duration | None = None


class PolicyEntry(PolicyRules, frozen=True):
    command: Annotated[str, Meta(min_length=1)]
    args: list[str] = []
    environment: Literal["host", "sandbox"] = "host"


class Execute(Section, frozen=True):
    environment: Literal["host", "sandbox"]
    command: str | list[str]


class ActionEntry(PolicyRules, frozen=True):
    execute: Execute


class PoliciesFile(Section, frozen=True):
    policies: dict[str, PolicyEntry | bool] = {}
    actions: dict[str, ActionEntry] = {}
    timeout: Duration | None = None
    expires_after: Duration | None = None


class EnvironmentFile(Section, frozen=True):
    extends: str | None = None
    init: str | None = None
    up: str | None = None
    down: str | None = None
    prefix: str | None = None
    env_format: str | None = None
    env: EnvMap = {}
    export_lite_to: str | None = None
    base_dir: str | None = None
    policies: dict[str, PolicyEntry | bool] = {}
