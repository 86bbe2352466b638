"""For each agent, what enforces each kind of rule."""

from collections.abc import Iterator

from clawmini.agents.drivers import DRIVERS
from clawmini.config.agents import Agent
from clawmini.config.settings import Settings
from clawmini.service.guard import enforcement
from clawmini.service.monitoring.doctor.findings import Finding, ok, warning

_CONFINE = "Run `clawmini environments enable bubblewrap`."


def _unless_needed(is_needed: bool, check: str, message: str, fix: str, agent: Agent) -> Finding:
    return warning(check, message, fix, agent.id) if is_needed else ok(check, message, agent.id)


def _commands(agent: Agent, hooks: str) -> Finding:
    check, has_rules = "guard.commands", agent.permissions.restricts
    if enforcement.runs_a_command(agent):
        message = "Shell rules: not enforced, because a plain command has no hook."
        return _unless_needed(has_rules, check, message, enforcement.WAY_OUT, agent)
    if not has_rules:
        return ok(check, f"Shell rules: there are none. They would be enforced by {hooks}.", agent.id)
    if agent.environment.kind == "bubblewrap":
        return ok(check, f"Shell rules: enforced by {hooks}, from read-only settings.", agent.id)
    message = f"Shell rules: enforced by {hooks}, but outside bubblewrap the agent's own files can get round that."
    return warning(check, message, _CONFINE, agent.id)


def _integrations(settings: Settings, agent: Agent) -> Finding:
    backends = sorted({entry.delegated_backend or "" for entry in settings.integrations.values()} - {""})
    message = "Integrations' lists: enforced by the gateway"
    if backends:
        message += f", and in delegated runs by the hook and the own rules of {' and '.join(backends)}"
    if agent.is_confined:
        return ok("guard.integrations", f"{message}.", agent.id)
    message += ", but with no sandbox the agent can read their credentials."
    return _unless_needed(bool(settings.integrations), "guard.integrations", message, _CONFINE, agent)


def findings(settings: Settings, agent: Agent) -> Iterator[Finding]:
    hooks = " and ".join(f"{DRIVERS[name].hook_name} of {name}" for name in enforcement.drivers_of(agent))
    if not hooks and not enforcement.runs_a_command(agent):
        return
    yield _commands(agent, hooks)
    yield _integrations(settings, agent)
    ask_mode = "enforced by a read-only directory, the agent API and the gateway"
    if agent.environment.kind in ("none", "prefix"):
        ask_mode = "refused, because its environment cannot make a directory read-only"
    yield ok("guard.ask", f"Ask mode: {ask_mode}.", agent.id)
    skills = f"enforced by the CLI's own list of tools, {hooks}, and the gateway"
    if enforcement.runs_a_command(agent):
        skills = "enforced only for integrations, by the gateway"
    yield ok("guard.skills", f"Skills' allowed-tools: {skills}.", agent.id)
