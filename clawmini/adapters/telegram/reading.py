"""Telling apart, in a message, what the user typed, what they quote, and what they attach."""

import functools
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from itertools import groupby

from clawmini.adapters import pairing
from clawmini.adapters.platform import COMMANDS, Attachment, Heard, Quote
from clawmini.adapters.telegram.updates import Entity, File, Message, Party

_COMMAND = re.compile(r"/([\w-]+)(?:@(\w+))?(?!\S)", re.ASCII)


@dataclass(frozen=True)
class Reader:
    bot: Party
    download: Callable[[str, int], Awaitable[bytes]]

    def heard(self, bundle: list[Message]) -> Heard | None:
        albums = groupby(bundle, key=lambda message: message.media_group_id or message.message_id)
        if not (parts := [part for _, album in albums if (part := self._part(list(album)))]):
            return None
        return replace(
            parts[0],  # Only the first can be the user's own.
            id=parts[-1].id,
            quotes=tuple(quote for part in parts for quote in part.quotes),
            attachments=tuple(file for part in parts for file in part.attachments),
        )

    def _part(self, album: list[Message]) -> Heard | None:
        """One message, or an album's. None for what only Telegram says, and for another bot's command."""
        first = album[0]
        words = "\n\n".join(filter(None, map(_words, album)))
        extras = list(filter(None, map(_described, album)))
        quotes = self._replied(first)
        addresses_bot = bool(first.replied and first.replied.sender.id == self.bot.id)
        if source := first.forward_origin.party if first.forward_origin else first.via_bot:
            if said := "\n\n".join(filter(None, [words, *extras])) or _file_names(first):
                quotes.append(Quote(said, _name(source, first), is_forwarded=True))
            words, extras = "", []
        words, mentions = re.subn(rf"(?i)(?<![^\s(])@{re.escape(self.bot.username)}\b[,:]? ?", "", words)
        if command := _COMMAND.match(words := words.strip()):
            if command[2] and command[2].lower() != self.bot.username.lower():
                return None
            words = _command(command[1], words[command.end() :])
        attachments = tuple(
            Attachment(name, file.file_size, functools.partial(self.download, file.file_id), file is message.voice)
            for message in album
            for name, file in _files(message)
        )
        if not (words or mentions or extras or attachments or (source and quotes)):
            return None
        return Heard(
            id=f"{self.bot.id}-{album[-1].message_id}",  # Another bot counts from 1 again, in the same channel.
            channel=first.channel,
            author=str(first.sender.id),
            text=words,
            is_direct=first.chat.type == "private",
            addresses_bot=addresses_bot or bool(mentions or command),
            quotes=(*quotes, *map(Quote, extras)),
            attachments=attachments,
        )

    def _replied(self, message: Message) -> list[Quote]:
        other = message.replied or message.external_reply
        if other is None:
            return []
        origin = other.forward_origin or other.origin
        said = message.quote.text if message.quote else _words(other) or _described(other) or _file_names(other)
        return [Quote(said, _name(origin.party if origin else other.sender, message))] if said else []


def _command(name: str, rest: str) -> str:
    """Whoever made the link that the user opened chose what follows /start, so it is never passed on as text."""
    if (as_written := name.replace("_", "-")) in COMMANDS:  # The menu cannot have hyphens.
        name = as_written
    if name != "start":
        return f"/{name}{rest}"
    return rest.strip() if pairing.is_code(rest) else "/help"


def _name(party: Party, message: Message) -> str:
    return "" if party.id == message.sender.id else party.name or "somebody"


def _words(message: Message) -> str:
    """The text, with the Markdown that Telegram took out put back, where it carries meaning."""
    text, entities = (message.text, message.entities) if message.text else (message.caption, message.caption_entities)
    if _COMMAND.match(text) and all(entity.offset or entity.type == "bot_command" for entity in entities):
        return text  # Its arguments may have been pasted from code.
    units, written, done = text.encode("utf-16-le"), [], 0
    for entity in sorted(entities, key=lambda entity: (entity.offset, -entity.length)):
        start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
        inner = units[start:end].decode("utf-16-le", "replace")
        if start >= done and (marked := _marked(entity, inner)) != inner:
            written += [units[done:start].decode("utf-16-le", "replace"), marked]
            done = end
    return "".join(written) + units[done:].decode("utf-16-le", "replace")


def _marked(entity: Entity, inner: str) -> str:
    match entity.type:
        case "text_link":
            return f"[{inner}]({entity.url})"
        case "code":
            return f"`{inner}`"
        case "pre":
            return f"```{entity.language}\n{inner.removesuffix(chr(10))}\n```"
        case "blockquote" | "expandable_blockquote":
            return "".join(f"> {line}" for line in inner.splitlines(keepends=True))
    return inner


def _files(message: Message) -> list[tuple[str, File]]:
    """A photo comes in several sizes, the largest last, and an animation once more as a document."""
    kinds = {
        "photo.jpg": message.photo[-1] if message.photo else None,
        "animation.mp4": message.animation,
        "audio.mp3": message.audio,
        "video.mp4": message.video,
        "video-note.mp4": message.video_note,
        "voice.ogg": message.voice,
        "file": message.document,
    }
    return [(file.file_name or name, file) for name, file in kinds.items() if file][:1]


def _file_names(message: Message) -> str:
    return " ".join(f"[{name}]" for name, _ in _files(message))


def _described(message: Message) -> str:
    """What is neither text nor a file, in words."""

    def line(kind: str, found: dict[str, object], *keys: str) -> str:
        return f"[{kind}: {', '.join(str(found[key]) for key in keys if key in found)}]"

    if message.location:
        return line("Location", {**message.venue, **message.location}, "title", "address", "latitude", "longitude")
    if message.contact:
        return line("Contact", message.contact, "first_name", "last_name", "phone_number")
    if message.sticker:
        return line("Sticker", message.sticker, "emoji")
    if message.dice:
        return line("Dice", message.dice, "emoji", "value")
    if listing := message.poll or message.checklist:
        rows = [f"- {row.get('text', '')}" for row in listing.get("options") or listing.get("tasks") or ()]
        return "\n".join([line("Poll" if message.poll else "Checklist", listing, "question", "title"), *rows])
    if any(kind is not None for kind in (message.game, message.paid_media, message.story)):
        return "[A game, a story or paid media, which a bot cannot read]"
    return ""
