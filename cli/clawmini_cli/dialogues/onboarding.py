"""The questions that connect a new agent to a model, and its first message. `init` and `agents add` share them."""

import os
import re
import sys
from collections.abc import Callable, Collection
from typing import TypeVar

import click

from clawmini.agents.drivers import DRIVERS
from clawmini.agents.providers import server_of
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import WORKSPACE_VARIABLE, Workspace
from clawmini.core.errors import Refused
from clawmini.service.admin import onboarding
from clawmini.service.admin.onboarding import Backend
from clawmini_cli.client import Client, route
from clawmini_cli.commands.server import up
from clawmini_cli.output import say, warn

Choice = TypeVar("Choice")

_FIRST_MESSAGE = "Hello! Say in two sentences what you can do for me, and ask what to call me."
_MOST_OF_A_KEY = 1 << 16


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(1)


def _choose(question: str, choices: dict[str, Choice]) -> Choice:
    say(f"\n{question}")
    for number, label in enumerate(choices, 1):
        say(f"  {number}. {label}")
    while True:
        answer = str(click.prompt("Number", default="1")).strip().lower()
        for number, (label, choice) in enumerate(choices.items(), 1):
            if answer in (str(number), choice, re.split(r"\W", label.lower())[0]):
                return choice
        warn(f"Type a number from 1 to {len(choices)}.")


def _ask(question: str, check: Callable[[str], object], *, default: str | None = None, hidden: bool = False) -> str:
    """Until the answer passes. Click's own checks are not used, since they would repeat a hidden answer."""
    while True:
        answer = str(click.prompt(question, default=default, show_default=bool(default), hide_input=hidden)).strip()
        try:
            if answer or default is None:
                check(answer)
        except Refused as refusal:
            warn(str(refusal))
        else:
            return answer


def choose_template(workspace: Workspace, shell: str) -> str:
    found = {name: name for name, driver in DRIVERS.items() if onboarding.find(workspace, driver)}
    if not found:
        say(f"No agent CLI was found ({', '.join(DRIVERS)}), so the first agent is a plain shell.")
        say("For an assistant, install one and run `clawmini agents add ID --template NAME`.")
        return shell
    plain = {f"{shell} (no model: it runs what you type, in the sandbox)": shell}
    return _choose("Which of these should be your assistant?", {**found, **plain})


def _ask_for_model(backend: Backend, provider: str) -> None:
    """For a CLI with many providers, whose models are written PROVIDER/MODEL."""
    if not backend.model:
        model = _ask(f"Model of {provider} (Enter leaves it to {backend.driver.name})", str, default="")
        backend.model = model and f"{provider}/{model.removeprefix(f'{provider}/')}"


def _ask_for_key(backend: Backend) -> None:
    providers = onboarding.providers_with_keys(backend.driver)
    if len(providers) > 1 and not backend.base_url and "/" not in backend.model:
        provider = _choose("Whose key is it?", {provider.name: provider for provider in providers})
        backend.key_variable = provider.key_variables[0]
        _ask_for_model(backend, provider.name)
    backend.key = onboarding.checked_key(_ask("API key (it is not shown)", onboarding.checked_key, hidden=True))


def _ask_for_server(backend: Backend) -> None:
    if not backend.base_url:
        backend.base_url = _ask("Its address", server_of, default=backend.driver.usual_server)
    while not backend.model:
        backend.model = _ask("The model's name there", str)
    key = _ask("Its key (Enter for none)", onboarding.checked_key, default="", hidden=True)
    backend.key = key and onboarding.checked_key(key)


def _ask_how(backend: Backend) -> bool:
    """Return whether the agent can be expected to answer."""
    driver = backend.driver
    named = driver.provider(backend.model, "", ()) if "/" in backend.model else None
    providers = [named] if named else driver.providers
    found = {name: it.name for it in providers for name in it.key_variables if os.environ.get(name, "").strip()}
    ways = {
        **{f"With the key that is in {name} now": name for name in found},
        "With an API key that I paste": "key",
        "With my subscription (the agent can read that login)": "login",
        "Through a local or other server, such as Ollama": "server",
        "I will see to that later": "later",
    }
    way = "server" if backend.base_url else _choose(f"How should {driver.name} reach its model?", ways)
    if way in found:
        backend.key, backend.key_variable = onboarding.checked_key(os.environ[way]), way
        if len(onboarding.providers_with_keys(driver)) > 1:
            _ask_for_model(backend, found[way])
    elif way == "key":
        _ask_for_key(backend)
    elif way == "server":
        _ask_for_server(backend)
    backend.logs_in = way == "login"
    if way != "later":  # A key in the server's environment would otherwise be used as well, or instead.
        chosen = backend.key and backend.place_of_key()[0]
        backend.declined = tuple(name for name in found if name != chosen)
    return way != "later"


class Onboarding:
    """All is asked before anything is made, so that giving up leaves nothing behind."""

    def __init__(
        self, workspace: Workspace, template: str | None, model: str | None, base_url: str | None, key_stdin: bool
    ) -> None:
        self._workspace = workspace
        driver = onboarding.driver_of(workspace, template)
        if driver is None and (model or base_url or key_stdin):
            raise Refused(f"--model, --base-url and --key-stdin need one of these templates: {', '.join(DRIVERS)}.")
        self._backend = Backend(driver, model or "", base_url or "") if driver else None
        self._key_stdin = key_stdin
        self._greets = False

    def settle(self, given: Collection[str] = ()) -> tuple[dict[str, str | bool], str | None]:
        """The agent's `env` and `baseUrl`. `given` are the variables that the user has set for it already."""
        if (backend := self._backend) is None:
            return {}, None
        if backend.base_url:
            server_of(backend.base_url)
        if self._key_stdin and os.isatty(0):
            _ask_for_key(backend)
        elif self._key_stdin:
            backend.key = onboarding.checked_key(sys.stdin.buffer.read(_MOST_OF_A_KEY).decode(errors="replace"))
        has_key = backend.key or set(given) & set(backend.driver.key_variables)
        self._greets = can_ask() and bool(has_key or _ask_how(backend))
        backend.check()
        return backend.env, backend.base_url or None

    def finish(self, agent_id: str) -> int:
        """Once the agent exists. Only a server that does not start is a failure: all else can be mended in use."""
        if (backend := self._backend) is None:
            return 0
        workspace = self._workspace
        agent = SettingsSource(workspace).current().agent(agent_id)
        if backend.key:
            backend.store_key(workspace, agent_id)
            variable, hosts = backend.place_of_key()
            if agent.environment.has_proxy:
                say(f"Stored the key as {variable}. The agent never sees it, and it goes only to {', '.join(hosts)}.")
            else:
                warn(f"Warning: stored the key as {variable}. Its environment has no proxy, so the agent can read it.")
        try:
            onboarding.program_of(workspace, agent, backend.driver)
        except Refused as missing:
            warn(f"Warning: {missing}")
            return 0
        if self._greets:
            os.environ[WORKSPACE_VARIABLE] = str(workspace.root)
            if not Client(workspace).is_running() and click.get_current_context().invoke(up):
                return 1
            self._greet(backend, agent_id)
        elif not backend.key and not backend.base_url:
            say(_how_to_connect(backend, agent_id))
        return 0

    def _greet(self, backend: Backend, agent_id: str) -> None:
        try:
            if backend.logs_in:
                from clawmini_cli.dialogues.login import log_in

                log_in(self._workspace, agent_id)
            if SettingsSource(self._workspace).chat(agent_id).agent != agent_id:
                return  # The chat of its name was there before, and is another agent's.
            say(f"\nSaying hello to {backend.driver.name}…")
            body = {"message": _FIRST_MESSAGE, "wait": True}
            receipt = Client(self._workspace).post(route("/api/chats/{}/messages", agent_id), body)
        except Refused as refusal:
            warn(f"{refusal}\nThe agent is set up all the same.\n")
            return
        if receipt["error"]:
            warn(
                f"{receipt['error']}\nThe agent is set up all the same. Once that is mended, send /retry in its chat.\n"
            )
        else:
            say(f"\n{receipt['reply']}\n")


def _how_to_connect(backend: Backend, agent_id: str) -> str:
    provider = backend.driver.provider(backend.model, "", ())
    if provider is None or not provider.key_variables:
        return f"To connect it, run `clawmini agents login {agent_id}`."
    secret = f"clawmini secrets set {provider.key_variables[0]} --host {provider.hosts[0]} --agent {agent_id}"
    return f"If it has no key yet, run `{secret}`, or for a subscription `clawmini agents login {agent_id}`."
