"""What happens in a chat while `messages send` waits for a slow turn."""

import contextlib
from collections.abc import Callable
from datetime import datetime

from clawmini.config.workspace import Workspace
from clawmini.core.errors import Refused
from clawmini_cli.client import Client, route
from clawmini_cli.terminal.conversation import Line, is_card

_PAGE = 20
_ATTACHMENTS = "Attached files:\n"


class Meanwhile:
    """The turn's id comes only with the receipt, so the message is known by its text and its time.

    Where those fit no message or several, replies wait for the receipt: another sender's must not be printed.
    """

    def __init__(self, workspace: Workspace, chat_id: str, message: str, sent_at: float) -> None:
        self._client = Client(workspace, starts_server=False)
        self._chat_id = chat_id
        self._message = message
        self._sent_at = int(sent_at * 1000) / 1000  # As precise as a line's time.
        self._last: str | None = None
        self._candidates: list[str] = []
        self._held: list[Line] = []
        self._cards_seen: set[str] = set()

    def _lines(self, **query: object) -> list[Line]:
        return list(self._client.get(route("/api/chats/{}", self._chat_id, **query)))

    def _is_recent(self, line: Line) -> bool:
        return datetime.fromisoformat(line["timestamp"]).timestamp() >= self._sent_at

    def _new_lines(self) -> list[Line]:
        if self._last:
            lines = self._lines(since=self._last, limit=0)
        else:
            lines = page = self._lines(limit=_PAGE)
            while len(page) == _PAGE and self._is_recent(page[0]):
                page = self._lines(before=page[0]["id"], limit=_PAGE)
                lines = page + lines
        self._last = lines[-1]["id"] if lines else self._last
        return list(filter(self._is_recent, lines))

    def _is_the_message(self, line: Line) -> bool:
        with_files = f"{self._message}\n\n{_ATTACHMENTS}" if self._message else _ATTACHMENTS
        said: str = line["content"]
        return line["role"] == "user" and (said == self._message or said.startswith(with_files))

    def look(self, show: Callable[[Line], None]) -> None:
        news: list[Line] = []
        with contextlib.suppress(Refused, OSError):  # The send itself reports a server that has gone.
            state = self._client.get(route("/api/chats/{}/state", self._chat_id))
            for line in self._new_lines():
                if self._is_the_message(line):
                    self._candidates.append(line["turnId"])
                elif line.get("turnId") in self._candidates and _is_in_a_receipt(line):
                    self._held.append(line)
            if len(self._candidates) == 1 and self._candidates[0] in state["running"]:
                news, self._held = self._held, []
            else:
                # The message may be queued behind a turn that waits for an answer.
                for card in [card for card in state["cardIds"] if card not in self._cards_seen]:
                    lines = self._lines(before=int(card) + 1, limit=1)
                    news += [line for line in lines if is_card(line) and line["messageId"] in state["running"]]
                    self._cards_seen.add(card)
        for line in news:
            show(line)


def _is_in_a_receipt(line: Line) -> bool:
    return is_card(line) or line.get("event") == "router" or (line["role"] == "agent" and "outcome" not in line)
