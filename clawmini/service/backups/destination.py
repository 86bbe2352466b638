"""Where a backup may go. It holds every key, so that is nowhere that an agent can reach."""

import os
from pathlib import Path

from clawmini.config.source import SettingsSource
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused, SettingsError
from clawmini.sandbox import bubblewrap


def check_destination(workspace: Workspace, path: Path) -> None:
    reach = {workspace.homes, *workspace.past_agent_directories(), *map(Path, bubblewrap.SYSTEM)}
    try:
        settings = SettingsSource(workspace).current()
    except SettingsError:
        reach.add(workspace.root)
    else:
        shown = (place for agent in settings.agents.values() if agent.is_confined for place in agent.access.read)
        reach |= {*settings.territory.directories, *(Path(os.path.realpath(place)) for place in shown)}
        reach |= {workspace.root} if settings.broken else set()
    if Territory(reach).contains(path):
        raise Refused(
            f"An agent can read or write {path}, and a backup holds every key and secret. "
            "Choose a place outside the agents' directories and the paths of sandbox.json."
        )
