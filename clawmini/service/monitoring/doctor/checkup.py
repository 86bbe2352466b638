"""All the checks, in order. One that fails never keeps the others from running."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from clawmini.config.settings import Settings
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Damaged, Refused
from clawmini.core.roles import ROLES
from clawmini.sandbox import cgroups
from clawmini.sandbox.confinement import Confinement
from clawmini.sandbox.secrets import Secrets
from clawmini.service import web_address
from clawmini.service.monitoring.doctor import agents, guard, sandboxes, storage
from clawmini.service.monitoring.doctor.findings import Finding, cause_and_fix, fault, ok, warning
from clawmini.store.connection import URL_VARIABLE
from clawmini.store.presence import Presence

AskStatus = Callable[[], dict[str, Any] | None]

_MEND = "Mend the file at that place. Edits apply at once."


def examine(workspace: Workspace, ask_status: AskStatus) -> Iterator[Finding]:
    """`ask_status` gives the answer of the running server, or None if there is none."""
    secrets = Secrets().including(os.environ)
    for finding in _findings(workspace, ask_status):
        message, fix = secrets.redact(finding.message), finding.fix and secrets.redact(finding.fix)
        yield Finding(finding.id, finding.level, message, fix, finding.agent)


def _guarded(check: str, work: Callable[[], Iterable[Finding]], agent: str | None = None) -> Iterator[Finding]:
    try:
        yield from work()
    except Refused as refusal:
        yield fault(check, *cause_and_fix(refusal, "Mend that, and look again."), agent)
    except OSError as error:
        yield fault(check, f"It cannot be checked: {error}.", "Check that file's owner and mode, and its disk.", agent)


def _findings(workspace: Workspace, ask_status: AskStatus) -> Iterator[Finding]:
    try:
        workspace.require()
    except Refused as refusal:
        yield fault("workspace", str(refusal).rpartition(". ")[0] + ".", str(refusal).rpartition(". ")[2])
        return
    settings = None
    try:
        settings = SettingsSource(workspace).current()
    except (Refused, OSError) as error:
        yield fault("settings", str(error), _MEND)
    else:
        yield from _settings(settings)
    yield from _guarded("files.modes", partial(storage.modes, workspace))
    yield from _guarded("disk.space", partial(storage.disk, workspace))
    yield from _guarded("server.roles", partial(_server, workspace, ask_status))
    yield from _guarded("redis.write", partial(storage.redis, workspace))
    yield from _guarded("sandbox.start", partial(_agents, workspace, settings))


def _settings(settings: Settings) -> list[Finding]:
    fatal = {problem.message: problem.fatal for problem in settings.problems}
    fatal |= dict.fromkeys(settings.broken.values(), True)
    found = [(fault if is_fatal else warning)("settings", message, _MEND) for message, is_fatal in fatal.items()]
    return found or [ok("settings", "The settings load.")]


def _server(workspace: Workspace, ask_status: AskStatus) -> Iterator[Finding]:
    status = ask_status()
    if status is None:
        if Presence(workspace).alive():
            yield fault("server.roles", "No process has the role api.", "Run `clawmini serve --only api`.")
        else:
            message = "clawmini is not running, so its roles and its log were not checked."
            yield warning("server.roles", message, "Run `clawmini up`.")
        return
    if not status["roles"]:
        yield fault("server.roles", "The server cannot reach Redis.", "See `clawmini logs`.")
        return
    missing = [name for name, role in status["roles"].items() if not role["healthy"] and name in ROLES]
    for name in missing:
        yield fault("server.roles", f"No process has the role {name}.", f"Run `clawmini serve --only {name}`.")
    if not missing:
        yield ok("server.roles", "Every role is up.")
    yield from _web(status)
    yield from _adapters(status["adapters"])
    for stream, finding in status["damaged"].items():
        yield fault("log.damage", *cause_and_fix(Damaged(stream, finding), ""))
    if not status["damaged"]:
        yield ok("log.damage", "The server has met no damage. `clawmini audit verify` reads the whole log.")


def _web(status: dict[str, Any]) -> Iterator[Finding]:
    for problem in status["webProblems"]:
        yield warning("web.listener", *cause_and_fix(problem, ""))
    if (url := status["webUrl"]) and url.startswith("http:") and not web_address.is_loopback(url):
        fix = "Put TLS in front of it, and set `web.publicUrl`: see docs/web-access.md."
        yield warning("web.listener", f"The web app is at {url}, where logins travel unencrypted.", fix)
    elif url:
        yield ok("web.listener", f"The web app is at {url}.")


def _adapters(adapters: dict[str, dict[str, Any]]) -> Iterator[Finding]:
    for name, health in adapters.items():
        check, title = f"adapter.{name}", name.title()
        if health["problem"]:
            cause, fix = cause_and_fix(health["problem"], "See `clawmini logs`.")
            yield (warning if health["state"] == "retrying" else fault)(check, f"{title}: {cause}", fix)
        else:
            yield ok(check, f"{title} is {health['state']}.")
        if health["refusal"]:
            yield warning(
                check, f"{title}: {health['refusal']}", "Let the bot post there, or move the chat with /chat."
            )


def _runner_of_turns(workspace: Workspace) -> tuple[int, dict[str, str]]:
    """The process that runs agents, and its variables: under a supervisor they are not this shell's."""
    for process in Presence(workspace).alive():
        if "turns" in process.roles and process.can_be_signalled:
            with contextlib.suppress(OSError):
                entries = os.fsdecode(Path(f"/proc/{process.pid}/environ").read_bytes()).split("\0")
                return process.pid, {name: value for name, _, value in (e.partition("=") for e in entries) if name}
    return os.getpid(), dict(os.environ)


def _agents(workspace: Workspace, settings: Settings | None) -> Iterator[Finding]:
    pid, variables = _runner_of_turns(workspace)
    variables.pop(URL_VARIABLE, None)
    confinement = Confinement(workspace, variables)
    found = list(settings.agents.values()) if settings else []
    kinds = {agent.environment.kind for agent in found} or {"bubblewrap"}
    usable = {"none", "prefix"}
    if "bubblewrap" in kinds:
        yield sandboxes.bubblewrap(confinement)
        usable |= {"bubblewrap"} if confinement.is_checked else set()
    if kinds & {"macos", "macos-proxy"}:
        yield (on_macos := sandboxes.macos())
        usable |= set() if on_macos.level == "fault" else {"macos", "macos-proxy"}
    yield from (sandboxes.unconfined(agent) for agent in found if not agent.is_confined)
    startable = [agent for agent in found if agent.environment.kind in usable]
    delegation = cgroups.delegated(variables, pid)
    yield from sandboxes.limits_of(startable, delegation.controllers if delegation else ())
    if settings is None:
        return
    examiner = agents.Examiner(workspace, settings.territory, confinement, variables)
    for agent in found:
        if agent.environment.kind in usable:
            yield from _guarded("agent.program", partial(examiner.programs, agent), agent.id)
        yield from _guarded("agent.credential", partial(examiner.credentials, agent), agent.id)
        yield from guard.findings(settings, agent)
