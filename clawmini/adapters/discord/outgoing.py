"""Posts as the JSON of Discord's messages."""

from typing import Any

from clawmini.adapters.discord import buttons, markup
from clawmini.adapters.platform import NOTE_CHARACTERS, Card, Post, Style
from clawmini.adapters.splitting import split_literal, split_markdown, utf16_units

NO_MENTIONS: dict[str, Any] = {"allowed_mentions": {"parse": [], "replied_user": False}}

_RESERVED = 2 * NOTE_CHARACTERS + len("-# \n") + len(markup.fenced(""))
_CONTENT_ROOM = 2000 - _RESERVED
_EMBED_ROOM = 4096 - _RESERVED
_OPEN_COLOUR, _CLOSED_COLOUR = 0xF0B232, 0x80848E


def split(text: str, style: Style) -> list[str]:
    if style == "markdown":
        return split_markdown(markup.from_markdown(text), _CONTENT_ROOM, utf16_units)
    room = _EMBED_ROOM if style == "card" else _CONTENT_ROOM
    return split_literal(text, room, lambda piece: utf16_units(piece) + piece.count("`"))


def message(post: Post) -> dict[str, Any]:
    if post.style != "card":
        text = post.text if post.style == "markdown" else _literal(post.text)
        return {"content": _noted(post.note, text), **NO_MENTIONS}
    # With no content beside it, an embed that the channel forbids is refused and not silently left out.
    embed: dict[str, Any] = {"description": _noted(post.note, post.text and markup.fenced(post.text))}
    if card := post.card:
        embed["color"] = _OPEN_COLOUR if card.choices else _CLOSED_COLOUR
        # Unlike an embed's title, these two are never read as Markdown.
        embed |= {"author": {"name": card.title}} if card.title else {}
        embed |= {"footer": {"text": card.status}} if card.status else {}
    return {"content": "", "embeds": [embed], "components": buttons.row(card) if card else [], **NO_MENTIONS}


def plain_card(card: Card) -> dict[str, Any]:
    """What follows a card's text where embeds are forbidden."""
    lines = "\n".join(markup.escaped(line) for line in (card.title, card.status))
    return {"content": lines, "components": buttons.row(card), **NO_MENTIONS}


def _noted(note: str, text: str) -> str:
    return f"-# {markup.escaped(note)}\n{text}" if note else text


def _literal(text: str) -> str:
    """Only a code block keeps white space, but a plain line reads better without one."""
    line = markup.escaped(text)
    is_plain = text == " ".join(text.split()) and utf16_units(line) <= _CONTENT_ROOM
    return line if is_plain else markup.fenced(text)
