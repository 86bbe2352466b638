"""How soon `clawmini chat` shows its prompt on a pseudo-terminal, in a chat that has replies to show."""

import os
import re
import subprocess
import sys
import termios
from collections.abc import Iterator

from bench.measurements import Row
from bench.rig import CLAWMINI, ECHO, Rig, medians, process, running

_PROMPT = re.compile(rb"\n(?:\x1b\[[0-9;?]*[A-Za-z]|\r)*>")
_REPLY = "That is **done**, in `notes.md`."


def _until_the_prompt(rig: Rig, started: list[subprocess.Popen[bytes]]) -> None:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    command, env, shown = [CLAWMINI, "chat", "-c", "echo"], {**rig.env, "TERM": "xterm-256color"}, b""
    started.append(subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env))
    os.close(theirs)
    while not _PROMPT.search(shown):
        shown += os.read(ours, 65536)
    started[-1].kill()
    os.close(ours)


def first_prompt() -> Iterator[Row]:
    started: list[subprocess.Popen[bytes]] = []
    with running("bubblewrap", {"echo": ECHO}) as rig:
        for _ in range(5):
            rig.connect().send("echo", _REPLY)
        # It ends as abruptly as the chat does here.
        libraries = process(sys.executable, "-c", "import os, prompt_toolkit, rich.console; os._exit(0)")
        prompt, imports = medians(lambda: _until_the_prompt(rig, started), libraries, rounds=20, pause=0.05)
        for chat in started:
            chat.wait()
    yield Row("The chat's prompt", f"{prompt:.0f} ms", f"its two imports {imports:.0f} ms", prompt / imports, 1.5)
