"""A program on a real pseudo-terminal, with keys going in and text coming out."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import termios
import threading
import time

from tests.support import warm_start
from tests.support.installation import CLAWMINI
from tests.support.processes import eventually, kill, tree

ENTER, LEFT, RIGHT, UP, TAB, CTRL_C, CTRL_D = "\r", "\x1b[D", "\x1b[C", "\x1b[A", "\t", "\x03", "\x04"

# A suite that a script started in the background ignores Ctrl-C, and would pass that on.
_ON_ITS_TERMINAL = (
    "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    "os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"
)
_REDRAW_SECONDS = 0.25
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\r")


class Terminal:
    def __init__(self, command, cwd, env, columns=80):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, columns))
        options = {"cwd": cwd, "env": {**env, "TERM": "xterm-256color"}, "stdin": slave}
        if command[0] == CLAWMINI and warm_start.can_fork(env):
            self.process = warm_start.start(command, stdout=slave, stderr=slave, start_new_session=True, **options)
        else:
            launcher = (sys.executable, "-IS", "-c", _ON_ITS_TERMINAL)
            self.process = subprocess.Popen([*launcher, *map(str, command)], **options)
        os.close(slave)
        self.raw = b""
        self.draws_changes = False
        self._seen = 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._master, 65536):
                self.raw += data

    @property
    def text(self):
        """All that was written. Where the prompt was wiped, a new line begins."""
        return _CONTROL.sub("", self.raw.decode(errors="replace").replace("\x1b[J", "\n"))

    def type(self, *keys):
        os.write(self._master, "".join(keys).encode())

    def type_hidden(self, line):
        """What is typed before the echo is off would be shown, or thrown away."""
        eventually(lambda: not termios.tcgetattr(self._master)[3] & termios.ECHO)
        self.type(line, ENTER)

    def _find(self, pattern):
        return re.compile(pattern, re.MULTILINE).search(self.text, self._seen)

    def expect(self, pattern, seconds=30, keys=""):
        """Wait for a match that comes after the last one, pressing `keys` meanwhile.

        The chat writes only the characters of its prompt that have changed, so it is also made to draw all of it.
        """
        drawn_at = time.monotonic()

        def look():
            nonlocal drawn_at
            if not (found := self._find(pattern)) and time.monotonic() - drawn_at > _REDRAW_SECONDS:
                drawn_at = time.monotonic()
                if self.draws_changes:
                    self.process.send_signal(signal.SIGWINCH)
                if keys:
                    self.type(keys)
            return found

        try:
            found = eventually(look, seconds)
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.text[self._seen :][-3000:]}") from None
        self._seen = found.end()
        return found

    def pick(self, choice):
        """A new card ignores the arrows for a moment, so the first is pressed until it counts."""
        self._seen = len(self.text)
        eventually(lambda: self.type(LEFT) or self._find(r"\[View\]"))
        self.type(RIGHT * ("View", "Approve", "Reject", "Edit", "Later").index(choice))

    def choose(self, choice):
        self.pick(choice)
        self.type(ENTER)

    def answer_menu(self, question, label):
        menu = self.expect(rf"{question}[\s\S]*?^Number")[0]
        self.type(re.search(rf"(\d+)\. .*{label}", menu)[1], ENTER)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            kill(*tree(self.process.pid))
        self.process.wait()
        self._reader.join(5)
        os.close(self._master)
        assert "Traceback" not in self.text, self.text
        assert "Unhandled exception" not in self.text, self.text
