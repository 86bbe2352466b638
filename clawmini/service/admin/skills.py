"""Listing skills, and keeping an agent's copies where its CLIs look for them. None of this needs a running server."""

import contextlib
import os
import posixpath
import re
from collections.abc import Collection, Iterator

import msgspec

from clawmini.agents import plans
from clawmini.agents.install import Step, install_skills, remove_skills
from clawmini.config.agents import Agent, templates
from clawmini.config.manifest import KINDS, Manifest, Outfit
from clawmini.config.skills import SHIPPED, SKILL_FILE
from clawmini.config.validation import did_you_mean
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Conflict, NotFound, Refused, SettingsError
from clawmini.sandbox.files import Confined

_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_MOST_OWN = 200


class SkillInfo(msgspec.Struct, rename="camel"):
    """`source` is shipped, workspace, or agent for one that only the agent has. `turns` are the kinds that load it."""

    name: str
    source: str
    turns: list[str]
    description: str = ""
    allowed_tools: tuple[str, ...] | None = None
    problem: str | None = None


class TurnInfo(msgspec.Struct):
    """`tools` is None where the skills set no limit."""

    kind: str
    persona: str | None
    skills: list[str]
    tools: tuple[str, ...] | None


class Overview(msgspec.Struct):
    """`folders` hold the agent's copies, from its directory."""

    agent: str
    folders: list[str]
    skills: list[SkillInfo]
    turns: list[TurnInfo]


def _looked_in(agent: Agent) -> Iterator[tuple[str, ...]]:
    """The folders of skills of each of its CLIs."""
    for plan in plans.distinct(agent.file):
        if plan.driver:
            from clawmini.agents.drivers import DRIVERS

            yield DRIVERS[plan.driver].skill_folders


def folders_of(agent: Agent) -> list[str]:
    if agent.file.skills_dir is None:
        return []
    folders = [posixpath.normpath(agent.file.skills_dir)]
    for places in _looked_in(agent):
        folders += [] if set(folders) & set(places) else [places[0]]
    return folders


def present(agent: Agent, places: Collection[str]) -> dict[str, str]:
    """The name and the path of each skill that lies in these places, whoever put it there."""
    directory = Confined(agent.directory)
    found: dict[str, str] = {}
    for place in places:
        names: list[str] = []
        with contextlib.suppress(Refused), directory.folder(place) as folder:
            names = sorted(filter(_NAME.fullmatch, os.listdir(folder)))[:_MOST_OWN]
        for name in names:
            with contextlib.suppress(Refused):
                if directory.exists(f"{place}/{name}/{SKILL_FILE}"):
                    found.setdefault(name, f"{place}/{name}")
    return found


def is_shown(manifest: Manifest, outfit: Outfit, name: str) -> bool:
    return outfit.shows(name) and not (name in manifest.skills and manifest.skills[name].problem)


def overview(manifest: Manifest, agent: Agent) -> Overview:
    outfits, folders = [manifest.outfit(agent.id, kind) for kind in KINDS], folders_of(agent)
    places = dict.fromkeys([*folders, *(place for own in _looked_in(agent) for place in own)])
    found = []
    for name in sorted({*manifest.skills, *present(agent, places)}):
        kinds: list[str] = [outfit.kind for outfit in outfits if is_shown(manifest, outfit, name)]
        if skill := manifest.skills.get(name):
            source = "shipped" if skill.folder.parent == SHIPPED else "workspace"
            found.append(SkillInfo(name, source, kinds, skill.description, skill.tools, skill.problem))
        else:
            found.append(SkillInfo(name, "agent", kinds))
    turns = [TurnInfo(it.kind, it.persona, [s.name for s in found if it.kind in s.turns], it.tools) for it in outfits]
    return Overview(agent.id, folders, found, turns)


def refresh(
    workspace: Workspace, manifest: Manifest, agent: Agent, *, overwrite: bool = False, dry_run: bool = False
) -> list[Step]:
    sources = [skill.folder for skill in manifest.skills.values() if not skill.problem]
    record, folders = workspace.installed_file(agent.id), folders_of(agent)
    if not folders:
        return []
    steps = install_skills(sources, folders, agent.directory, record, overwrite=overwrite, dry_run=dry_run)
    template = templates(workspace).get(agent.file.extends or "")
    return steps + remove_skills(manifest.skills, folders, template, agent.directory, record, dry_run=dry_run)


def add(workspace: Workspace, manifest: Manifest, agent: Agent, name: str | None) -> list[Step]:
    """Copy one skill or all of them, over whatever the agent has."""
    if name is not None and name not in manifest.skills:
        raise NotFound(
            f"There is no skill {name[:80]!r}. {did_you_mean(name[:80], manifest.skills)} "
            f"One of your own goes into {workspace.skills}/NAME/SKILL.md."
        )
    if name and (problem := manifest.skills[name].problem):
        raise SettingsError(problem)
    if not (folders := folders_of(agent)):
        raise Conflict(f"The agent {agent.id} takes no skills, because its skillsDir is null. Remove that setting.")
    sources = [skill.folder for skill in manifest.skills.values() if name in (None, skill.name) and not skill.problem]
    steps = install_skills(sources, folders, agent.directory, workspace.installed_file(agent.id), overwrite=True)
    workspace.remember_agent_directory(agent.directory)
    return steps
