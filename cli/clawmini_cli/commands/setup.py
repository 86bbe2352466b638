"""`clawmini init`, `export-lite` and `policies`."""

import sys
from pathlib import Path
from typing import Any

import click

from clawmini.config.environments import BUBBLEWRAP, NONE
from clawmini.config.policies import Policy
from clawmini.config.source import SettingsSource
from clawmini.config.workspace import Workspace, find_workspace
from clawmini.core.driver_names import DRIVER_NAMES
from clawmini.sandbox.files import Confined
from clawmini.service.admin import setup
from clawmini.service.running import lite
from clawmini_cli.dialogues import new_agents
from clawmini_cli.output import json_option, say, show_list, warn


@click.command()
@click.option("--agent", metavar="ID", help=f"The first agent's name, if not {setup.FIRST_AGENT}.")
@click.option("--agent-template", metavar="NAME", help=f"Its template: {', '.join(DRIVER_NAMES)} or shell.")
@new_agents.backend_options
@click.option("--environment", metavar="NAME", default=BUBBLEWRAP, help=f"The sandbox: {BUBBLEWRAP}, or {NONE}.")
def init(
    agent: str | None,
    agent_template: str | None,
    model: str | None,
    base_url: str | None,
    key_stdin: bool,
    environment: str,
) -> int:
    """Make a workspace in this directory, with a first agent and an example policy.

    In a terminal it offers the agent CLIs that are installed, asks for a key and sends a first message.
    Otherwise the agent is a plain shell, unless the options say more.
    """
    from clawmini_cli.dialogues import onboarding

    if agent_template and not agent:
        raise click.UsageError("--agent-template needs --agent, to name the agent that it is for.")
    workspace = Workspace(Path.cwd())
    if setup.is_set_up(workspace):
        say(f"{workspace.root} is a clawmini workspace already. `clawmini agents add` adds an agent.")
        return 0
    agent, template = agent or setup.FIRST_AGENT, agent_template or setup.FIRST_TEMPLATE
    setup.check_can_initialise(workspace, agent)
    if agent_template is None and onboarding.can_ask():
        template = onboarding.choose_template(workspace, setup.FIRST_TEMPLATE)
    connecting = onboarding.Onboarding(workspace, template, model, base_url, key_stdin)
    env, base_url = connecting.settle()
    steps = setup.initialise(workspace, agent, template, environment, env=env, base_url=base_url)
    new_agents.warn_of_kept_files(steps, agent)
    say(f"Made a workspace in {workspace.root}, with the agent {agent}. Talk to it with `clawmini chat`.")
    if environment == NONE:
        warn("Warning: there is no sandbox. Agents have all of your rights, and can approve their own requests.")
    return connecting.finish(agent)


@click.command("export-lite")
@click.option("-o", "--out", type=click.Path(path_type=Path), help="A file, or a directory to put it in.")
@click.option("--stdout", is_flag=True, help="Print it instead.")
def export_lite(out: Path | None, stdout: bool) -> None:
    """Write clawmini-lite, the agents' client, as one executable file."""
    if stdout:
        sys.stdout.buffer.write(lite.source())
        return
    workspace, written = find_workspace(), []
    if out is None and workspace.folder.is_dir():
        written = list(filter(None, map(lite.export_for, SettingsSource(workspace).current().environments)))
    if not written:
        target = (out or Path()).absolute()
        written = [target / lite.EXPORT_NAME if target.is_dir() else target]
        written[0].parent.mkdir(parents=True, exist_ok=True)
        Confined(written[0].parent.resolve()).write(written[0].name, lite.source(), mode=0o755)
    for path in written:
        say(f"Wrote {path}")


@click.group()
def policies() -> None:
    """List the policies, and turn built-in ones on."""


def _policy_line(policy: dict[str, Any]) -> str:
    how = "runs unasked" if policy["autoApprove"] else "asks first"
    line = f"- {policy['name']} ({how}, for {', '.join(policy['agents'])})"
    return f"{line}: {policy['description']}" if policy["description"] else line


@policies.command("list")
@json_option
def list_policies(as_json: bool) -> None:
    """List the policies that agents can ask for."""
    settings = SettingsSource(find_workspace().require()).current()
    for problem in settings.problems:
        warn(f"Warning: {problem.message}")
    # An environment may define a name in its own way, so one name can be listed twice.
    offered: dict[Policy, list[str]] = {}
    for agent in settings.agents.values():
        for policy in agent.policies.values():
            offered.setdefault(policy, []).append(agent.id)
    found = [
        {
            "name": policy.name,
            "description": policy.description,
            "command": policy.command,
            "args": policy.args,
            "environment": policy.environment,
            "autoApprove": policy.auto_approve,
            "agents": sorted(offered[policy]),
        }
        for policy in sorted(offered, key=lambda policy: policy.name)
    ]
    show_list(found, as_json, _policy_line, "No policy is offered. `clawmini policies add` offers a built-in one.")


@policies.command()
@click.argument("name")
def add(name: str) -> None:
    """Offer the built-in policy NAME: manage-policies or run-host."""
    setup.enable_built_in(find_workspace().require(), name)
    say(f"Agents can now ask for the policy {name}.")
