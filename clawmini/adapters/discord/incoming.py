"""The JSON of Discord's messages, as the kit hears them."""

import re
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any

from clawmini.adapters.platform import Attachment, Heard, Quote

_WRITTEN = (0, 19)  # A message and a reply. The other types are Discord's own notices, as for a pin.
_VOICE = 1 << 13
_MENTION = re.compile(r"<@[!&]?([0-9]+)> ?")


def is_written_by_person(message: dict[str, Any]) -> bool:
    return message.get("type") in _WRITTEN and not message["author"].get("bot") and not message.get("webhook_id")


def heard(
    message: dict[str, Any],
    is_direct: bool,
    bot_ids: Collection[str],
    download: Callable[[str, int], Awaitable[bytes]],
) -> Heard:
    """`bot_ids` are the bot's own and those of its roles, which Discord offers under the same name."""
    author = message["author"]["id"]
    text = _MENTION.sub(lambda mention: "" if mention[1] in bot_ids else mention[0], message["content"])
    addresses_bot = text != message["content"]
    forwarded = [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]
    quotes = [Quote(_readable(one), "someone", is_forwarded=True) for one in forwarded]
    if not forwarded and (replied := message.get("referenced_message")):
        writer = replied["author"]
        addresses_bot |= writer["id"] in bot_ids
        name = "" if writer["id"] == author else writer.get("global_name") or writer["username"]
        quotes.append(Quote(_readable(replied), name))
    attachments = [
        Attachment(file["filename"], file["size"], partial(download, file["url"]), bool(one.get("flags", 0) & _VOICE))
        for one in (message, *forwarded)
        for file in one.get("attachments", ())
    ]
    return Heard(
        message["id"],
        message["channel_id"],
        author,
        text.strip(),
        is_direct,
        addresses_bot,
        tuple(quote for quote in quotes if quote.text),
        tuple(attachments),
    )


def _readable(message: dict[str, Any]) -> str:
    """A card's words are in its embed."""
    parts = [message.get("content")]
    for embed in message.get("embeds", ()):
        if embed.get("type", "rich") == "rich":
            parts += [embed.get("author", {}).get("name"), embed.get("title"), embed.get("description")]
    return "\n".join(filter(None, parts))
