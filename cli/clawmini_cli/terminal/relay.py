"""Running a sandboxed program for the user on a pseudo-terminal of its own.

With the user's terminal itself, the program could type into their shell, or go on reading their keys.
"""

import codecs
import contextlib
import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import termios
import threading
import tty
from collections.abc import Iterator
from pathlib import Path

from clawmini.sandbox.runner import Launch

_CTRL_C, _CTRL_D = b"\x03", b"\x04"
_POLL_SECONDS = 0.1
_LONGEST_SEQUENCE = 8192
_MOST_LEFT_TO_READ = 64
# Colours, the cursor, erasing and modes. Not the sequences that set the clipboard or the title, or that change
# how keys are sent, after which Ctrl-C would not be recognised.
_DRAWING = r"\x1b\[[0-9;:]*[A-MPSTXdfmr@]|\x1b\[\?(?:7|25|1049|2004|2026)[hl]|\x1b\[6n|\x1b[78M]"
_OTHER = r"\x1b\[[ -?]*[@-~]|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]"
_CONTROLS = re.compile(rf"({_DRAWING})|{_OTHER}|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_UNFINISHED = re.compile(r"\x1b(?:\[[ -?]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z")
AS_IT_WAS = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?2004l\x1b[?2026l"


class OnlyDrawing:
    """Lets text and the sequences that draw it through, wherever the reads happen to cut them."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        written, self._held = self._held + self._decoder.decode(data), ""
        if (unfinished := _UNFINISHED.search(written)) and len(unfinished[0]) < _LONGEST_SEQUENCE:
            written, self._held = written[: unfinished.start()], unfinished[0]
        return _CONTROLS.sub(lambda found: found[1] or "", written)


def _show(shown: str) -> None:
    sys.stdout.buffer.write(shown.encode(sys.stdout.encoding, errors="replace"))
    sys.stdout.buffer.flush()


@contextlib.contextmanager
def _raw_keys() -> Iterator[None]:
    if not os.isatty(0):
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        with contextlib.suppress(OSError, termios.error):  # The terminal may be gone.
            termios.tcsetattr(0, termios.TCSAFLUSH, before)  # A code that was pasted late must not reach the shell.
            _show(AS_IT_WAS)


def _pump(process: subprocess.Popen[bytes], ours: int, given_up: threading.Event) -> bool:
    """Until the program ends. False if the user gave up first."""
    drawing, typed = OnlyDrawing(), b""

    def show_output() -> bool:
        try:
            data = os.read(ours, 65536)
        except OSError:
            return False
        _show(drawing.feed(data))
        return bool(data)

    with selectors.SelectSelector() as selector:  # The only kind that takes a file as standard input.
        for descriptor in (0, ours):
            selector.register(descriptor, selectors.EVENT_READ)
        while process.poll() is None:
            if given_up.is_set():
                return False
            if any(key.fd == 0 for key, _ in selector.select(_POLL_SECONDS)):
                keys = os.read(0, 4096)
                if _CTRL_C in keys or (not keys and os.isatty(0)):
                    return False
                if not keys:
                    selector.unregister(0)
                typed += keys or _CTRL_D
            with contextlib.suppress(BlockingIOError):
                typed = typed[os.write(ours, typed) :]
            show_output()
    for _ in range(_MOST_LEFT_TO_READ):
        if not show_output():
            break
    return True


def run(launch: Launch, directory: Path, given_up: threading.Event) -> int | None:
    """The program's exit code, or None after Ctrl-C or once `given_up` is set. This blocks."""
    with contextlib.ExitStack() as stack:
        ours, theirs = os.openpty()
        for descriptor in (ours, theirs):
            stack.callback(os.close, descriptor)
        os.set_blocking(ours, False)
        termios.tcsetwinsize(ours, termios.tcgetwinsize(1) if os.isatty(1) else (24, 80))
        hidden = stack.enter_context(tempfile.NamedTemporaryFile(buffering=0))
        hidden.write(launch.hidden or b"")
        stack.enter_context(_raw_keys())
        process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@" 3<"$0"', hidden.name, *launch.argv],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=directory,
            env=launch.env,
            start_new_session=True,
        )
        try:
            return process.returncode if _pump(process, ours, given_up) else None
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
