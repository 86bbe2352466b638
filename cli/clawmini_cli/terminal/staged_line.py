"""A staged command in the input line. It is only offered there, until a key that edits it takes it up."""

import time
from collections.abc import Callable

from prompt_toolkit.document import Document
from prompt_toolkit.key_binding import KeyPressEvent
from prompt_toolkit.keys import Keys

from clawmini_cli.terminal.desk import SETTLING_SECONDS, Desk
from clawmini_cli.terminal.edits import is_command
from clawmini_cli.terminal.window import Window

_TAKING = (Keys.Left, Keys.Right, Keys.Home, Keys.End, Keys.ControlA, Keys.ControlE, Keys.Tab, Keys.Backspace, " ")
_IGNORED = (Keys.Enter, Keys.ControlJ, Keys.SIGINT, Keys.CPRResponse)
_DECLINING = (Keys.Escape, Keys.ControlC, Keys.ControlU)


def _as_line(command: str) -> str:
    return f"! {command}" if command.startswith("!") else f"!{command}"


class StagedLine:
    """`request` outlasts its card once `is_taken`, so that its text can never run as a command of the user's own.

    `approve` gets the request, its new command if there is one, and what to call if the server refuses.
    """

    def __init__(
        self, window: Window, desk: Desk, approve: Callable[[str, str | None, Callable[[], None]], None]
    ) -> None:
        self.request: str | None = None
        self.is_taken = False
        self._window = window
        self._desk = desk
        self._approve = approve
        self._declined: set[str] = set()
        self._refused: dict[str, str] = {}
        self._changed_at = 0.0
        window.buffer.on_text_changed += lambda _: self._on_change()

    @property
    def is_offered(self) -> bool:
        return self.request is not None and not self.is_taken

    @property
    def hint(self) -> str:
        if self.is_offered:
            return f"Staged as request {self.request}: → to edit or run it, Esc for other answers"
        if self.request not in self._desk.cards:
            return f"Request {self.request} is no longer open, so this will not run. Esc clears it"
        return f"Enter runs this as request {self.request}, where its card says. Esc goes back"

    def _is_settled(self) -> bool:
        return time.monotonic() - self._changed_at >= SETTLING_SECONDS

    def _on_change(self) -> None:
        self._changed_at = time.monotonic()
        if self.request and not self._window.buffer.text:
            self.decline()

    def _line_of(self, request_id: str) -> str | None:
        card = self._desk.cards[request_id]
        if not is_command(card) or request_id in self._desk.edits:
            return None
        line = self._refused.get(request_id) or _as_line(card["args"][0])
        return line if self._window.can_show(line) else None

    def _put(self, request_id: str, line: str) -> None:
        self._window.buffer.reset(Document(line))
        self.request, self.is_taken, self._changed_at = request_id, False, time.monotonic()
        self._window.app.invalidate()

    def _withdraw(self) -> None:
        self.request, self.is_taken, self._changed_at = None, False, time.monotonic()
        self._window.buffer.reset()
        self._window.app.invalidate()

    def decline(self) -> None:
        if self.request:
            self._declined.add(self.request)
            self._withdraw()

    def follow_the_desk(self) -> None:
        """Offer the front card's command, if the user is doing nothing else with the line."""
        desk, window = self._desk, self._window
        if self.is_offered and self.request != desk.front:
            self._withdraw()
        if not desk.front or desk.front in self._declined or self.request or not window.app.is_running:
            return
        is_in_use = window.buffer.text or desk.picked or desk.rejecting or window.app.layout.is_searching
        if not is_in_use and self._is_settled() and (line := self._line_of(desk.front)):
            self._put(desk.front, line)

    def take_up(self, request_id: str) -> bool:
        """Whether the line can have it."""
        if line := self._line_of(request_id):
            self._put(request_id, line)
            self.is_taken = True
        return bool(line)

    def on_key_while_offered(self, event: KeyPressEvent) -> None:
        pressed = event.key_sequence[0]
        if pressed.key in _IGNORED:
            return
        if pressed.key in _DECLINING:
            self.decline()
        elif pressed.key not in _TAKING:
            self._withdraw()
        elif self._is_settled():
            self.is_taken = True
        else:
            if pressed.key == Keys.Backspace:  # It may still be held down, from emptying the line.
                self._changed_at = time.monotonic()
            return
        if pressed.key not in (Keys.Escape, Keys.Tab):
            event.key_processor.feed(pressed, first=True)

    def on_enter(self, line: str) -> None:
        request_id, card = self.request, self._desk.cards.get(self.request or "")
        if not (request_id and card):
            return self._window.complain(
                f"Request {request_id} is no longer open, so nothing ran. Esc clears the line."
            )
        if line.startswith("!!") or not line.startswith("!") or not line[1:].strip():
            return self._window.complain(
                "A staged command stands after one !, since its request is logged. Esc clears the line."
            )

        def offer_again() -> None:
            self._refused[request_id] = line
            self._declined.discard(request_id)

        self.decline()
        is_edited = line.strip() != _as_line(card["args"][0]).strip()
        return self._approve(request_id, line[1:].lstrip() if is_edited else None, offer_again)
