"""A card's buttons and Reject's form. Their ids say all that a press needs, so they outlive a restart."""

import re
from typing import Any, NamedTuple

from clawmini.adapters.platform import Card, Choice

_ID_CHARACTERS = 100
_ID = re.compile(r"(?:modal_)?(approve|session|timed|always|reject)[|_]([A-Za-z0-9]+)(?:\|(.*))?")
_LOOKS: dict[Choice, tuple[str, int]] = {
    "approve": ("", 3),
    "session": ("This session", 1),
    "timed": ("One hour", 1),
    "always": ("Always", 1),
    "reject": ("Reject", 4),
}


class Button(NamedTuple):
    choice: Choice
    request: str
    chat: str | None


def _id(action: str, request: str, chat: str | None) -> str:
    full = f"{action}|{request}|{chat}"
    return full if chat and len(full) <= _ID_CHARACTERS else f"{action}|{request}"


def read(custom_id: str) -> Button | None:
    found = _ID.fullmatch(custom_id)
    return next((Button(choice, found[2], found[3] or None) for choice in _LOOKS if found and choice == found[1]), None)


def row(card: Card) -> list[dict[str, Any]]:
    buttons = [
        {"type": 2, "label": label or card.verb, "style": style, "custom_id": _id(choice, card.request, card.chat)}
        for choice, (label, style) in _LOOKS.items()
        if choice in card.choices
    ]
    return [{"type": 1, "components": buttons}] if buttons else []


def form(button: Button) -> dict[str, Any]:
    field = {"type": 4, "custom_id": "rationale", "label": "Reason (optional)", "style": 2, "required": False}
    return {
        "custom_id": _id("modal_reject", button.request, button.chat),
        "title": f"Reject {button.request}"[:45],
        "components": [{"type": 1, "components": [{**field, "max_length": 1000}]}],
    }


def reason(submitted: dict[str, Any]) -> str:
    fields = [field for row in submitted.get("components", ()) for field in row.get("components", ())]
    return " ".join(" ".join(field.get("value") or "" for field in fields).split())
