"""Acting on a choice that the user has made for a card."""

import contextlib
from collections.abc import Callable
from typing import Any

import click
from prompt_toolkit.application import run_in_terminal

from clawmini.core import commands
from clawmini.core.errors import Refused
from clawmini_cli.client import route
from clawmini_cli.terminal.desk import SCOPES, Desk
from clawmini_cli.terminal.edits import Edit
from clawmini_cli.terminal.staged_line import StagedLine
from clawmini_cli.terminal.window import Window


class Answering:
    def __init__(self, window: Window, desk: Desk) -> None:
        self.staged = StagedLine(window, desk, self._approve_staged)
        self._window = window
        self._client = window.conversation.client
        self._desk = desk

    def show_next_card(self) -> None:
        if card := self._desk.advance():
            self._show(card["requestId"], card["content"])
        self.staged.follow_the_desk()
        self._window.app.invalidate()

    def _show(self, request_id: str, card: str) -> None:
        if request_id == self._desk.front:
            self._window.write(self._window.painter.card(self._desk.as_edited(request_id, card)))

    def choose(self, request_id: str, choice: str) -> None:
        window = self._window
        if choice in ("Approve", self._desk.cards[request_id].get("verb")):
            edit = self._desk.edits.get(request_id)
            self._answer(request_id, "approve", edit.body if edit else {})
        elif choice in SCOPES:
            self._answer(request_id, "approve", {"scope": SCOPES[choice]})
        elif choice == "Reject":
            self._desk.rejecting = request_id
        elif choice == "View":
            window.errands.put(lambda: window.soon(self._show, request_id, self._request(request_id)["card"]))
        elif choice == "Edit":
            if not self.staged.take_up(request_id):
                window.app.create_background_task(self._edit(request_id))
        else:
            self._desk.put_off.add(request_id)
            self.show_next_card()

    def reject(self, request_id: str, reason: str) -> None:
        self._answer(request_id, "reject", {"reason": reason})

    def approve_edited(self, message: str) -> bool:
        """The server would take /approve for the request as it was filed. Return whether this was such a message."""
        if not self._desk.edits:
            return False
        from clawmini.config.source import SettingsSource

        parsed = commands.parse(message, SettingsSource(self._client.workspace).expansion)
        if not (parsed.command and parsed.command.name == "approve" and parsed.command.argument):
            return False
        request_id = parsed.command.argument.split()[0].upper()
        if request_id not in self._desk.edits:
            return False
        if parsed.new_session:
            self._window.errands.put(lambda: self._window.conversation.send("/new"))
        self._window.note(f"Approving request {request_id} as you edited it.")
        self.choose(request_id, "Approve")
        return True

    def edits_at_stake(self) -> list[str]:
        return list(filter(self._may_be_pending, self._desk.edits))

    def _may_be_pending(self, request_id: str) -> bool:
        with contextlib.suppress(Refused, OSError):
            return bool(self._request(request_id)["status"] == "pending")
        return True

    def _request(self, request_id: str) -> Any:
        return self._client.get(route("/api/requests/{}", request_id))

    def _approve_staged(self, request_id: str, command: str | None, if_refused: Callable[[], None]) -> None:
        if command is not None:
            self._window.write(self._window.painter.typed(f"!{command}"))
        self._answer(request_id, "approve", {} if command is None else {"args": [command]}, if_refused)

    def _answer(
        self, request_id: str, verb: str, body: dict[str, Any], if_refused: Callable[[], None] = lambda: None
    ) -> None:
        """The card leaves when the log says that it was answered, whoever did that."""

        def post() -> None:
            path = route(f"/api/requests/{{}}/{verb}", request_id)
            try:
                self._client.post(path, {**body, "chatId": self._window.conversation.id})
            except (Refused, OSError):
                self._window.soon(if_refused)
                raise

        self._window.errands.put(post)

    async def _edit(self, request_id: str) -> None:
        from clawmini_cli.dialogues import editing

        earlier = self._desk.edits.get(request_id)
        with self._window.holding_output():
            try:
                request = self._request(request_id)
                body = await run_in_terminal(
                    lambda: editing.edit(self._client, request, earlier.body if earlier else None)
                )
            except (Refused, OSError, click.Abort) as refusal:
                self._window.complain(str(refusal) or "Cancelled. The request is still pending.")
            else:
                if request_id in self._desk.cards:
                    self._keep(request_id, Edit(request, body))

    def _keep(self, request_id: str, edit: Edit) -> None:
        """Leaving the editor approves nothing: the user may have left it to back out."""
        self._desk.picked = None
        if changes := edit.changes():
            self._desk.edits[request_id] = edit
            self._window.note("\n".join(["Edited. Approve now runs it with:", *changes]))
        else:
            self._desk.edits.pop(request_id, None)
            self._window.note("Nothing differs from what was asked. The request is still pending.")
