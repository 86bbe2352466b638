"""Replies that are still being written."""

from collections import deque

_KEPT_CHARACTERS = 4000
_ENDINGS_REMEMBERED = 100
_NO_REPLY = "NO_REPLY_NECESSARY"


class Drafts:
    """Pieces and transcript lines travel apart, so a piece may come after the end of its turn."""

    def __init__(self) -> None:
        self._written: dict[str, str] = {}
        self._finished: deque[str] = deque(maxlen=_ENDINGS_REMEMBERED)

    def add(self, turn: str, piece: str) -> None:
        if turn not in self._finished:
            self._written[turn] = (self._written.get(turn, "") + piece)[-_KEPT_CHARACTERS:]

    def finish(self, turn: str) -> None:
        self._written.pop(turn, None)
        self._finished.append(turn)

    def latest(self, running: list[str]) -> str:
        """That of the newest turn that has one, unless it is turning into the word for no reply."""
        written = next((self._written[turn] for turn in reversed(running) if turn in self._written), "")
        return "" if _NO_REPLY.startswith(written.strip()) or _NO_REPLY in written else written
