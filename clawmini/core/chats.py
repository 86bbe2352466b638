"""The rules for a chat as a whole: making it, deleting it, and going on after a loss."""

from clawmini.core import requests, turns
from clawmini.core.content import Result, Text, TurnResult
from clawmini.core.decision import Decision
from clawmini.core.events import ChatCreated, ChatDeleted, SettingsWarned
from clawmini.core.state import Chat


def create(chat: Decision[Chat]) -> None:
    if not chat.state.exists:
        chat.emit(ChatCreated())


def delete(chat: Decision[Chat]) -> None:
    if chat.state.exists:
        deleted = chat.emit(ChatDeleted())
        turns.stop(chat, deleted)
        requests.cancel_all(chat, "chat_deleted", deleted)


def warn(chat: Decision[Chat], digest: str, text: str) -> None:
    """Tell the chat of problems in the settings, once for each set of them."""
    if chat.state.warned != digest:
        chat.emit(SettingsWarned(digest), Text(text))


def recover(chat: Decision[Chat], loss: int) -> None:
    """Close all that the lost events may have moved on: an approval that seems unused may have run already."""
    requests.cancel_all(chat, "log_damaged", loss)
    error = "The log was damaged while this was running."
    for request in list(chat.state.requests.values()):
        if request.worker:
            requests.end(chat, request.id, request.worker, "unknown", Result(error=error))
    for turn in chat.state.turns.values():
        if turn.worker:
            turns.end(chat, turn.id, turn.worker, "crashed", TurnResult(error=error))
