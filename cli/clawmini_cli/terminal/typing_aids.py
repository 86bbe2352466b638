"""History and completion."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from clawmini.core import limits, text
from clawmini_cli.terminal import wording
from clawmini_cli.terminal.conversation import Line

_HISTORY_BYTES = limits.MIB


class PrivateHistory(FileHistory):
    """Owner-only and bounded. The chat goes on without it if the disk is full."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path

    def _prepare(self) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            os.fchmod(file.fileno(), 0o600)
            if file.seek(0, os.SEEK_END) > _HISTORY_BYTES:
                file.seek(-_HISTORY_BYTES // 2, os.SEEK_END)
                _, entry_start, newest = file.read().partition(b"\n# ")
                file.seek(0)
                file.write(entry_start + newest)
                file.truncate()

    def load_history_strings(self) -> Iterable[str]:
        with contextlib.suppress(OSError):
            return super().load_history_strings()
        return []

    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError):
            self._prepare()
            super().store_string(string)


class ChatCompleter(Completer):
    def __init__(self, commands: list[dict[str, str]], cards: Callable[[], dict[str, Line]]) -> None:
        self._commands = commands
        self._cards = cards

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        *before, word = document.text_before_cursor.split(" ")
        if word.startswith("/"):
            for command in self._commands:
                name = f"/{text.visible(command['name'])}"
                if name.startswith(word):
                    usage = f"{name} {command['arguments']}".rstrip()
                    yield Completion(name, -len(word), usage, command["description"])
        elif before in (["/approve"], ["/reject"]):
            for request_id, card in self._cards().items():
                if request_id.startswith(word.upper()):
                    yield Completion(request_id, -len(word), display_meta=wording.policy_call(card))
