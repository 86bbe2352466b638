"""What passes between the kit and one platform. Every id here is the platform's own, as text."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from clawmini.core import commands

Style = Literal["markdown", "literal", "card"]
Choice = Literal["approve", "session", "timed", "always", "reject"]

NOTE_CHARACTERS = 80
CARD_LINE_CHARACTERS = 250

# For menus and /help. name: (arguments, what it does)
COMMANDS = {
    **{name: (arguments, purpose.replace("`", "")) for name, (arguments, purpose) in commands.COMMANDS.items()},
    "chat": ("[ID]", "Show a chat here, or list the chats"),
    "agent": ("[ID]", "Start a new chat with an agent here, or list the agents"),
    "show": ("[KIND]", "Show a kind of message that is hidden"),
    "hide": ("[KIND]", "Hide a kind of message"),
    "debug": ("[N]", "Show the last hidden messages"),
}


class Trouble(Exception):
    """Its text is for the user: it names the cause and the fix, and never holds the token."""


class Passing(Trouble):
    """The platform certainly did not take this, and may do so later: no sooner than in `wait` seconds."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Unanswered(Passing):
    """The platform may have taken this."""


class Declined(Trouble):
    """The platform will never take this one call, as for a channel that is gone. Others may work."""


class Fatal(Trouble):
    """Nothing works until the user has done something, as with a wrong token."""


@dataclass(frozen=True)
class Upload:
    """`source` is the bytes themselves, or a file of ours that holds them."""

    name: str
    source: bytes | Path


@dataclass(frozen=True)
class Card:
    """There is a button for each of the `choices`, and a way to give a reason with "reject".

    The button for "approve" reads `verb`, and "timed" is for one hour.
    `title` and `status` are plain text, of up to CARD_LINE_CHARACTERS each.
    """

    request: str
    chat: str
    title: str
    status: str
    choices: tuple[Choice, ...]
    verb: str = "Approve"


@dataclass(frozen=True)
class Post:
    """One message. `text` is a piece that `Platform.split` gave for this `style`, and may be empty beside a file.

    Text that is not Markdown must show character for character. Of a card's pieces, only the last has the `card`.
    `note` is a plain line of up to NOTE_CHARACTERS that stands above the text. `key` has up to 25 characters, and is
    the same for each try of one piece. A `quiet` post makes no sound.
    """

    text: str
    style: Style = "markdown"
    note: str = ""
    file: Upload | None = None
    card: Card | None = None
    key: str = ""
    quiet: bool = False


@dataclass(frozen=True)
class Attachment:
    """`size` is what the platform claims, or 0. `fetch` gets the most bytes to read, and raises Trouble or TooLarge."""

    name: str
    size: int
    fetch: Callable[[int], Awaitable[bytes]]
    is_voice: bool = False


@dataclass(frozen=True)
class Quote:
    """Text that is replied to or forwarded. `author` is a name to show, and empty for the user's own words."""

    text: str
    author: str = ""
    is_forwarded: bool = False


@dataclass(frozen=True)
class Heard:
    """A message. `text` is only what its author typed, without a mention of the bot.

    Within a channel, later messages have higher ids. A registered command is no message that history could give
    again, so it is not `in_history`. A message `addresses_bot` by a mention, a reply to it, or a registered command.
    """

    id: str
    channel: str
    author: str
    text: str
    is_direct: bool
    addresses_bot: bool = False
    quotes: tuple[Quote, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    in_history: bool = True


@dataclass(frozen=True)
class Press:
    """`chat` is None where the button does not name one."""

    author: str
    request: str
    chat: str | None
    choice: Choice
    reason: str = ""


class Ear(Protocol):
    """The kit, as a platform sees it. It checks the author itself, so nothing rests on a platform doing that."""

    def is_user(self, author: str) -> bool: ...

    def connected(self) -> None:
        """Say so after each connection, also one that a library made again by itself."""

    def disconnected(self, cause: str) -> None:
        """Say so where a library connects again by itself, so that `listen` does not end."""

    async def marks(self) -> tuple[Mapping[str, str], int]:
        """For catching up: each known channel's last message, or "", and the time in ms of the first start ever."""

    async def moved(self, old: str, new: str) -> None:
        """The platform gave a channel a new id. If the old one has a chat, the new one takes it over."""

    async def hear(self, heard: Heard) -> None:
        """Return once the message is on disk or needs nothing, however long Redis is away. A repeat does nothing."""

    async def press(self, press: Press) -> str:
        """Return a plain line for the one who pressed. The kit updates the card."""


class Platform(Protocol):
    """A method that talks to the platform raises only Trouble. It keeps to the platform's pace, but tries once."""

    typing_seconds: float  # How often the indicator must be renewed.
    file_bytes: int  # The largest upload.
    continues_activity: bool  # Whether a full activity message goes on in a new one, or drops its oldest entries.

    def split(self, text: str, style: Style) -> list[str]:
        """Pieces that each fit one post, with room left for a note and, as a card, for its title and status."""

    async def listen(self, ear: Ear) -> None:
        """Connect, catch up in order, and pass on what comes, until cancelled or Trouble. It may be called again."""

    async def send(self, channel: str, post: Post) -> str:
        """Return the new message's id."""

    async def edit(self, channel: str, message: str, post: Post) -> None: ...

    async def show_typing(self, channel: str) -> None: ...

    async def direct_channel(self) -> str:
        """The user's direct messages."""

    async def activity_channel(self, channel: str, anchor: str | None, title: str) -> str | None:
        """Where a turn's activity goes, if anywhere. `anchor` is a message in `channel` that it may hang from."""

    async def close(self) -> None: ...
