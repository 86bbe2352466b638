"""`clawmini skills`."""

import json

import click
import msgspec

from clawmini.config.source import SettingsSource
from clawmini.config.workspace import find_workspace
from clawmini.service.admin import skills as use_cases
from clawmini_cli import completions
from clawmini_cli.output import json_option, say, show_list, warn


@click.group()
def skills() -> None:
    """List skills, see which turns have them, and copy them to an agent."""


@skills.command("list")
@json_option
def list_skills(as_json: bool) -> None:
    """List the shipped skills and the workspace's own."""
    library = SettingsSource(find_workspace().require()).current().manifest.skills.values()
    usable = [skill for skill in library if not skill.problem]
    found = [{"name": it.name, "description": it.description, "allowedTools": it.tools} for it in usable]
    show_list(found, as_json, "- {name}".format_map, "There are no skills.")
    for skill in library:
        if skill.problem:
            warn(f"Warning: {skill.problem}")


@skills.command()
@click.option(
    "-a",
    "--agent",
    metavar="ID",
    shell_complete=completions.agents,
    help="Whose turns. By default, the default chat's agent.",
)
@json_option
def show(agent: str | None, as_json: bool) -> None:
    """Show the persona, the skills and the tools of each kind of turn."""
    source = SettingsSource(find_workspace().require())
    settings = source.current()
    found = use_cases.overview(settings.manifest, settings.agent(agent or source.chat(settings.default_chat).agent))
    if as_json:
        say(json.dumps(msgspec.to_builtins(found), indent=2))
    else:
        say(f"The agent {found.agent} has its copies in: {', '.join(found.folders) or 'no folder'}")
        for turn in found.turns:
            tools = "all" if turn.tools is None else ", ".join(turn.tools) or "none"
            say(f"\n{turn.kind}\n  Persona: {turn.persona or 'none'}")
            say(f"  Skills:  {', '.join(turn.skills) or 'none'}\n  Tools:   {tools}")
    for problem in settings.problems:
        warn(f"Warning: {problem.message}")


@skills.command()
@click.argument("name", required=False)
@click.option(
    "-a",
    "--agent",
    metavar="ID",
    default="default",
    show_default=True,
    shell_complete=completions.agents,
    help="The agent that gets it.",
)
def add(name: str | None, agent: str) -> int:
    """Copy a skill, or with no NAME all of them, to an agent. This overwrites its edits."""
    workspace = find_workspace().require()
    settings = SettingsSource(workspace).current()
    chosen = settings.agent(agent)
    steps = use_cases.add(workspace, settings.manifest, chosen, name)
    if skipped := [step.path for step in steps if step.action == "skip"]:
        warn(f"{chosen.directory / skipped[0]} cannot be written: a link or a file is in the way. Remove it.")
        return 1
    folders = (workspace.relative(chosen.directory / folder) for folder in use_cases.folders_of(chosen))
    say(f"Added {name or 'all skills'} to the agent {agent}, in {' and '.join(folders)}.")
    return 0
