"""The settings in force: read again when a file changes, and the last good ones while a file is broken."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clawmini.config import documents
from clawmini.config.agents import DEFAULT
from clawmini.config.reader import Problem, Reader
from clawmini.config.schema import ChatFile
from clawmini.config.settings import Settings, custom_routers, load_settings
from clawmini.config.validation import validate
from clawmini.config.workspace import Workspace
from clawmini.core.errors import SettingsError

_CHATS_CACHED = 1024


@dataclass(frozen=True)
class ChatSettings:
    agent: str
    routers: list[str] | None
    problems: list[Problem]
    file: ChatFile


class SettingsSource:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._last_good: dict[str, Any] = {}
        self._current: tuple[Reader, Settings] | None = None
        self._chats: dict[str, tuple[Reader, ChatSettings]] = {}

    def current(self) -> Settings:
        if self._current is None or self._current[0].is_stale():
            reader = Reader(self._workspace, self._last_good)
            self._current = reader, load_settings(reader)
        return self._current[1]

    def last(self) -> Settings:
        """The settings as they were last read, without a look at the files."""
        return self._current[1] if self._current else self.current()

    def checked(self) -> Settings:
        """The settings for a start, at which a problem in a safety setting is an error."""
        settings = self.current()
        if fatal := [problem.message for problem in settings.problems if problem.fatal]:
            raise SettingsError("\n".join(fatal))
        return settings

    def chat(self, chat_id: str) -> ChatSettings:
        if chat_id not in self._chats or self._chats[chat_id][0].is_stale():
            if chat_id not in self._chats and len(self._chats) >= _CHATS_CACHED:
                oldest = next(iter(self._chats))
                del self._chats[oldest]
                self._last_good.pop(f"chat {oldest}", None)
            reader = Reader(self._workspace, self._last_good)
            path = self._workspace.chat_file(chat_id)

            def load() -> ChatFile:
                document = reader.document(path)
                return validate(document, ChatFile, reader.warn) if document else ChatFile()

            file = reader.keep(f"chat {chat_id}", load, fatal=False)
            routers = None if file.routers is None else custom_routers(file.routers)
            self._chats[chat_id] = reader, ChatSettings(file.default_agent or DEFAULT, routers, reader.problems, file)
        return self._chats[chat_id][1]

    def expansion(self, name: str) -> str | None:
        """The text that `/name` stands for."""
        for suffix in (".md", ".txt"):
            try:
                return documents.decode((self._workspace.commands / f"{name}{suffix}").read_bytes()).strip()
            except OSError:
                continue
        return None

    def expansion_names(self) -> list[str]:
        return sorted({path.stem for path in self._workspace.commands.glob("*") if path.suffix in (".md", ".txt")})


def agent_territory(workspace: Workspace) -> set[Path]:
    """Every directory that the workspace's agents can write or could once. If that is unclear, it is all of it."""
    try:
        settings = SettingsSource(workspace).current()
        past = workspace.past_agent_directories()
    except (SettingsError, OSError):
        return {workspace.root}
    if settings.broken:
        return {workspace.root}
    return {workspace.folder, *settings.territory.directories, *past}
