"""All that stands between the transcript and the input line, and is drawn anew as the chat's state changes."""

import textwrap
import time
from typing import Any

from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text

from clawmini.core import text
from clawmini_cli.terminal import status_line, wording
from clawmini_cli.terminal.desk import Desk
from clawmini_cli.terminal.drafts import Drafts
from clawmini_cli.terminal.shell_lines import ShellLines
from clawmini_cli.terminal.staged_line import StagedLine
from clawmini_cli.terminal.window import Window

FRAME_SECONDS = 0.12
_FLICKER_SECONDS = 1
_SPINNER = "|/-\\"
_HELD = "Waiting for the budget"
_DIM = "ansibrightblack"
_ROWS_BESIDE_A_DRAFT = 14
_SUBAGENTS_SHOWN = 4


class PromptArea:
    def __init__(self, window: Window, desk: Desk, staged: StagedLine, shell: ShellLines) -> None:
        self.state = window.conversation.at_start
        self.overview: dict[str, Any] = {}
        self.drafts = Drafts()
        self._window = window
        self._desk = desk
        self._staged = staged
        self._shell = shell
        self._busy_since = time.monotonic()

    def set_state(self, state: dict[str, Any]) -> None:
        for turn in set(self.state["running"]) - set(state["running"]):
            self.drafts.finish(turn)
        if not self.doing() or state["running"] != self.state["running"]:
            self._busy_since = time.monotonic()
        self.state = state

    def doing(self) -> str:
        state = self.state
        if state["running"]:
            return "Working"
        if set(state["requests"].values()) - {"pending"}:
            return "Running the approved action"
        if state["queued"] and set(state["queued"]) <= set(state["held"]):
            return _HELD
        if state["queued"] and set(state["queued"]) <= set(state["putOff"]):
            return "A job waits for the end of quiet hours"
        return "Waiting to start" if state["queued"] else ""

    def activity(self) -> tuple[str, str]:
        if trouble := self._window.conversation.trouble:
            unsent = self._window.errands.unfinished_tasks
            waiting = f" {text.count(unsent, 'message')} to send." if unsent else ""
            return "ansired", f"{text.visible(trouble)} Trying again…{waiting}"
        if not (doing := self.doing()):
            return "", ""
        if doing == _HELD:
            return "ansiyellow", f"{doing} · Ctrl-C drops the queue"
        seconds = time.monotonic() - self._busy_since
        if self.state["queued"] and seconds < _FLICKER_SECONDS:
            doing = "Working"  # Nearly every turn is queued for an instant.
        stopping = " · Ctrl-C stops" if self.state["running"] else ""
        spinner = _SPINNER[int(seconds / FRAME_SECONDS) % len(_SPINNER)]
        return "ansimagenta", f"{spinner} {doing} {int(seconds)} s{stopping}"

    @property
    def _width(self) -> int:
        return max(1, self._window.painter.width - 1)

    def _rows(self, style: str, said: str) -> StyleAndTextTuples:
        # What stands above the prompt is cut at the edge, unless it is wrapped here.
        return [(style, row + "\n") for row in textwrap.wrap(said, self._width)]

    def _draft(self) -> StyleAndTextTuples:
        """It is part of the prompt, so that it can be wiped, and must therefore fit on the screen with it."""
        window = self._window
        if self._staged.request or not (written := self.drafts.latest(self.state["running"])):
            return []
        most = max(1, window.app.output.get_size().rows - _ROWS_BESIDE_A_DRAFT - len(self._subagents()))
        return to_formatted_text(ANSI(window.painter.draft(written, most)))

    def _subagents(self) -> StyleAndTextTuples:
        if not (working := sorted(self.state["subagents"], key=lambda subagent: subagent["phase"] == "queued")):
            return []
        from clawmini.core import subagent_wording

        lines = [subagent_wording.in_short(subagent) for subagent in working[:_SUBAGENTS_SHOWN]]
        if more := working[_SUBAGENTS_SHOWN:]:
            lines.append(f"{len(more)} more: /subagents")
        return [row for line in lines for row in self._rows(_DIM, f"  ↳ {line}")]

    def _choices(self) -> StyleAndTextTuples:
        desk, typed = self._desk, self._window.buffer.text
        count = f" (1 of {len(desk.waiting)})" if len(desk.waiting) > 1 else ""
        how = "clear the line to answer" if typed else "← → and Enter"
        edited = " as edited" if desk.front in desk.edits else ""
        shown, column = self._rows("ansiyellow", f"Request {desk.front}{edited}{count}: {how}"), 0
        for choice in desk.choices:
            if column and column + len(choice) + 2 > self._width:
                shown, column = [*shown, ("", "\n")], 0
            is_picked, column = choice == desk.picked, column + len(choice) + 2
            style = "reverse bold" if is_picked else _DIM if typed else ""
            shown.append((style, f"[{choice}]" if is_picked else f" {choice} "))
        return [*shown, ("", "\n")]

    def prompt(self) -> StyleAndTextTuples:
        desk, staged, typed = self._desk, self._staged, self._window.buffer.text
        shown: StyleAndTextTuples = [*self._draft(), ("", "\n"), *self._rows(*self.activity())]
        shown += self._subagents()
        shown += [(_DIM, f"{row}\n") for row in status_line.rows(self.facts(), self._width)]
        shown += self._rows("bold ansired", wording.sandbox_off_warning(self.state))
        shown += self._rows("ansicyan", wording.ask_mode_note(self.state))
        if desk.rejecting:
            asking = f"Why reject {desk.rejecting}? Enter rejects, with or without a reason. Esc goes back."
            return [*shown, *self._rows("ansiyellow", asking), ("bold ansiyellow", "Reason: ")]
        if staged.request:
            return [*shown, *self._rows("ansiyellow", staged.hint), ("bold ansiyellow", "> ")]
        if desk.front:
            shown += self._choices()
        if desk.put_off:
            shown += self._rows(_DIM, f"{text.count(len(desk.put_off), 'request')} left for later: /pending")
        if typed.startswith("!"):
            shown += self._rows("ansiyellow", self._shell.hint(typed))
        return [*shown, ("bold ansiblue", "> ")]

    def facts(self) -> list[status_line.Fact]:
        return status_line.facts(self.state, self.overview)
