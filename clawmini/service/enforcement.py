"""What enforces each kind of rule for an agent, and what nothing does."""

from clawmini.agents import plans
from clawmini.config.agents import Agent
from clawmini.config.settings import Settings

WAY_OUT = 'Give it a "driver", or have its command run `clawmini-lite hook` before each tool.'


def drivers_of(agent: Agent) -> list[str]:
    found = (plan.driver for plan in plans.distinct(agent.file) if plan.driver and not plan.commands.new)
    return list(dict.fromkeys(found))


def runs_a_command(agent: Agent) -> bool:
    """`cat` is what `init` gives the agent `default`, and runs nothing."""
    return any(plan.commands.new not in (None, "", "cat") for plan in plans.distinct(agent.file))


def warnings(settings: Settings) -> list[str]:
    """For a start."""
    agents = settings.agents.values()
    unhooked = [agent.id for agent in agents if runs_a_command(agent) and agent.permissions.restricts]
    if not unhooked:
        return []
    return [
        "The rules for shell commands cannot be enforced for agents that run a plain command, which has no hook: "
        f"{', '.join(unhooked)}. `clawmini doctor` shows what holds for each."
    ]
