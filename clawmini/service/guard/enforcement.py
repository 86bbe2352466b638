"""What enforces each kind of rule for an agent, and what nothing does."""

from clawmini.agents import plans
from clawmini.config import documents
from clawmini.config.agents import SHIPPED_TEMPLATES, Agent
from clawmini.config.settings import Settings

WAY_OUT = 'Give it a "driver", or have its command run `clawmini-lite hook` before each tool.'


def drivers_of(agent: Agent) -> list[str]:
    found = (plan.driver for plan in plans.distinct(agent.file) if plan.driver and not plan.commands.new)
    return list(dict.fromkeys(found))


def runs_a_command(agent: Agent) -> bool:
    """`cat` is what `init` gives the agent `default`, and runs nothing."""
    return any(plan.commands.new not in (None, "", "cat") for plan in plans.distinct(agent.file))


def _unhooked(settings: Settings, *, are_shells: bool) -> str:
    """A shell is the shipped template as it came: it has no model to steer, so its lack of a hook is no fault."""
    template = documents.read(SHIPPED_TEMPLATES / "shell" / "settings.json")
    assert template is not None

    def is_a_shell(agent: Agent) -> bool:
        return all(plan.commands.new == template.data["commands"]["new"] for plan in plans.distinct(agent.file))

    agents = (agent for agent in settings.agents.values() if runs_a_command(agent) and agent.permissions.restricts)
    return ", ".join(agent.id for agent in agents if is_a_shell(agent) == are_shells)


def warnings(settings: Settings) -> list[str]:
    """For a start."""
    if not (names := _unhooked(settings, are_shells=False)):
        return []
    return [
        "The rules for shell commands cannot be enforced for agents that run a plain command, which has no hook: "
        f"{names}. `clawmini doctor` shows what holds for each."
    ]


def notes(settings: Settings) -> list[str]:
    """For a start."""
    names = _unhooked(settings, are_shells=True)
    return [f"A shell agent ({names}) runs what you type. The rules in /permissions do not apply to it."] * bool(names)
