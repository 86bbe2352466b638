"""One chat over the user API, carried on across restarts of the server."""

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

from clawmini.core.errors import Refused
from clawmini_cli.client import ApiError, Client, CutOff, NotRunning, route

Line = dict[str, Any]
Answer = TypeVar("Answer")

_RETRY_SECONDS = 0.3


def _place(line_id: str) -> tuple[int, int]:
    event, _, line = line_id.partition(".")
    return int(event), int(line or 0)


def is_card(line: Line) -> bool:
    return line["role"] == "policy" and line.get("status") == "pending" and "imported" not in line


def is_answer(line: Line) -> bool:
    """Whether it tells that a request is no longer pending."""
    return line["role"] == "system" and "requestId" in line


def _events(stream: BinaryIO) -> Iterator[Any]:
    return (json.loads(row[6:]) for row in stream if row.startswith(b"data: ") and row.endswith(b"\n"))


def _passing_trouble(error: Exception) -> str:
    """What is wrong, if trying again may help."""
    if isinstance(error, NotRunning | CutOff | OSError):
        return "The server is not answering. `clawmini up` starts it."
    return str(error) if isinstance(error, ApiError) and error.code == "unavailable" else ""


class Conversation:
    """`trouble` says why calls are being tried again. They give up after `patience` seconds, if that is set."""

    def __init__(self, client: Client, chat_id: str) -> None:
        self.id = chat_id
        self.at_start: dict[str, Any] = client.get(route("/api/chats/{}/state", chat_id))
        # From here on, a server that the user has stopped stays stopped.
        self.client = Client(client.workspace, starts_server=False)
        self.trouble = ""
        self.patience: float | None = None
        self._last: str = self.at_start["since"]
        self._delivering = threading.Lock()

    def _persistently(self, call: Callable[[], Answer]) -> Answer:
        failing_since = None
        while True:
            try:
                answer = call()
            except (Refused, OSError) as error:
                failing_since = failing_since or time.monotonic()
                trouble = _passing_trouble(error)
                if not trouble or (self.patience and time.monotonic() - failing_since > self.patience):
                    raise
                self.trouble = trouble
                time.sleep(_RETRY_SECONDS)
            else:
                self.trouble = ""
                return answer

    def _get(self, path: str) -> Any:
        return self._persistently(lambda: self.client.get(path))

    def state(self) -> Any:
        return self._get(route("/api/chats/{}/state", self.id))

    def overview(self) -> dict[str, Any]:
        """Nothing if it cannot be had, since the chat works without it."""
        with contextlib.suppress(Refused, OSError):
            return dict(self.client.get(route("/api/chats/{}/overview", self.id)))
        return {}

    def _transcript(self, **query: object) -> list[Line]:
        try:
            return list(self._get(route("/api/chats/{}", self.id, **query)))
        except ApiError as error:
            if error.code != "not_found":  # A chat comes into being with its first message.
                raise
            return []

    def _up_to(self, line_id: str, limit: int) -> list[Line]:
        return self._transcript(before=_place(line_id)[0] + 1, limit=limit)

    def recent(self, limit: int) -> list[Line]:
        return self._up_to(self.at_start["since"], limit)

    def waiting_cards(self) -> list[Line]:
        """The cards that were pending at the start. Those that came later arrive through `follow`."""
        ids = [card for card in self.at_start["cardIds"] if _place(card) <= _place(self.at_start["since"])]
        return [line for card in ids for line in self._up_to(card, 1) if is_card(line)]

    def send(self, message: str, **more: Any) -> Any:
        """Give the receipt. The key makes it safe to send again when that was lost."""
        body = {"message": message, "idempotencyKey": str(uuid.uuid4()), **more}
        return self._persistently(lambda: self.client.post(route("/api/chats/{}/messages", self.id), body))

    def with_outcome(self, line: Line) -> Line:
        """The line that ends an action, with that action's output apart from its wording."""
        if is_answer(line) and "exitCode" in line:
            with contextlib.suppress(Refused, OSError):
                return {**line, "action": self.client.get(route("/api/requests/{}", line["requestId"]))["outcome"]}
        return line

    def _deliver(self, line: Line, receive: Callable[[Line], None]) -> None:
        with self._delivering:
            if _place(line["id"]) > _place(self._last):
                self._last = line["id"]
                if "imported" not in line and "subagentId" not in line:  # Years of history are no news.
                    receive(self.with_outcome(line))

    def catch_up(self, receive: Callable[[Line], None]) -> None:
        """When this returns, every line stored so far has been received, here or through `follow`, and once."""
        for line in self._transcript(since=self._last, limit=0):
            self._deliver(line, receive)

    def follow(self, receive: Callable[[Line], None]) -> None:
        """Pass on each new line, from a thread that lasts as long as the process."""

        def forever() -> None:
            while True:
                try:
                    with self.client.open("GET", route("/api/chats/{}/stream", self.id, since=self._last)) as stream:
                        self.trouble = ""
                        for line in _events(stream):
                            self._deliver(line, receive)
                except (Refused, OSError) as error:
                    self.trouble = _passing_trouble(error) or str(error)
                time.sleep(_RETRY_SECONDS)

        threading.Thread(target=forever, daemon=True).start()

    def follow_shell_commands(self, since: str, receive: Callable[[dict[str, Any]], None]) -> None:
        """Pass on each that ends, for ever."""
        while True:
            path = route("/api/chats/{}/shell-commands", self.id, since=since)
            with contextlib.suppress(Refused, OSError), self.client.open("GET", path) as stream:
                for ran in _events(stream):
                    since = ran["id"]
                    receive(ran)
            time.sleep(_RETRY_SECONDS)

    def follow_live_text(self, receive: Callable[[str, str], None]) -> None:
        """Pass on each piece with its turn, for ever. Pieces may be lost, since the finished reply has it all."""
        path = route("/api/chats/{}/live", self.id)
        while True:
            with contextlib.suppress(Refused, OSError), self.client.open("GET", path) as stream:
                for piece in _events(stream):
                    receive(piece["turnId"], piece["text"])
            time.sleep(_RETRY_SECONDS)
