"""An adapter's config.json, and the channel map that its state.json may hold."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from clawmini.config import documents
from clawmini.config.documents import Document
from clawmini.config.reader import Reader
from clawmini.config.schema import Section
from clawmini.config.validation import validate
from clawmini.config.workspace import Workspace, check_chat_id
from clawmini.core import limits
from clawmini.core.errors import Refused, SettingsError
from clawmini.core.events import Binding, ChannelMapRead
from clawmini.core.roles import ADAPTERS

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_TOKEN = re.compile(r"[\w.:-]+", re.ASCII)


class ThreadLog(Section, frozen=True):
    max_tool_preview: Annotated[int, Meta(ge=1)] = 400
    """The characters shown of one tool call."""
    max_log_message_chars: Annotated[int, Meta(ge=100)] = 1800
    """The characters in one message of the activity log."""
    edit_debounce_ms: Annotated[int, Meta(ge=0, le=60_000)] = 1000
    """How long changes are gathered for one edit of that message."""


class Visibility(Section, frozen=True):
    threads: bool = True
    """`false` drops activity."""
    thread_log: ThreadLog = msgspec.field(default_factory=ThreadLog)
    """How activity is shown."""
    jobs: Literal["silent", "header"] = "silent"
    """`header` posts a job's id when it fires, and hangs its activity there."""


class AdapterFile(Section, frozen=True):
    bot_token: str
    """The token, or `"$NAME"` to take it from that variable of the server."""
    authorized_user_id: str | int
    """Your numeric id. Nobody else is heard, and nothing of theirs is logged."""
    chat_id: str | None = None
    """The chat that is always shown, and bound by your first message. By default `default` on Discord, and the default
    chat on Telegram."""
    max_attachment_size_mb: Annotated[float, Meta(gt=0)] = msgspec.field(name="maxAttachmentSizeMB", default=25)
    """A larger file is left out. You are told, and the text arrives. The default is also the most."""
    require_mention: bool = False
    """Outside direct messages, act only on a mention, a reply to the bot or a menu command."""
    visibility: Visibility = msgspec.field(default_factory=Visibility)
    """What is shown besides replies and cards."""
    api_base: str | None = None
    """Another address for the platform's API."""
    paused: bool = False
    """The adapter does not run. `clawmini adapters pause NAME` sets it, and `restart` clears it."""


@dataclass(frozen=True)
class AdapterSettings:
    """`saved_at` makes a file that was saved again differ, which is the sign to try again after a lasting failure."""

    name: str
    file: AdapterFile = field(repr=False)
    saved_at: int

    @property
    def user(self) -> str:
        return str(self.file.authorized_user_id).strip()

    def home(self, default_chat: str) -> str:
        """The chat that is always shown. For Discord, the TypeScript clawmini's default holds."""
        return self.file.chat_id or ("default" if self.name == "discord" else default_chat)

    @property
    def attachment_bytes(self) -> int:
        return int(min(self.file.max_attachment_size_mb * limits.MIB, limits.ATTACHMENT_BYTES))

    @property
    def token(self) -> str:
        """Empty if it is to come from a variable that this process lacks: only the adapter's own needs it."""
        return resolve_token(self.file.bot_token)

    @property
    def token_variable(self) -> str | None:
        found = _VARIABLE.fullmatch(self.file.bot_token.strip())
        return (found[1] or found[2]) if found else None


def resolve_token(written: str) -> str:
    found = _VARIABLE.fullmatch(written.strip())
    return (os.environ.get(found[1] or found[2], "") if found else written).strip()


def token_problem(written: str) -> str | None:
    if not (token := resolve_token(written)) and _VARIABLE.fullmatch(written.strip()):
        return f"the variable {written.strip()} is not set. Set it where the server starts."
    return None if _TOKEN.fullmatch(token) else "this is no bot token. Paste the token alone, or name a $VARIABLE."


def _load(reader: Reader, name: str) -> AdapterSettings | None:
    document = reader.document(reader.workspace.adapter_file(name))
    if document is None:
        return None
    try:
        file = validate(document, AdapterFile, reader.warn)
    except SettingsError as error:  # It may quote the value that it found.
        raise SettingsError(re.sub(r"(at botToken: )found .*?\. Write", r"\1write", str(error))) from None
    try:
        settings = AdapterSettings(name, file, document.path.stat().st_mtime_ns)
    except FileNotFoundError:  # It was removed just now.
        return None
    if not re.fullmatch(r"[0-9]+", settings.user):
        fix = f"this must be your numeric user id. `clawmini adapters add {name}` finds it for you."
        raise document.error(("authorizedUserId",), fix)
    if not _VARIABLE.fullmatch(file.bot_token.strip()) and (problem := token_problem(file.bot_token)):
        raise document.error(("botToken",), problem)
    if file.chat_id:
        _check_chat(document, ("chatId",), file.chat_id)
    return settings


def _check_chat(document: Document, key: tuple[str, ...], chat_id: str) -> None:
    try:
        check_chat_id(chat_id)
    except Refused as error:
        raise document.error(key, str(error)) from None


def load_adapters(reader: Reader) -> tuple[dict[str, AdapterSettings], dict[str, str]]:
    """The adapters that have good settings, and for each of the others that has a file, what is wrong."""
    found: dict[str, AdapterSettings] = {}
    broken: dict[str, str] = {}
    reader.watch(reader.workspace.adapters)
    for name in ADAPTERS if reader.workspace.adapters.is_dir() else ():

        def load(name: str = name) -> AdapterSettings | None:
            return _load(reader, name)

        try:
            if settings := reader.keep(f"adapter {name}", load, fatal=False):
                found[name] = settings
        except SettingsError as error:
            broken[name] = str(error)
    return found, broken


class _Channel(Section, frozen=True):
    chat_id: str | None = None
    """The chat that this channel shows."""
    require_mention: bool | None = None
    """Replaces the adapter's setting in this channel."""
    threads_disabled: bool = False
    """No activity is shown in this channel."""


class _StateFile(Section, frozen=True):
    channel_chat_map: dict[str, _Channel | str] = {}
    """For each channel's id, its chat's id or its options."""
    filters: dict[str, bool] = {}
    """For each kind of message, what `/show` (`true`) or `/hide` (`false`) would set."""
    last_synced_message_ids: Any = None
    """Written by the TypeScript clawmini, and ignored."""
    last_synced_message_id: Any = None
    """Its older form, also ignored."""


def load_channel_maps(reader: Reader, names: list[str]) -> dict[str, ChannelMapRead]:
    found = {}
    for name in names:

        def load(name: str = name) -> ChannelMapRead | None:
            return _channel_map(reader.document(reader.workspace.adapter_file(name).with_name("state.json")))

        with contextlib.suppress(SettingsError):  # It is among the problems.
            if channel_map := reader.keep(f"channels {name}", load, fatal=False):
                found[name] = channel_map
    return found


def read_channel_map(workspace: Workspace, name: str) -> ChannelMapRead | None:
    return _channel_map(documents.read(workspace.adapter_file(name).with_name("state.json")))


def _channel_map(document: Document | None) -> ChannelMapRead | None:
    """We never write this file. The TypeScript clawmini did, and people edit it."""
    if document is None:
        return None
    file = validate(document, _StateFile, lambda _: None)
    channels = {}
    for channel, entry in list(file.channel_chat_map.items())[: limits.ADAPTER_CHANNELS]:
        entry = _Channel(entry) if isinstance(entry, str) else entry
        if entry.chat_id:
            _check_chat(document, ("channelChatMap", channel), entry.chat_id)
        channels[channel] = Binding(entry.chat_id or None, entry.require_mention, entry.threads_disabled)
    return ChannelMapRead(channels, file.filters)
