"""The chat in a terminal: the transcript scrolls as usual, above a prompt that is always open."""

import asyncio
import contextlib
import queue
import sys
import textwrap
import threading
import time
from collections.abc import Callable
from typing import Any

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from clawmini.core import commands, subagent_wording, text
from clawmini.core.errors import Refused
from clawmini_cli import editing
from clawmini_cli.client import route
from clawmini_cli.terminal import wording
from clawmini_cli.terminal.conversation import Conversation, Line, is_answer, is_card
from clawmini_cli.terminal.desk import SCOPES, Desk
from clawmini_cli.terminal.drafts import Drafts
from clawmini_cli.terminal.edits import Edit
from clawmini_cli.terminal.painting import Painter
from clawmini_cli.terminal.typing_aids import ChatCompleter, PrivateHistory

_RECENT_LINES = 9
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.12
_STATE_SECONDS = 1
_LEAVING_SECONDS = 2
_DIM = "ansibrightblack"
_ROWS_BESIDE_A_DRAFT = 12
_SUBAGENTS_SHOWN = 4


class Screen:
    """Its state belongs to the event loop's thread. Other threads wait for the server, and report through `_soon`."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._client = conversation.client
        self._painter = Painter()
        self._painter.suit(conversation.at_start)
        self._desk = Desk()
        self._drafts = Drafts()
        self._state = conversation.at_start
        self._state_is_stale = threading.Event()
        self._busy_since = time.monotonic()
        self._errands: queue.Queue[Callable[[], object]] = queue.Queue()
        self._is_editing = False
        self._held = ""
        self._last_said = ""
        self._loop = asyncio.new_event_loop()
        output = create_output()
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # Nothing here needs the cursor's row, and not every terminal tells it.
        self._session: PromptSession[None] = PromptSession(
            self._prompt,
            multiline=True,
            prompt_continuation="  ",
            history=PrivateHistory(self._client.workspace.state / "chat-history"),
            completer=ChatCompleter(self._client.get("/api/commands"), lambda: self._desk.cards),
            complete_while_typing=Condition(lambda: self._buffer.text.startswith("/")),
            reserve_space_for_menu=6,
            key_bindings=self._keys(),
            erase_when_done=True,
            output=output,
        )
        self._app = self._session.app
        self._app.ttimeoutlen = self._app.timeoutlen = 0.2
        self._buffer = self._session.default_buffer
        self._buffer.on_text_changed += lambda _: setattr(self._desk, "picked", None)

    def run(self) -> int:
        recent = self._conversation.recent(_RECENT_LINES)
        history = "".join(self._painter.line(self._conversation.with_outcome(it), is_history=True) for it in recent)
        if history:
            self._write(self._painter.note("Earlier in this chat:") + history + "\n")
        self._write(self._painter.welcome(self._state))
        for card in self._conversation.waiting_cards():
            self._receive(card)
        self._conversation.follow(lambda line: self._soon(self._receive, line))
        for work in (self._run_errands, self._watch_state, self._watch_live_text):
            threading.Thread(target=work, daemon=True).start()
        with contextlib.suppress(EOFError):
            self._loop.run_until_complete(self._session.prompt_async(pre_run=self._begin))
        self._leave()
        return 0

    def _begin(self) -> None:
        self._app.create_background_task(self._animate())

    def _leave(self) -> None:
        deadline = time.monotonic() + _LEAVING_SECONDS
        while self._errands.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.02)
        with contextlib.suppress(OSError):  # The terminal may be gone.
            if unsent := self._errands.unfinished_tasks:
                lost = (
                    f"{text.count(unsent, 'message')} may not have been sent. Next time, ↑ brings back what you typed."
                )
                self._write(self._painter.problem(lost))
            for request_id in filter(self._may_be_pending, self._desk.edits):
                self._complain(
                    f"Your edit of request {request_id} is not kept, so approving it now runs the original. "
                    f"To change it again: clawmini requests approve {request_id} --edit"
                )
            goes_on = "The server goes on. `clawmini chat` comes back, and `clawmini down` stops it."
            self._write("\n" + self._painter.note(self._conversation.trouble or goes_on))

    def _may_be_pending(self, request_id: str) -> bool:
        with contextlib.suppress(Refused, OSError):
            return bool(self._request(request_id)["status"] == "pending")
        return True

    # Waiting for the server

    def _soon(self, call: Callable[..., object], *args: object) -> None:
        self._loop.call_soon_threadsafe(call, *args)

    def _run_errands(self) -> None:
        """One at a time, so that messages arrive in the order in which they were typed."""
        while True:
            try:
                self._errands.get()()
            except (Refused, OSError) as refusal:
                self._soon(self._complain, str(refusal))
            finally:
                self._errands.task_done()
                self._state_is_stale.set()

    def _watch_state(self) -> None:
        """Not every change of state makes a line, so a busy chat is also asked now and then."""
        while True:
            self._state_is_stale.wait(_STATE_SECONDS if self._doing() else None)
            self._state_is_stale.clear()
            with contextlib.suppress(Refused, OSError):
                self._soon(self._set_state, self._conversation.state())

    def _watch_live_text(self) -> None:
        self._conversation.follow_live_text(lambda turn, piece: self._soon(self._drafts.add, turn, piece))

    def _set_state(self, state: dict[str, Any]) -> None:
        for turn in set(self._state["running"]) - set(state["running"]):
            self._drafts.finish(turn)
        if not self._doing() or state["running"] != self._state["running"]:
            self._busy_since = time.monotonic()
        if state["confined"] != self._state["confined"] and (warning := wording.unconfined_warning(state)):
            self._complain(warning)
        self._painter.suit(state)
        was_doing, self._state = self._doing(), state
        if self._doing() and not was_doing:
            self._state_is_stale.set()  # The watcher may have begun to wait without a time limit.
        self._app.invalidate()

    # Showing

    def _write(self, painted: str) -> None:
        """Above the prompt. The terminal stays raw meanwhile, so keys are neither echoed nor turned into signals."""
        self._held += painted
        if self._is_editing or not self._held:
            return
        if self._app.is_running:
            self._app.renderer.erase()
            self._app.output.enable_bracketed_paste()
            self._app.output.flush()
            self._app.invalidate()
        sys.stdout.buffer.write(self._held.encode(sys.stdout.encoding, errors="backslashreplace"))
        sys.stdout.buffer.flush()
        self._held = ""

    def _complain(self, problem: str) -> None:
        self._write(self._painter.problem(problem))

    def _receive(self, line: Line) -> None:
        if "outcome" in line:
            self._drafts.finish(line["turnId"])
        self._write(self._painter.line(line))
        if is_card(line):
            self._desk.cards[line["requestId"]] = line
            if self._desk.front:
                self._write(self._painter.note(f"Request {line['requestId']} is in line: {line['commandName']}."))
        elif is_answer(line):
            self._desk.remove(line["requestId"])
        elif line["role"] == "system" and line.get("messageId") and self._last_said == "/pending":
            self._desk.put_off.clear()
        self._last_said = line["content"].strip() if line["role"] == "user" else ""
        self._show_next_card()
        self._state_is_stale.set()

    def _show_next_card(self) -> None:
        if card := self._desk.advance():
            self._write(self._painter.card(self._desk.as_edited(card["requestId"], card["content"])))
        self._app.invalidate()

    def _doing(self) -> str:
        state = self._state
        if state["running"]:
            return "Working"
        if set(state["requests"].values()) - {"pending"}:
            return "Running the approved action"
        return "Waiting to start" if state["queued"] else ""

    async def _animate(self) -> None:
        shown = self._status()
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            if shown != (shown := self._status()):
                self._app.invalidate()

    def _status(self) -> tuple[str, str]:
        if trouble := self._conversation.trouble:
            unsent = self._errands.unfinished_tasks
            waiting = f" {text.count(unsent, 'message')} to send." if unsent else ""
            return "ansired", f"{text.visible(trouble)} Trying again…{waiting}"
        if not (doing := self._doing()):
            return "", ""
        seconds = time.monotonic() - self._busy_since
        if self._state["queued"] and seconds < _STATE_SECONDS:
            doing = "Working"  # Nearly every turn is queued for an instant, and the words would flicker.
        parts = [f"{_SPINNER[int(seconds / _FRAME_SECONDS) % len(_SPINNER)]} {doing} {int(seconds)} s"]
        if self._state["running"]:
            parts += [f"{len(self._state['queued'])} queued"] if self._state["queued"] else []
            parts.append("Ctrl-C stops")
        return "ansimagenta", " · ".join(parts)

    def _rows(self, style: str, said: str) -> StyleAndTextTuples:
        # What stands above the prompt is cut at the edge, unless it is wrapped here.
        return [(style, row + "\n") for row in textwrap.wrap(said, max(1, self._painter.width - 1))]

    def _draft(self) -> StyleAndTextTuples:
        """It is part of the prompt, so that it can be wiped, and must therefore fit on the screen with it."""
        if not (written := self._drafts.latest(self._state["running"])):
            return []
        most = max(1, self._app.output.get_size().rows - _ROWS_BESIDE_A_DRAFT - len(self._subagents()))
        return to_formatted_text(ANSI(self._painter.draft(written, most)))

    def _subagents(self) -> StyleAndTextTuples:
        working = sorted(self._state["subagents"], key=lambda subagent: subagent["phase"] == "queued")
        lines = [subagent_wording.in_short(subagent) for subagent in working[:_SUBAGENTS_SHOWN]]
        if more := working[_SUBAGENTS_SHOWN:]:
            lines.append(f"{len(more)} more: /subagents")
        return [row for line in lines for row in self._rows(_DIM, f"  ↳ {line}")]

    def _prompt(self) -> StyleAndTextTuples:
        desk = self._desk
        shown: StyleAndTextTuples = [*self._draft(), ("", "\n"), *self._rows(*self._status())]
        shown += self._subagents()
        shown += self._rows("bold ansired", wording.sandbox_off_warning(self._state))
        shown += self._rows("ansicyan", wording.ask_mode_note(self._state))
        if desk.rejecting:
            asking = f"Why reject {desk.rejecting}? Enter rejects, with or without a reason. Esc goes back."
            return [*shown, *self._rows("ansiyellow", asking), ("bold ansiyellow", "Reason: ")]
        if desk.front:
            count = f" (1 of {len(desk.waiting)})" if len(desk.waiting) > 1 else ""
            how = "clear the line to answer" if self._buffer.text else "← → and Enter"
            edited = " as edited" if desk.front in desk.edits else ""
            shown += self._rows("ansiyellow", f"Request {desk.front}{edited}{count}: {how}")
            for choice in desk.choices:
                is_picked = choice == desk.picked
                style = "reverse bold" if is_picked else _DIM if self._buffer.text else ""
                shown.append((style, f"[{choice}]" if is_picked else f" {choice} "))
            shown.append(("", "\n"))
        if desk.put_off:
            shown += self._rows(_DIM, f"{text.count(len(desk.put_off), 'request')} left for later: /pending")
        return [*shown, ("bold ansiblue", "> ")]

    # Keys

    def _keys(self) -> KeyBindings:
        keys, desk = KeyBindings(), self._desk
        can_choose = Condition(lambda: bool(desk.front) and not desk.rejecting and not self._buffer.text)
        is_searching = Condition(lambda: self._app.layout.is_searching)
        keys.add("left", filter=can_choose & ~is_searching)(lambda _: desk.move(-1))
        keys.add("right", filter=can_choose & ~is_searching)(lambda _: desk.move(1))
        keys.add("enter", filter=~is_searching)(self._on_enter)
        keys.add("escape", "enter", filter=~is_searching)(lambda _: self._buffer.insert_text("\n"))
        keys.add("escape", filter=Condition(lambda: bool(desk.picked or desk.rejecting)))(self._on_escape)
        keys.add("c-c", filter=~is_searching)(self._on_interrupt)
        keys.add("<sigint>")(lambda _: None)  # Only the editor's Ctrl-C comes as a signal.
        return keys

    def _on_escape(self, _event: KeyPressEvent) -> None:
        self._desk.picked, self._desk.rejecting = None, None
        self._buffer.reset()

    def _on_interrupt(self, event: KeyPressEvent) -> None:
        is_choosing = self._desk.picked or self._desk.rejecting
        can_stop = not is_choosing and not self._conversation.trouble
        if can_stop and (not self._buffer.text or self._state["running"] or self._state["queued"]):
            self._errands.put(self._stop)
        else:
            self._on_escape(event)

    def _stop(self) -> None:
        """The server is asked first, since a turn may have begun or ended a moment ago."""
        state = self._conversation.state()
        if state["running"] or state["queued"]:
            self._conversation.send("/stop")
        else:
            self._soon(lambda: self._write(self._painter.note("No turn is running. Ctrl-D leaves.")))

    def _on_enter(self, _event: KeyPressEvent) -> None:
        desk, typed = self._desk, self._buffer.text.encode(errors="replace").decode()
        picked, desk.picked = desk.picked, None
        if desk.rejecting:
            self._answer(desk.rejecting, "reject", {"reason": typed})
            desk.rejecting = None
        elif desk.front and picked and not typed:
            self._choose(desk.front, picked)
        elif typed.strip():
            if self._session.history.get_strings()[-1:] != [typed]:
                self._session.history.append_string(typed)
            self._send(typed)
        self._buffer.reset()

    def _send(self, message: str) -> None:
        if message.strip() in wording.LEAVING:
            self._app.exit()
        elif not (self._desk.edits and self._approve_edited(message)):
            self._errands.put(lambda: self._conversation.send(message))

    def _approve_edited(self, message: str) -> bool:
        """The server would take /approve for the request as it was filed. Return whether this was such a message."""
        from clawmini.config.source import SettingsSource

        parsed = commands.parse(message, SettingsSource(self._client.workspace).expansion)
        if not (parsed.command and parsed.command.name == "approve" and parsed.command.argument):
            return False
        request_id = parsed.command.argument.split()[0].upper()
        if request_id not in self._desk.edits:
            return False
        if parsed.new_session:
            self._send("/new")
        self._write(self._painter.note(f"Approving request {request_id} as you edited it."))
        self._choose(request_id, "Approve")
        return True

    # Cards

    def _choose(self, request_id: str, choice: str) -> None:
        if choice in ("Approve", "Run"):
            edit = self._desk.edits.get(request_id)
            self._answer(request_id, "approve", edit.body if edit else {})
        elif choice in SCOPES:
            self._answer(request_id, "approve", {"scope": SCOPES[choice]})
        elif choice == "Reject":
            self._desk.rejecting = request_id
        elif choice == "View":
            self._errands.put(lambda: self._soon(self._view, self._request(request_id)))
        elif choice == "Edit":
            self._app.create_background_task(self._edit(request_id))
        else:
            self._desk.put_off.add(request_id)
            self._show_next_card()

    def _request(self, request_id: str) -> Any:
        return self._client.get(route("/api/requests/{}", request_id))

    def _answer(self, request_id: str, verb: str, body: dict[str, Any]) -> None:
        """The card leaves when the log says that it was answered, whoever did that."""
        path = route(f"/api/requests/{{}}/{verb}", request_id)
        self._errands.put(lambda: self._client.post(path, {**body, "chatId": self._conversation.id}))

    def _view(self, request: dict[str, Any]) -> None:
        if request["id"] == self._desk.front:
            self._write(self._painter.card(self._desk.as_edited(request["id"], request["card"])))

    async def _edit(self, request_id: str) -> None:
        self._is_editing = True
        try:
            request = self._request(request_id)
            earlier = self._desk.edits.get(request_id)
            body = await run_in_terminal(lambda: editing.edit(self._client, request, earlier.body if earlier else None))
        except (Refused, OSError, click.Abort) as refusal:
            self._complain(str(refusal) or "Cancelled. The request is still pending.")
        else:
            if request_id in self._desk.cards:
                self._keep(request_id, Edit(request, body))
        finally:
            self._is_editing = False
            self._write("")

    def _keep(self, request_id: str, edit: Edit) -> None:
        """Leaving the editor approves nothing: the user may have left it to back out."""
        self._desk.picked = None
        if changes := edit.changes():
            self._desk.edits[request_id] = edit
            self._write(self._painter.note("\n".join(["Edited. Approve now runs it with:", *changes])))
        else:
            self._desk.edits.pop(request_id, None)
            self._write(self._painter.note("Nothing differs from what was asked. The request is still pending."))
