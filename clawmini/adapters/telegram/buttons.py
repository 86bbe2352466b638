"""A card's buttons. All that a press or a reason needs is in Telegram's own messages, so both outlive a restart."""

import re
from typing import Any, get_args

from clawmini.adapters.platform import Card, Choice
from clawmini.adapters.telegram.updates import Message

ASK_FOR_REASON = "reason"
CHOICES: dict[str, Choice] = {choice: choice for choice in get_args(Choice)}
_DATA_BYTES = 64
_QUESTION = "Why do you reject request {}? Reply to this message. It stays open until then."
_OUR_MARK = "underline"  # No post is ever rendered with it, so an agent cannot imitate the question.
_ASKED = re.compile(re.escape(_QUESTION).replace(r"\{\}", r"(\S+)"))


def keyboard(card: Card | None) -> dict[str, Any] | None:
    if card is None or not card.choices:
        return None

    def button(label: str, action: str) -> dict[str, str]:
        data = f"{action}|{card.request}|{card.chat}"
        return {"text": label, "callback_data": data if len(data.encode()) <= _DATA_BYTES else data.rpartition("|")[0]}

    labels = {"approve": card.verb, "session": "This session", "timed": "One hour", "always": "Always allow"}
    rows = [[button(label, action) for action, label in labels.items() if action in card.choices]]
    if "reject" in card.choices:
        rows.append([button("Reject", "reject"), button("Reject with a reason", ASK_FOR_REASON)])
    return {"inline_keyboard": [row for row in rows if row]}


def read(data: str) -> tuple[str, str, str | None]:
    """The action, the request, and its chat if there was room for it."""
    action, request, chat, *_ = *data.split("|"), "", ""
    return action, request, chat or None


def question(request: str) -> dict[str, Any]:
    markup = {"force_reply": True, "input_field_placeholder": "Your reason"}
    mark = {"type": _OUR_MARK, "offset": 0, "length": _QUESTION.index(" {}")}
    return {"text": _QUESTION.format(request), "entities": [mark], "reply_markup": markup}


def request_asked_about(ours: Message) -> str | None:
    found = _ASKED.fullmatch(ours.text)
    return found[1] if found and any(entity.type == _OUR_MARK for entity in ours.entities) else None
