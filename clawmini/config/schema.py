"""The shapes of the settings files. The JSON keys are these names in camelCase.

The text under each key is its description in docs/reference and docs/schemas, and its links start from docs/.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from clawmini.core import limits
from clawmini.core.driver_names import DriverName

Duration = str | float
EnvMap = dict[str, str | bool | int]  # No fractions: a version such as 4.10 would become 4.1.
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
        quiet_minutes(value if isinstance(value, str) else "true")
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
    """Shell text for a session with no `SESSION_ID`. It runs instead of a `driver`. With neither, a turn fails and says
    so."""
    append: str | None = None
    """Shell text once `SESSION_ID` is known. By default `new`."""
    get_session_id: str | None = None
    """Shell text that turns the first successful turn's stdout into `SESSION_ID`."""
    get_message_content: str | None = None
    """Shell text that turns stdout into the reply."""


class Fallback(Section, frozen=True):
    driver: DriverName | None = None
    """Another CLI than the agent's. It does not inherit the agent's `MODEL`, `baseUrl` or `program`."""
    base_url: str | None = None
    """Another server than the agent's."""
    commands: Commands = field(default_factory=Commands)
    """Merged by entry over the agent's."""
    env: EnvMap = {}
    """Merged by entry over the agent's."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 1
    """How many more attempts it gets after its first."""
    delay_ms: Annotated[float, Meta(ge=0)] = 1000
    """The wait before its first attempt. It doubles for each further one, up to 15 s."""


class Budget(Section, frozen=True):
    turns_per_day: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    """Counts each turn that starts: for a message, `/retry`, a job, a subagent, or the outcome of a request."""
    tokens_per_day: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    """Counts tokens in, cached ones included, and tokens out, of every attempt and delegated run."""
    cost_per_day: Annotated[float, Meta(ge=0.01, le=10**8)] | None = None
    """Counts the cost of those tokens, in US dollars."""


class AgentFile(Section, frozen=True):
    driver: DriverName | None = None
    """The [agent CLI](agents.md) to run. The model is `MODEL` in `env`."""
    program: str | None = None
    """The path of that CLI. By default it is searched for."""
    base_url: str | None = None
    """A local or other server in place of the provider, such as `http://localhost:11434/v1`."""
    persona: Literal["assistant"] | None = None
    """Puts [its instructions and memory files](assistant.md#the-persona) into the directory."""
    silence_timeout: Duration | None = None
    """How long a CLI may print nothing: 10 minutes unless set. One slow tool call counts as silence."""
    commands: Commands = field(default_factory=Commands)
    """Your own commands for [a turn](configuration.md#a-turn)."""
    env: EnvMap = {}
    """The variables of its turns, as an [env map](configuration.md#the-format)."""
    subagent_env: EnvMap = {}
    """An env map that lies over `env` in a [subagent](subagents.md)."""
    fallbacks: list[Fallback] = []
    """[What to try after a failure](configuration.md#fallbacks)."""
    budget: Budget | None = None
    """[Daily limits](usage.md#budgets)."""
    directory: str | None = None
    """[Where it works](configuration.md#directories), from the workspace's root. By default the agent's id."""
    files: str = "./attachments"
    """Where attachments go, from its directory."""
    extends: str | None = None
    """The name of the [template](configuration.md#templates) that this file lies over."""
    api_token_env_var: str | None = None
    """Another name for `CLAW_API_TOKEN`."""
    api_url_env_var: str | None = None
    """Another name for `CLAW_API_URL`."""
    model_shorthands: dict[str, str] = {}
    """Short names for `/model`, which sets `env.MODEL` in this file."""
    commit_model: str | None = None
    """The model, or a shorthand, that words a [commit](commits.md). By default the agent's."""
    skills_dir: str | None = ".agents/skills"
    """Where its copies of the [skills](skills.md#an-agents-copies) go. `null` for none."""
    timeout: Duration | None = None
    """For the whole turn, fallbacks included: 30 minutes unless set."""


class Router(Section, frozen=True):
    use: str
    """The router's shell command."""
    options: Any = field(name="with", default=None)
    """Options. Only the [session timeout](jobs.md#the-session-timeout) reads them."""


class Api(Section, frozen=True):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Port = 3000
    """The port to listen on."""
    proxy_host: str | None = field(name="proxy_host", default=None)
    """What agents are given, with the port, in place of that address."""


class Web(Section, frozen=True):
    host: str = "127.0.0.1"
    """The address to listen on, from the next start."""
    port: Port = 8080
    """The port to listen on, from the next start. 0 picks a free one."""
    public_url: str | None = None
    """Its address behind a proxy, such as `https://claw.example.com`."""

    @property
    def public_origin(self) -> str | None:
        """`public_url` as a browser spells it in the header Origin."""
        if not self.public_url:
            return None
        origin = self.public_url.lower().removesuffix("/")
        return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


class Chats(Section, frozen=True):
    default_id: str | None = None
    """The chat that is used when none is named: `default` unless set."""


class GitSource(Section, frozen=True):
    kind: Literal["git"]
    """The kind of observer."""
    path: Annotated[str, Meta(min_length=1)]
    """The repository to watch."""
    ignore_emails: list[str] = []
    """Commits by these addresses are left out, as the agents' own are."""
    paused: bool = False
    """It is not polled."""


class Backup(Section, frozen=True):
    to: Annotated[str, Meta(min_length=1)]
    """The folder that the backups go to."""
    keep: Annotated[int, Meta(ge=1)] = 7
    """How many to keep."""
    at: str = "03:00"
    """The time of day, in your zone."""
    passphrase_file: str | None = None
    """Encrypt them with this file's first line."""
    exclude: list[str] = []
    """Globs for the names or paths of agents' files to leave out."""


class ModelFigures(Section, frozen=True):
    context_window: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    """In tokens. 200,000 is assumed."""
    input_price: Price | None = None
    """Dollars for a million tokens. 3 is assumed."""
    cached_input_price: Price | None = None
    """Dollars for a million tokens from the cache. A tenth of `inputPrice` is assumed."""
    cache_write_price: Price | None = None
    """Dollars for a million tokens put into the cache. `inputPrice` is assumed."""


class WorkspaceFile(Section, frozen=True):
    default_agent: AgentFile | None = None
    """The keys of an agent's file. It defines the agent `default`, and lies under every other."""
    chats: Chats = field(default_factory=Chats)
    """What concerns all chats."""
    environments: dict[str, str] | None = None
    """A map from a path in the workspace to an [environment's](configuration.md#environments) name. By default all is
    in `bubblewrap`."""
    may_spawn: dict[str, list[str]] = {}
    """For each agent, the others that it may use as [subagents](subagents.md#naming-another-agent)."""
    read_grants: dict[str, list[str]] = {}
    """For each agent, the personal data that it may [read without asking](guard.md#grants)."""
    research_profiles: bool = False
    """Whether there are [research profiles](subagents.md#research-profiles)."""
    research_model: str | None = None
    """The model of a research profile that names none."""
    routers: list[str | Router] = []
    """[Shell commands](configuration.md#routers) that may change a message before it is queued."""
    api: bool | Api = False
    """Adds a TCP listener for the agent API, whose address goes to agents outside bubblewrap. The Unix socket is always
    on."""
    web: Web = field(default_factory=Web)
    """Where the [web app](web-access.md) listens."""
    observers: dict[str, GitSource] = {}
    """The repositories that are [watched](observers.md), by name."""
    git_poll_interval_seconds: Annotated[float, Meta(ge=1, le=_LONGEST_SECONDS)] = 300
    """How often each repository is polled."""
    calendar_poll_interval_seconds: Annotated[float, Meta(ge=1, le=_LONGEST_SECONDS)] = 300
    """How often each [calendar](calendar.md) is polled."""
    mail_poll_interval_seconds: Annotated[float, Meta(ge=1, le=_LONGEST_SECONDS)] = 300
    """How often each [inbox](mail.md) is polled."""
    context_report: dict[str, ModelFigures] = {}
    """The [context window and prices](context.md#prices-and-the-context-window) for each pattern of models' names."""
    transcribe: str | None = None
    """A shell command that turns a [voice note](adapters.md) into text."""
    healthcheck_url: str | None = None
    """Fetched each minute while [all is well](adapters.md)."""
    backup: Backup | None = None
    """[Nightly backups](backup.md#every-night)."""
    timezone: str | None = None
    """Your zone, such as `"Europe/Berlin"`: for `quietHours`, and for a new job that names none. By default the
    machine's."""
    quiet_hours: str | bool | None = None
    """Such as `"22:00-07:00"`, or `false` for none. What would speak unasked [waits for their
    end](jobs.md#quiet-hours)."""
    session_timeout: Duration | bool | None = None
    """How long after your last message a session ends: 60 minutes unless set. `false` turns that off."""
    files: str = "./attachments"
    """Accepted and ignored."""


class ChatFile(Section, frozen=True):
    default_agent: str | None = None
    """The id of the agent that answers: `default` unless set."""
    routers: list[str | Router] | None = None
    """Replaces the workspace's list."""
    sessions: Any = None
    """Written by the TypeScript clawmini. Only [`clawmini import`](from-typescript.md) reads it."""
    jobs: Any = None
    """Like `sessions`, it is only imported."""
    subagents: Any = None
    """Like `sessions`, it is left from the TypeScript clawmini."""


class PolicyRules(Section, frozen=True, kw_only=True):
    description: str = ""
    """Shown to agents and on the card."""
    allow_help: bool = False
    """Runs with `--help`, after `args`, without asking."""
    auto_approve: bool = False
    """Runs without asking, and gives the result to the caller."""
    trust_directory: bool = False
    """Lets unasked host runs start in the agent's directory. Otherwise they start in an empty one, because even `git
    status` obeys files that an agent can plant."""
    timeout: Duration | None = None
    """Then the action is killed. By default the file's."""
    expires_after: Duration | None = None
    """How long a request waits for its answer. By default the file's."""


class PolicyEntry(PolicyRules, frozen=True):
    command: Annotated[str, Meta(min_length=1)]
    """One program, with no shell. A path starts from the workspace's root; a bare name uses the server's `PATH`, less
    any folder that an agent can write."""
    args: list[str] = []
    """Put before the agent's arguments."""
    environment: Literal["host", "sandbox"] = "host"
    """`host` runs with the server's rights and variables; `sandbox` runs in the agent's environment."""


class Execute(Section, frozen=True):
    environment: Literal["host", "sandbox"]
    """Where it runs, as for a policy."""
    command: str | list[str]
    """The program and its arguments, as a list or as text with shell quoting."""


class ActionEntry(PolicyRules, frozen=True):
    execute: Execute
    """What runs, in place of a policy's `command`, `args` and `environment`."""


class PoliciesFile(Section, frozen=True):
    policies: dict[str, PolicyEntry | bool] = {}
    """What agents may ask to run, by name. `false` takes a built-in one away."""
    actions: dict[str, ActionEntry] = {}
    """Policies in another shape."""
    timeout: Duration | None = None
    """For each policy that sets none: 10 minutes unless set."""
    expires_after: Duration | None = None
    """For each policy that sets none: 7 days unless set."""


class EnvironmentFile(Section, frozen=True):
    extends: str | None = None
    """A parent. Its own name means the one in `templates/environments`, or the shipped one. Keys replace, but `env` and
    `policies` merge by entry."""
    init: str | None = None
    """Shell text that `clawmini environments enable` runs in the mapped directory."""
    up: str | None = None
    """Shell text that runs there at the server's start, with `ENV_DIR` set. A failure stops the start. Each process
    with the `turns` role runs it, so it must be safe to repeat."""
    down: str | None = None
    """Shell text that runs there at the server's stop, with `ENV_DIR` set."""
    prefix: str | None = None
    """Shell text that wraps each command, with [placeholders](configuration.md#environments)."""
    env_format: str | None = None
    """The pattern for each name in `{ENV_ARGS}`, such as `"--env {key}"`."""
    env: EnvMap = {}
    """Variables. Text is expanded and set, `false` unsets, and `true` is the text `true`."""
    export_lite_to: str | None = None
    """A file or folder in the mapped directory that gets `clawmini-lite` at each start."""
    base_dir: str | None = None
    """Where the mapped directory appears inside the wrapper."""
    policies: dict[str, PolicyEntry | bool] = {}
    """Laid over those of `policies.json`. A relative command is found like `{ENV_DIR}/PATH`."""
