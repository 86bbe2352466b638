"""The parts of the Bot API's updates that are read."""

from typing import Any

from msgspec import Struct, field


class Party(Struct):
    """A user or a chat."""

    id: int = 0
    type: str = ""
    is_bot: bool = False
    first_name: str = ""
    last_name: str = ""
    title: str = ""
    username: str = ""

    @property
    def name(self) -> str:
        return self.title or f"{self.first_name} {self.last_name}".strip() or self.username


class Entity(Struct):
    type: str
    offset: int
    length: int
    url: str = ""
    language: str = ""
    user: Party | None = None


class File(Struct):
    file_id: str
    file_name: str = ""
    file_size: int = 0


class Origin(Struct):
    sender_user: Party | None = None
    sender_user_name: str = ""
    sender_chat: Party | None = None
    chat: Party | None = None

    @property
    def party(self) -> Party:
        return self.sender_user or self.sender_chat or self.chat or Party(first_name=self.sender_user_name)


class Excerpt(Struct):
    text: str = ""


class Message(Struct):
    message_id: int = 0
    date: int = 0
    chat: Party = field(default_factory=Party)
    sender: Party = field(name="from", default_factory=Party)
    message_thread_id: int = 0
    is_topic_message: bool = False
    media_group_id: str = ""
    migrate_to_chat_id: int = 0
    migrate_from_chat_id: int = 0
    forum_topic_created: Any = None

    text: str = ""
    entities: list[Entity] = []
    caption: str = ""
    caption_entities: list[Entity] = []

    forward_origin: Origin | None = None
    via_bot: Party | None = None
    reply_to_message: "Message | None" = None
    external_reply: "Message | None" = None
    origin: Origin | None = None  # Of an external reply.
    quote: Excerpt | None = None

    photo: list[File] = []
    animation: File | None = None
    audio: File | None = None
    document: File | None = None
    video: File | None = None
    video_note: File | None = None
    voice: File | None = None

    contact: dict[str, Any] = {}
    dice: dict[str, Any] = {}
    location: dict[str, Any] = {}
    poll: dict[str, Any] = {}
    sticker: dict[str, Any] = {}
    venue: dict[str, Any] = {}
    checklist: dict[str, Any] = {}
    game: Any = None
    paid_media: Any = None
    story: Any = None

    @property
    def channel(self) -> str:
        """Outside forums, a chain of replies has a thread id too."""
        return f"{self.chat.id}:{self.message_thread_id}" if self.is_topic_message else str(self.chat.id)

    @property
    def replied(self) -> "Message | None":
        """Telegram makes each message in a topic a reply to the topic's creation."""
        replied = self.reply_to_message
        return replied if replied and replied.forum_topic_created is None else None


class ButtonPress(Struct):
    id: str
    sender: Party = field(name="from")
    message: Message | None = None
    data: str = ""


class Update(Struct):
    update_id: int
    message: Message | None = None
    callback_query: ButtonPress | None = None


def address(channel: str) -> tuple[int, int | None]:
    """A channel's chat and topic."""
    chat, _, topic = channel.partition(":")
    return int(chat), int(topic) if topic else None
