"""The chat in a terminal: the transcript scrolls as usual, above a prompt that is always open."""

import asyncio
import contextlib
import threading
import time
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli.terminal import wording
from clawmini_cli.terminal.answering import Answering
from clawmini_cli.terminal.conversation import Conversation, Line, is_answer, is_card
from clawmini_cli.terminal.desk import Desk
from clawmini_cli.terminal.prompt_area import FRAME_SECONDS, PromptArea
from clawmini_cli.terminal.shell_lines import ShellLines
from clawmini_cli.terminal.typing_aids import ChatCompleter, PrivateHistory
from clawmini_cli.terminal.window import Window

_RECENT_LINES = 9
_STATE_SECONDS = 1
_LEAVING_SECONDS = 2


class Screen:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._desk = Desk()
        self._state_is_stale = threading.Event()
        self._last_said = ""
        self._was_empty = True
        self._warned_of: list[str] = []
        output, keys = create_output(), KeyBindings()
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # Nothing here needs the cursor's row, and not every terminal tells it.
        self._session: PromptSession[None] = PromptSession(
            lambda: self._area.prompt(),
            multiline=True,
            prompt_continuation="  ",
            history=PrivateHistory(conversation.client.workspace.state / "chat-history"),
            completer=ChatCompleter(conversation.client.get("/api/commands"), lambda: self._desk.cards),
            complete_while_typing=Condition(lambda: self._buffer.text.startswith("/")),
            reserve_space_for_menu=6,
            key_bindings=keys,
            erase_when_done=True,
            output=output,
        )
        self._window = window = Window(conversation, self._session)
        self._answering = Answering(window, self._desk)
        self._staged = self._answering.staged
        self._shell = ShellLines(window, lambda ran: window.errands.put(lambda: conversation.send("", shell=ran)))
        self._area: PromptArea = PromptArea(window, self._desk, self._staged, self._shell)
        self._buffer = window.buffer
        self._buffer.on_text_changed += lambda _: self._on_text_changed()
        window.app.ttimeoutlen = window.app.timeoutlen = 0.2
        window.painter.suit(conversation.at_start)
        self._bind(keys)

    def run(self) -> int:
        conversation, loop = self._conversation, self._window.loop
        recent = [conversation.with_outcome(line) for line in conversation.recent(_RECENT_LINES)]
        cards, self._area.overview = conversation.waiting_cards(), conversation.overview()
        self._shell.begin()

        def before_the_prompt() -> None:
            loop.call_soon(self._begin, recent, cards)

        with contextlib.suppress(EOFError):
            loop.run_until_complete(self._session.prompt_async(pre_run=before_the_prompt))
        self._leave()
        return 0

    def _begin(self, recent: list[Line], cards: list[Line]) -> None:
        """After the prompt is drawn, since the libraries for Markdown are slow to load, and before any key is read."""
        conversation, window, painter = self._conversation, self._window, self._window.painter
        history = "".join(painter.line(line, is_history=True) for line in recent)
        earlier = history and painter.note("Earlier in this chat:") + history + "\n"
        window.write(earlier + painter.welcome(conversation.at_start, self._area.facts()))
        for card in cards:
            self._receive(card)
        conversation.follow(lambda line: window.soon(self._receive, line))
        for work in (self._run_errands, self._watch_state, self._watch_live_text):
            threading.Thread(target=work, daemon=True).start()
        window.app.create_background_task(self._animate())

    async def _animate(self) -> None:
        shown = self._area.activity()
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            self._staged.follow_the_desk()
            if shown != (shown := self._area.activity()):
                self._window.app.invalidate()

    def _ask_to_leave(self) -> None:
        at_stake = list(self._desk.edits)
        if at_stake and at_stake != self._warned_of:
            self._warned_of = at_stake
            self._window.complain(
                f"Only this window has your edit of request {', '.join(at_stake)}. Leave again to drop it."
            )
        else:
            self._window.app.exit()

    def _leave(self) -> None:
        window, deadline = self._window, time.monotonic() + _LEAVING_SECONDS
        while window.errands.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.02)
        self._shell.finish()
        with contextlib.suppress(OSError):  # The terminal may be gone.
            if unsent := window.errands.unfinished_tasks:
                window.complain(
                    f"{text.count(unsent, 'message')} may not have been sent. Next time, ↑ brings back what you typed."
                )
            for request_id in self._answering.edits_at_stake():
                window.complain(
                    f"Your edit of request {request_id} is not kept, so approving it now runs the original. "
                    f"To change it again: clawmini requests approve {request_id} --edit"
                )
            goes_on = "The server goes on. `clawmini chat` comes back, and `clawmini down` stops it."
            window.write("\n" + window.painter.note(self._conversation.trouble or goes_on))

    # Waiting for the server, each in a thread

    def _run_errands(self) -> None:
        """One at a time, so that messages arrive in the order in which they were typed."""
        window = self._window
        while True:
            try:
                window.errands.get()()
            except (Refused, OSError) as refusal:
                window.soon(window.complain, str(refusal))
            finally:
                window.errands.task_done()
                self._state_is_stale.set()

    def _watch_state(self) -> None:
        """Not every change of state makes a line, so a busy chat is also asked now and then."""
        overview, running = self._area.overview, self._area.state["running"]
        while True:
            has_news = self._state_is_stale.wait(_STATE_SECONDS if self._area.doing() else None)
            self._state_is_stale.clear()
            with contextlib.suppress(Refused, OSError):
                state = self._conversation.state()
                if has_news or state["running"] != running:
                    overview, running = self._conversation.overview(), state["running"]
                self._window.soon(self._set_state, state, overview)

    def _watch_live_text(self) -> None:
        self._conversation.follow_live_text(lambda turn, piece: self._window.soon(self._area.drafts.add, turn, piece))

    # What they report

    def _set_state(self, state: dict[str, Any], overview: dict[str, Any]) -> None:
        area, was_doing = self._area, self._area.doing()
        if state["confined"] != area.state["confined"] and (warning := wording.unconfined_warning(state)):
            self._window.complain(warning)
        self._window.painter.suit(state)
        area.set_state(state)
        area.overview = overview
        if area.doing() and not was_doing:
            self._state_is_stale.set()  # The watcher may have begun to wait without a time limit.
        self._window.app.invalidate()

    def _receive(self, line: Line) -> None:
        window, desk = self._window, self._desk
        if "outcome" in line:
            self._area.drafts.finish(line["turnId"])
        window.write(window.painter.line(line))
        if is_card(line):
            desk.cards[line["requestId"]] = line
            if desk.front:
                window.note(f"Request {line['requestId']} is in line: {line['commandName']}.")
        elif is_answer(line):
            desk.remove(line["requestId"])
        elif line["role"] == "system" and line.get("messageId") and self._last_said == "/pending":
            desk.put_off.clear()
        self._last_said = line["content"].strip() if line["role"] == "user" else ""
        self._answering.show_next_card()
        self._state_is_stale.set()

    # Keys

    def _bind(self, keys: KeyBindings) -> None:
        desk, staged, buffer = self._desk, self._staged, self._buffer
        is_empty, is_staged = Condition(lambda: not buffer.text), Condition(lambda: bool(staged.request))
        is_reason = Condition(lambda: bool(desk.rejecting))
        can_choose = Condition(lambda: bool(desk.front)) & is_empty & ~is_reason & ~is_searching
        is_shell = Condition(lambda: buffer.text.startswith("!")) & ~is_staged & ~is_reason & ~is_searching
        keys.add("left", filter=can_choose)(lambda _: desk.move(-1))
        keys.add("right", filter=can_choose)(lambda _: desk.move(1))
        keys.add("up", filter=is_shell)(lambda _: self._shell.up())
        keys.add("down", filter=is_shell)(lambda _: self._shell.down())
        keys.add("up", filter=is_staged)(lambda _: buffer.cursor_up())
        keys.add("down", filter=is_staged)(lambda _: buffer.cursor_down())
        keys.add("enter", filter=~is_searching)(self._on_enter)
        keys.add("escape", "enter", filter=~is_searching)(lambda _: buffer.insert_text("\n"))
        keys.add("escape", filter=Condition(lambda: bool(desk.picked)) | is_reason | is_staged)(self._on_escape)
        keys.add("c-c", filter=~is_searching)(self._on_interrupt)
        keys.add("c-d", filter=is_empty & ~is_searching)(lambda _: self._ask_to_leave())
        keys.add(Keys.BracketedPaste, filter=~is_searching)(self._on_paste)
        keys.add("<sigint>")(lambda _: None)  # Only the editor's Ctrl-C comes as a signal.
        keys.add(Keys.Any, filter=Condition(lambda: staged.is_offered), eager=True)(staged.on_key_while_offered)

    def _on_text_changed(self) -> None:
        self._desk.picked = None
        if self._was_empty and not self._area.doing():
            self._state_is_stale.set()  # An idle chat is not polled, and the branch or the day may have changed.
        self._was_empty = not self._buffer.text

    def _on_paste(self, event: KeyPressEvent) -> None:
        """Somebody else may have written it, so its `!` must not begin the line."""
        pasted = event.data.replace("\r\n", "\n").replace("\r", "\n")
        is_first = self._buffer.cursor_position == 0 and pasted.startswith("!")
        self._buffer.insert_text(f" {pasted}" if is_first else pasted)

    def _clear_line(self) -> None:
        self._buffer.reset()
        self._was_empty = True

    def _on_escape(self, _event: KeyPressEvent) -> None:
        self._desk.picked, self._desk.rejecting = None, None
        self._staged.decline()
        self._clear_line()

    def _on_interrupt(self, event: KeyPressEvent) -> None:
        state, is_choosing = self._area.state, self._desk.picked or self._desk.rejecting or self._staged.request
        can_stop = not is_choosing and not self._conversation.trouble
        if can_stop and (not self._buffer.text or state["running"] or state["queued"]):
            self._window.errands.put(self._stop)
        else:
            self._on_escape(event)

    def _stop(self) -> None:
        """The server is asked first, since a turn may have begun or ended a moment ago."""
        state = self._conversation.state()
        if state["running"] or state["queued"]:
            self._conversation.send("/stop")
        else:
            self._window.soon(self._window.note, "No turn is running. Ctrl-D leaves.")

    def _on_enter(self, _event: KeyPressEvent) -> None:
        desk, typed = self._desk, self._buffer.text.encode(errors="replace").decode()
        if self._staged.request:  # It stays out of the history, from which it would run as the user's own.
            self._staged.on_enter(typed)
            return
        picked, desk.picked = desk.picked, None
        self._clear_line()
        if desk.rejecting:
            self._answering.reject(desk.rejecting, typed)
            desk.rejecting = None
        elif desk.front and picked and not typed:
            self._answering.choose(desk.front, picked)
        elif typed.strip():
            if self._session.history.get_strings()[-1:] != [typed]:
                self._session.history.append_string(typed)
            self._send(typed)

    def _send(self, message: str) -> None:
        if message.startswith("!"):
            self._shell.run(message)
            self._state_is_stale.set()
        elif message.strip() in wording.LEAVING:
            self._ask_to_leave()
        elif not self._answering.approve_edited(message):
            self._window.errands.put(lambda: self._conversation.send(message))
