"""A chat's events as the steps of a replay. They are folded as the live system folds them, and need no workspace."""

from datetime import tzinfo

from clawmini.core.events import Record
from clawmini.core.state import Chat, evolve
from clawmini.service.auditing.inquiry import wording
from clawmini.service.auditing.inquiry.wording import Json


class Player:
    def __init__(self, chat: Chat, zone: tzinfo) -> None:
        self._chat = chat
        self._zone = zone

    def step(self, record: Record, content: Json | None, problem: str | None) -> Json:
        """The event, with all that it says as `headline` and `text`, and with the `state` that it leaves."""
        chat = self._chat = evolve(self._chat, record)
        state = {
            "running": [turn.id for turn in chat.running],
            "queued": [turn.id for turn in chat.queued],
            "requests": {request.id: request.status for request in chat.requests.values()},
        }
        described = wording.describe(record, content, problem, self._zone)
        return {**described, **wording.in_full(record, content), "state": state}
