"""What every driver is: how to start a CLI for one turn, and where that CLI's models come from."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from clawmini.agents.drivers.reading import Reader
from clawmini.agents.drivers.wiring import Files, Wiring
from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.core.events import Window
from clawmini.sandbox.files import Confined

COMMON_SKILLS = ".agents/skills"
RETRIES = 2
LONGEST_WAIT_SECONDS = 20
NO_KEY = "no-key"  # Some CLIs will not start without a key, even for a server that wants none.


class Provider(NamedTuple):
    """`login_hosts` are what a subscription login needs beyond `hosts`."""

    name: str
    key_variables: tuple[str, ...]
    hosts: tuple[str, ...]
    login_hosts: tuple[str, ...] = ()


ANTHROPIC = Provider(
    "anthropic",
    ("ANTHROPIC_API_KEY",),
    ("api.anthropic.com:443",),
    ("claude.ai:443", "platform.claude.com:443", "console.anthropic.com:443"),
)
OPENAI = Provider("openai", ("OPENAI_API_KEY",), ("api.openai.com:443",), ("chatgpt.com:443", "auth.openai.com:443"))
GOOGLE = Provider("google", ("GEMINI_API_KEY",), ("generativelanguage.googleapis.com:443",))
# Those that both opencode and pi know, under the same names.
COMMON_PROVIDERS = (
    ANTHROPIC,
    OPENAI,
    GOOGLE,
    Provider("openrouter", ("OPENROUTER_API_KEY",), ("openrouter.ai:443",)),
    Provider("groq", ("GROQ_API_KEY",), ("api.groq.com:443",)),
    Provider("mistral", ("MISTRAL_API_KEY",), ("api.mistral.ai:443",)),
    Provider("xai", ("XAI_API_KEY",), ("api.x.ai:443",)),
    Provider("deepseek", ("DEEPSEEK_API_KEY",), ("api.deepseek.com:443",)),
    Provider("cerebras", ("CEREBRAS_API_KEY",), ("api.cerebras.ai:443",)),
    Provider("opencode", ("OPENCODE_API_KEY",), ("opencode.ai:443",)),
)


@dataclass(frozen=True)
class Call:
    """One start of a CLI. `key` names the variable that holds its key. What is empty is left to the CLI.

    With `tools`, it is shown only those of its own, by our names. Of the skills in its directory, `hidden_skills`
    names those that it is to leave out, and `shown_skills` has the paths of the others.
    """

    home: Confined
    directory: str
    provider: Provider | None = None
    model: str = ""
    base_url: str = ""
    key: str = ""
    session: str = ""
    home_inside: str = ""
    tools: tuple[str, ...] | None = None
    hidden_skills: tuple[str, ...] = ()
    shown_skills: tuple[str, ...] = ()
    wiring: Wiring = field(default_factory=Wiring)


class ShellTool(NamedTuple):
    """A tool that hands text to a shell. The text lies under the first of `keys` that a call has."""

    keys: tuple[str, ...] = ("command",)
    may_have_no_text: bool = False


class Driver(ABC):
    """All that clawmini knows of one CLI."""

    name: str
    """Also the CLI's command, and the name of the driver's module."""
    package: str
    """Its name on npm."""
    providers: tuple[Provider, ...]
    reader: type[Reader]
    login_args: tuple[str, ...]
    login_files: tuple[str, ...]
    hook_name: str
    """What `doctor` calls its hook."""
    shell_tools: ClassVar[Mapping[str, ShellTool]]
    """By their names in lower case. The rules for shell commands hold only for these."""
    skill_folders: tuple[str, ...]
    """Where it looks in the agent's directory. Our copies go into the first, unless `skillsDir` is among them."""

    login_hint = ""
    home_variables: tuple[str, ...] = ()
    """Those that would lead it out of its private home."""
    install_folders: tuple[str, ...] = ()
    """Where an installer of its own puts it."""
    search_packages: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The system's packages that it would download, which a sandbox does not allow, each with its program's names."""
    also_serves: ClassVar[Mapping[str, str]] = {}
    """Where it has one tool for two of ours: from the one that its name stands for, to the other."""
    usual_server: str | None = "http://localhost:11434/v1"
    """The `baseUrl` to suggest. This is Ollama's."""
    has_mcp = True
    needs_model_for_base_url = False
    keeps_unanswered_sessions = True

    @property
    def key_variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for provider in self.providers for name in provider.key_variables))

    @property
    def hosts(self) -> tuple[str, ...]:
        """Those of the provider that the first of `key_variables` is for."""
        return self.providers[0].hosts

    @property
    def login_hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(host for provider in self.providers for host in provider.login_hosts))

    def provider(self, model: str, base_url: str, keys: Collection[str]) -> Provider | None:
        """Whose key a call uses, given the names of the keys at hand. None for a provider that we do not know."""
        return self.providers[0]

    def variable_for(self, key: str) -> str | None:
        """For a key whose looks say in which variable it belongs."""
        return None

    def stored_login(self, home: Confined) -> list[bytes]:
        """What the files of its login hold. Some CLIs write an empty object there whenever they start."""
        found = []
        for path in self.login_files:
            with contextlib.suppress(Refused):
                found.append(home.read(path, limits.MIB))
        return [content for content in found if content.strip(b"{} \t\r\n")]

    @abstractmethod
    def arguments(self, call: Call) -> list[str]: ...

    def variables(self, call: Call) -> dict[str, str]:
        return {}

    def write_files(self, call: Call) -> None:
        """Put into the private home what the CLI takes from files alone."""
        return

    def files(self, call: Call) -> Files:
        """What the CLI must take from files that the agent cannot write."""
        return Files()

    def windows(self, call: Call, session: str) -> list[Window]:
        """What the run left in the home about its subscription, for a CLI that prints nothing of it. This blocks."""
        return []

    def shell_only_reads(self, call: Call) -> bool:
        """Whether its shell stands in for the tools that read, and the CLI keeps it to that."""
        return False

    def connector_prefix(self, connector: str) -> str:
        """What stands before the bare name of a connector's tool, where the CLI reports a call."""
        return f"mcp__{connector}__"

    def prompt(self, message: str) -> str:
        """A CLI runs a leading /word as a command of its own, some after trimming spaces, and refuses no text."""
        return f"Message:\n{message}" if message.lstrip("\ufeff").lstrip()[:1] in ("/", "") else message


class ManyProviders(Driver):
    """A CLI whose models are written PROVIDER/MODEL. A `baseUrl` is an OpenAI-compatible server."""

    needs_model_for_base_url = True

    def provider(self, model: str, base_url: str, keys: Collection[str]) -> Provider | None:
        if base_url:
            return OPENAI
        if "/" in model:
            return next((known for known in self.providers if model.startswith(f"{known.name}/")), None)
        with_key = (known for known in self.providers if any(name in keys for name in known.key_variables))
        return next(with_key, self.providers[0])


def named(tools: tuple[str, ...], names: Mapping[str, str]) -> list[str]:
    """The CLI's own names for our tools."""
    return list(dict.fromkeys(name for tool in tools for name in names.get(tool, "").split()))


def option(flag: str, value: str) -> list[str]:
    return [flag, value] if value else []
