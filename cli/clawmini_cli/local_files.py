"""Reading a file that the user names on the command line."""

import os
import stat
from pathlib import Path

from clawmini.config.source import agent_territory
from clawmini.config.territory import Territory
from clawmini.config.workspace import Workspace
from clawmini.core import text
from clawmini.core.errors import Refused, TooLarge
from clawmini.sandbox.files import Confined


def read_named_file(workspace: Workspace, path: Path, most: int) -> bytes:
    """Where an agent can write, no link is followed: it could lead to any file of the user's."""
    whole = path.absolute()
    if Territory(agent_territory(workspace) - {workspace.folder}).contains(whole):
        return Confined(Path("/")).read(str(whole), most)
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise Refused(f"{path} is not a regular file. Name a plain file.")
    with path.open("rb") as file:
        data = file.read(most + 1)
    if len(data) > most:
        raise TooLarge(f"{path} is larger than the limit of {text.size(most)}. Use a smaller file.")
    return data
