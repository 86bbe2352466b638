"""Running what the user typed after a `!`, in their own shell, on a pseudo-terminal from which it is copied."""

import contextlib
import fcntl
import os
import pwd
import re
import select
import subprocess
import termios
import time
import tty
from collections.abc import Iterator
from typing import NamedTuple

from clawmini.core import limits
from clawmini.core.errors import Refused
from clawmini.sandbox.secrets import Secrets, StreamRedactor
from clawmini_cli.terminal.relay import AS_IT_WAS, OnlyDrawing

_POLL_SECONDS = 0.05
_MOST_LEFT_TO_READ = 64
# The server keeps less, once it has taken out the secrets that only it knows.
_KEPT_BYTES = 4 * limits.SHELL_OUTPUT_CHARACTERS
# It shows as nothing, and sets the command's output apart from that of the shell's start.
_BEGUN = b"\x1b[0;0;0;0m"
_SAY_BEGUN = r"printf '\033[0;0;0;0m'"
_FULL_SCREEN, _BACK = "\x1b[?1049h", "\x1b[?1049l"
_DRAWING = re.compile(r"\x1b\[[ -?]*[@-~]|\x1b[78M]")
_PLAIN_KEYS = "\x1b[?1l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l"


class Ran(NamedTuple):
    """`end` is the rest of an `output` whose middle was left out."""

    exit_code: int
    seconds: float
    output: str
    end: str | None


def _as_it_was_left(written: bytes | bytearray) -> str:
    """Of a row that was written over, as by a progress bar, the last version."""
    rows = written.decode(errors="replace").split("\n")
    return "\n".join(row.rstrip("\r").rpartition("\r")[2] for row in rows)


class _Copy:
    """The beginning and the end of what a terminal was sent, as plain text."""

    def __init__(self) -> None:
        self.is_full_screen = False
        self._drawing = OnlyDrawing()
        self._redactor = StreamRedactor(Secrets().including(os.environ))
        self._kept = bytearray()
        self._is_cut = False

    def add(self, data: bytes) -> None:
        for piece in re.split(r"(\x1b\[\?1049[hl])", self._drawing.feed(data)):
            if piece in (_FULL_SCREEN, _BACK):
                self.is_full_screen = piece == _FULL_SCREEN
            elif not self.is_full_screen:
                self._kept += self._redactor.feed(_DRAWING.sub("", piece).replace("\r\n", "\n").encode())
        if len(self._kept) > 2 * _KEPT_BYTES:
            del self._kept[_KEPT_BYTES:-_KEPT_BYTES]
            self._is_cut = True

    def finish(self) -> tuple[str, str | None]:
        kept = self._kept + self._redactor.finish()
        if self._is_cut:
            return _as_it_was_left(kept[:_KEPT_BYTES]), _as_it_was_left(kept[_KEPT_BYTES:])
        return _as_it_was_left(kept), None


def _show(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]


class _Line:
    """Carries keys one way, and output the other."""

    def __init__(self, ours: int) -> None:
        self.copy = _Copy()
        self._ours = ours
        self._has_begun = False
        self._is_mid_row = False
        self._typed = b""

    def _show_output(self) -> bool:
        try:
            data = os.read(self._ours, 65536)
        except OSError:
            return False
        _show(data)
        if not self._has_begun and _BEGUN in data:
            self._has_begun, self.copy, data = True, _Copy(), data.partition(_BEGUN)[2]
        self.copy.add(data)
        if visible := _DRAWING.sub("", data[-200:].decode(errors="replace")).rstrip("\r"):
            self._is_mid_row = not visible.endswith("\n")
        return True

    def carry(self, process: subprocess.Popen[bytes]) -> None:
        while process.poll() is None:
            termios.tcsetwinsize(self._ours, termios.tcgetwinsize(1))  # The system tells it only of a change.
            if 0 in select.select([0, self._ours], [], [], _POLL_SECONDS)[0] and process.poll() is None:
                if not (keys := os.read(0, 4096)):
                    raise EOFError
                self._typed += keys
            with contextlib.suppress(BlockingIOError):
                self._typed = self._typed[os.write(self._ours, self._typed) :]
            self._show_output()
        for _ in range(_MOST_LEFT_TO_READ):
            if not self._show_output():
                break
        tidy = (_BACK if self.copy.is_full_screen else "") + _PLAIN_KEYS + AS_IT_WAS
        _show((tidy + ("\r\n" if self._is_mid_row else "")).encode())


@contextlib.contextmanager
def _terminal_of_its_own() -> Iterator[tuple[int, int]]:
    ours, theirs = os.openpty()
    before = termios.tcgetattr(0)
    try:
        os.set_blocking(ours, False)
        termios.tcsetwinsize(ours, termios.tcgetwinsize(1))
        modes = termios.tcgetattr(theirs)
        modes[tty.CC][termios.VSUSP] = bytes([os.fpathconf(theirs, "PC_VDISABLE")])  # Nothing could resume it.
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        tty.setraw(0, termios.TCSANOW)
        yield ours, theirs
    finally:
        os.close(ours)  # That hangs up on whatever is left.
        os.close(theirs)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, before)


def run(command: str, directory: str, *, with_pager: bool) -> Ran:
    """It has the user's terminal until it ends. Raises EOFError if that goes away."""
    shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    env = {**os.environ, **({} if with_pager else {"PAGER": "cat", "GIT_PAGER": "cat"})}
    began = time.monotonic()
    with _terminal_of_its_own() as (ours, theirs):
        try:
            process = subprocess.Popen(
                [shell, "-i", "-c", f"{_SAY_BEGUN}\n{command}"],  # Only an interactive shell has the aliases.
                stdin=theirs,
                stdout=theirs,
                stderr=theirs,
                cwd=directory,
                env=env,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        except OSError as error:
            raise Refused(f"Nothing ran. {error.filename}: {error.strerror}. Your shell is named by SHELL.") from None
        except ValueError:
            raise Refused("Nothing ran, since a command cannot hold a NUL character. Take it out.") from None
        line = _Line(ours)
        try:
            line.carry(process)
        except (OSError, termios.error):
            raise EOFError from None
    code = process.returncode
    return Ran(128 - code if code < 0 else code, time.monotonic() - began, *line.copy.finish())
