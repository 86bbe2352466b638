"""Giving one start of a CLI the skills and the persona of its turn."""

from dataclasses import replace

from clawmini.agents.drivers.base import Call, Driver
from clawmini.config.manifest import Manifest
from clawmini.service.admin import skills
from clawmini.service.running.stage import Stage

_LIMITED = "You have only these tools here, and any other is refused: {}. Your skills follow, so do not look for them."

# For each agent's directory and folders, the skills that this process last copied there.
_copied: dict[tuple[str, ...], Manifest] = {}


def with_skills(stage: Stage, driver: Driver, call: Call) -> Call:
    """Turns of several kinds share the copies, so each is told which of them to leave out. This blocks."""
    if stage.outfit is None:
        return call
    agent, manifest = stage.caller.agent, stage.runtime.settings.last().manifest
    place = (str(agent.directory), *skills.folders_of(agent))
    if _copied.get(place) is not manifest:
        skills.refresh(stage.runtime.workspace, manifest, agent)
        _copied[place] = manifest
    present = skills.present(agent, driver.skill_folders)
    shown = {name: path for name, path in present.items() if skills.is_shown(manifest, stage.outfit, name)}
    paths = tuple(f"{agent.directory}/{path}" for path in shown.values())
    return replace(call, shown_skills=paths, hidden_skills=tuple(name for name in present if name not in shown))


def briefed(stage: Stage, message: str, *, is_new_session: bool) -> str:
    """A job may run in any session, so it is told each time. A limited turn has no tool to load a skill with."""
    outfit, restrictions = stage.outfit, stage.caller.turn.restrictions
    if outfit is None or (not is_new_session and outfit.kind in ("chat", "subagent")):
        return message
    parts = [outfit.persona_text, stage.instructions]
    if outfit.tools is not None and restrictions:
        parts.append(_LIMITED.format(", ".join(restrictions.tools or ()) or "none"))
        parts += [f'<skill name="{skill.name}">\n{skill.instructions}\n</skill>' for skill in outfit.skills]
    return "\n\n".join(filter(None, [*parts, f"Your task:\n{message}" if outfit.kind == "subagent" else message]))
