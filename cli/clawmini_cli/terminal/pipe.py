"""The chat without a terminal: a message on each line in, and plain text out."""

import re
import sys
import threading
import time
from collections.abc import Iterator

from clawmini.core import commands, limits
from clawmini_cli.client import ApiError
from clawmini_cli.commands.messages import with_files
from clawmini_cli.output import say, warn
from clawmini_cli.terminal import wording
from clawmini_cli.terminal.conversation import Conversation, Line, is_answer, is_card

_PATIENCE_SECONDS = 60
_POLL_SECONDS = (0.01, 0.25)
_FAILURES = ("failed", "timed_out", "crashed")
_LIKE_A_CARD = re.compile(f"^{wording.CARD_EDGE}", re.MULTILINE)


def _messages() -> Iterator[str]:
    # A little over the limit is enough to have the server refuse the line, whose rest is then dropped.
    most = limits.MESSAGE_BYTES + len("\ufeff\r\n".encode()) + 1
    while sys.stdin and (row := sys.stdin.buffer.readline(most)):
        rest = row
        while len(rest) == most and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(most)
        if (message := row.decode("utf-8-sig", errors="replace").rstrip("\r\n")).strip():
            yield message


def _is_urgent(message: str) -> bool:
    command = commands.parse(message, lambda _: None).command
    return command is not None and command.name in ("stop", "interrupt")


def _unlike_a_card(said: str) -> str:
    return _LIKE_A_CARD.sub(r"\\u2503", said)


class Pipe:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._echoes = wording.Echoes()
        self._has_failed = False
        self._budget_card, self._budget_was_raised = "", False
        self._has_explained = False
        self._broken: OSError | None = None
        self._printing = threading.Lock()
        self._asking_turns: dict[str, str] = {}
        start = conversation.at_start
        # Work that was under way already is not waited for.
        self._not_ours = {*start["running"], *start["queued"]}
        self._not_ours |= {request for request, status in start["requests"].items() if status != "pending"}

    def run(self) -> int:
        conversation = self._conversation
        conversation.patience = _PATIENCE_SECONDS
        start = conversation.at_start
        if (
            warning := wording.unconfined_warning(start)
            or wording.sandbox_off_warning(start)
            or wording.ask_mode_note(start)
        ):
            warn(warning)
        for card in conversation.waiting_cards():
            self._receive(card)
        conversation.follow(self._receive)
        try:
            for message in _messages():
                if message.strip() in wording.LEAVING:
                    break
                if not _is_urgent(message):
                    self._wait(more_to_send=True)
                self._send(message)
            self._wait(more_to_send=False)
        finally:
            self._printing.acquire(timeout=1)  # Python aborts if it exits while another thread is printing.
        return int(self._has_failed)

    def _send(self, message: str) -> None:
        if message.startswith("!") and not self._has_explained:
            self._has_explained = True
            warn("Warning: from a pipe, a line that begins with ! is a message. It is not run on the host.")
        try:
            if self._conversation.send(message)["status"] == "refused":
                self._has_failed = True
        except ApiError as refusal:
            if refusal.code == "unavailable":
                raise
            warn(f"Error: {refusal}")
            self._has_failed = True

    def _wait(self, *, more_to_send: bool) -> None:
        """Until the work is done. A turn may be waiting for an answer, though, and the next line may be that."""
        pause, longest = _POLL_SECONDS
        while True:
            state = self._conversation.state()
            self._conversation.catch_up(self._receive)
            if self._broken:
                raise self._broken
            pending = {request for request, status in state["requests"].items() if status == "pending"}
            work = {*state["running"], *state["queued"], *state["requests"]} - pending - self._not_ours
            work -= set(state["putOff"])
            is_asking = any(self._asking_turns.get(request) in state["running"] for request in pending)
            held = set() if self._budget_was_raised else work.intersection(state["held"])
            if work == held or (more_to_send and is_asking):
                self._has_failed |= bool(held) and not more_to_send
                return
            time.sleep(pause)
            pause = min(longest, pause * 1.5)

    def _receive(self, line: Line) -> None:
        if line.get("kind") == "budget":
            self._budget_card, self._budget_was_raised = line["requestId"], False
        elif line.get("requestId") == self._budget_card:
            self._budget_was_raised = line.get("status") in ("approved", "succeeded")
        if is_card(line):
            self._asking_turns[line["requestId"]] = line["messageId"]  # Its `turnId` may be a subagent's parent.
        elif is_answer(line):
            self._not_ours -= {self._asking_turns.pop(line["requestId"], "")}
        self._has_failed |= line.get("outcome") in _FAILURES and line["turnId"] not in self._not_ours
        try:
            with self._printing:
                self._print(line)
        except OSError as error:
            self._broken = error

    def _print(self, line: Line) -> None:
        if self._echoes.is_echo(line) or line["role"] == "user":
            return
        if is_card(line):
            say("\n".join(f"{wording.CARD_EDGE} {row}" for row in line["content"].split("\n")))
        elif line["role"] not in ("agent", "system") or "summary" in line:
            if note := wording.side_note(line):
                warn(note)
        elif said := _unlike_a_card(with_files(line)):
            (warn if line["role"] == "system" and "outcome" in line else say)(said)
