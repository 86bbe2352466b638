"""What the parts of the terminal chat share: the input line, the transcript above it, and errands to the server."""

import asyncio
import contextlib
import queue
import sys
from collections.abc import Callable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.utils import get_cwidth

from clawmini.core import text
from clawmini_cli.terminal.conversation import Conversation
from clawmini_cli.terminal.painting import Painter

_ROWS_ABOVE_THE_LINE = 8


class Window:
    """It belongs to the event loop's thread. Other threads wait for the server, and report through `soon`."""

    def __init__(self, conversation: Conversation, session: PromptSession[None]) -> None:
        self.conversation = conversation
        self.painter = Painter()
        self.app = session.app
        self.buffer = session.default_buffer
        self.loop = asyncio.new_event_loop()
        self.errands: queue.Queue[Callable[[], object]] = queue.Queue()
        self._is_holding = False
        self._held = ""

    def soon(self, call: Callable[..., object], *args: object) -> None:
        self.loop.call_soon_threadsafe(call, *args)

    def _wipe_prompt(self) -> None:
        self.app.renderer.erase()
        self.app.output.enable_bracketed_paste()
        self.app.output.flush()
        self.app.invalidate()

    def write(self, painted: str) -> None:
        """Above the prompt. The terminal stays raw meanwhile, so keys are neither echoed nor turned into signals."""
        self._held += painted
        if self._is_holding or not self._held:
            return
        if self.app.is_running:
            self._wipe_prompt()
        sys.stdout.buffer.write(self._held.encode(sys.stdout.encoding, errors="backslashreplace"))
        sys.stdout.buffer.flush()
        self._held = ""

    def note(self, said: str) -> None:
        self.write(self.painter.note(said))

    def complain(self, problem: str) -> None:
        self.write(self.painter.problem(problem))

    @contextlib.contextmanager
    def holding_output(self) -> Iterator[None]:
        self._is_holding = True
        try:
            yield
        finally:
            self._is_holding = False
            self.write("")

    @contextlib.contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """For a program that has the terminal while the event loop stands still."""
        self.app.renderer.erase()
        self.app.output.disable_bracketed_paste()
        self.app.output.flush()
        yield
        self._wipe_prompt()

    def can_show(self, command: str) -> bool:
        """Whether the input line would show all of it at once, so that nothing unseen can run from there."""
        size = self.app.output.get_size()
        rows = sum((get_cwidth(row.expandtabs(2)) + 4) // max(1, size.columns - 2) + 1 for row in command.split("\n"))
        return text.shows_whole(command) and rows <= max(1, size.rows - _ROWS_ABOVE_THE_LINE)
