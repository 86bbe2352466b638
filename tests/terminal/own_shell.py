"""The chat of a user who has a home, a shell and perhaps Atuin of their own."""

import sys
from pathlib import Path

from tests.terminal import atuin_stand_in
from tests.terminal.test_screen import chat

ESCAPE, DOWN, CTRL_U = "\x1b", "\x1b[B", "\x15"


def opened(talk, home, columns=120, **env):
    """An Atuin that the machine has is hidden behind the stand-in."""
    program = home / "bin/atuin"
    if not program.exists():
        program.parent.mkdir()
        program.write_text(f"#!{sys.executable} -IS\n{Path(atuin_stand_in.__file__).read_text()}")
        program.chmod(0o755)
        (home / ".hushlogin").touch()
    own = {"HOME": str(home), "SHELL": "bash", "PATH": f"{program.parent}:{talk.claw.env['PATH']}"}
    return chat(talk.claw, "-c", talk.id, columns=columns, **{**own, **env})


def recorded(home):
    return [entry for entry in atuin_stand_in.entries(home / "bin/history.jsonl") if "exit" in entry]
