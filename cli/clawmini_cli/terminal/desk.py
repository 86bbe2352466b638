"""The cards that wait for an answer. One is in front at a time, so a choice can only be about the last card shown."""

import time

from clawmini_cli.terminal.conversation import Line
from clawmini_cli.terminal.edits import Edit

SCOPES = {"Once": "once", "This session": "session", "One hour": "timed", "Always": "always"}

# Keys that were meant for one card must not land on another that has just taken its place.
SETTLING_SECONDS = 0.5


class Desk:
    """No choice is picked until an arrow key picks it, so neither text nor Enter can answer a card."""

    def __init__(self) -> None:
        self.cards: dict[str, Line] = {}
        self.put_off: set[str] = set()
        self.front: str | None = None
        self.picked: str | None = None
        self.edits: dict[str, Edit] = {}
        # It outlasts its card, so that the rest of a reason is never sent to the agent as a message.
        self.rejecting: str | None = None
        self._shown_at = 0.0

    @property
    def waiting(self) -> list[str]:
        return [request_id for request_id in self.cards if request_id not in self.put_off]

    @property
    def choices(self) -> tuple[str, ...]:
        """One stray arrow key never approves: it picks View, or else Later."""
        card = self.cards[self.front] if self.front else {}
        if scopes := card.get("scopes"):
            return (*(label for label, scope in SCOPES.items() if scope in scopes), "Reject", "Later")
        edit = ("Edit",) if card.get("editable", True) else ()
        return ("View", card.get("verb", "Approve"), "Reject", *edit, "Later")

    def remove(self, request_id: str) -> None:
        self.cards.pop(request_id, None)
        self.put_off.discard(request_id)
        self.edits.pop(request_id, None)

    def as_edited(self, request_id: str, card: str) -> str:
        return self.edits[request_id].card(card) if request_id in self.edits else card

    def advance(self) -> Line | None:
        """The card that has now come to the front, if that has changed."""
        if self.front in self.waiting:
            return None
        self.front = next(iter(self.waiting), None)
        self.picked = None
        self._shown_at = time.monotonic()
        return self.cards[self.front] if self.front else None

    def move(self, step: int) -> None:
        if time.monotonic() - self._shown_at >= SETTLING_SECONDS:
            choices = self.choices
            first = choices.index("View" if "View" in choices else "Later")
            place = choices.index(self.picked) + step if self.picked else first
            self.picked = choices[max(0, min(place, len(choices) - 1))]
