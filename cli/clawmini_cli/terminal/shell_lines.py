"""Lines that begin with `!`: running them, keeping them in the shell's history, and finding them again."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from prompt_toolkit.document import Document

from clawmini.core import text
from clawmini.core.errors import Refused
from clawmini_cli.terminal.atuin import Atuin, Entry
from clawmini_cli.terminal.window import Window

if TYPE_CHECKING:
    from clawmini_cli.terminal.host_shell import Ran

_INTERRUPTED = (128 + signal.SIGINT, 128 + signal.SIGQUIT)
_RECORDS_WAITING = 1000
_LEAVING_SECONDS = 2


def split(line: str) -> tuple[str, str]:
    """The `!` or `!!`, and the command."""
    mark = "!!" if line.startswith("!!") else "!"
    return mark, line.removeprefix(mark)


class ShellLines:
    """`send` takes a command's output to the agent."""

    def __init__(self, window: Window, send: Callable[[dict[str, Any]], None]) -> None:
        self._window = window
        self._send = send
        self._directory = os.getcwd()
        self._atuin = Atuin.find()
        self._records: queue.Queue[Entry] = queue.Queue(_RECORDS_WAITING)
        self._has_complained = False
        self._found: list[str] = []
        self._agents_own: list[str] = []
        self._place = 0

    def hint(self, line: str) -> str:
        reader = "The agent gets the output" if split(line)[0] == "!" else "Only you see the output"
        warning = "AN AGENT WROTE THIS. " if self._is_recalled() and split(line)[1] in self._agents_own else ""
        return f"{warning}Runs on the host, as you, in {text.quote(self._directory)}. {reader}."

    def run(self, line: str) -> None:
        """This holds up the event loop, so that whatever comes meanwhile is shown after it, and in order."""
        from clawmini_cli.terminal import host_shell

        window, (mark, command) = self._window, split(line)
        if not command.strip():
            return window.note("!COMMAND runs on the host, and the agent gets the output. !!COMMAND keeps it to you.")
        window.write(window.painter.typed(line))
        try:
            with window.stepping_aside():
                ran = host_shell.run(command, self._directory, with_pager=mark == "!!")
        except Refused as refusal:
            return window.complain(str(refusal))
        except EOFError:
            return window.app.exit()
        if self._atuin:
            with contextlib.suppress(queue.Full):
                self._records.put_nowait(Entry(command, self._directory, ran.exit_code, ran.seconds))
        return self._report(mark, command.strip(), ran)

    def _report(self, mark: str, command: str, ran: "Ran") -> None:
        if mark == "!!":
            self._window.note(f"Exit code {ran.exit_code}. Kept from the agent and the log.")
        elif ran.exit_code in _INTERRUPTED:
            self._window.note("Interrupted, so nothing was sent to the agent.")
        else:
            whole = {"command": command, "directory": self._directory, "exitCode": ran.exit_code}
            self._send({**whole, "output": ran.output, "end": ran.end})

    # The history

    def begin(self) -> None:
        if atuin := self._atuin:
            threading.Thread(target=self._keep_records, args=[atuin], daemon=True).start()
            threading.Thread(target=self._follow_the_chat, daemon=True).start()

    def finish(self) -> None:
        deadline = time.monotonic() + _LEAVING_SECONDS
        while self._records.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.02)

    def _complain_once(self, refusal: Refused) -> None:
        if not self._has_complained:
            self._has_complained = True
            self._window.complain(f"{refusal} Commands run all the same. `atuin doctor` may tell more.")

    def _keep_records(self, atuin: Atuin) -> None:
        while True:
            try:
                atuin.record(self._records.get())
            except Refused as refusal:
                self._window.soon(self._complain_once, refusal)
            finally:
                self._records.task_done()

    def _follow_the_chat(self) -> None:
        """Of several windows on one chat, one does this. The next takes over when that has gone."""
        from clawmini.store.locks import is_locked, locked

        conversation = self._window.conversation

        def take(ran: dict[str, Any]) -> None:
            seconds = ran["milliseconds"] / 1000
            self._records.put(Entry(ran["command"], ran["directory"], ran["exitCode"], seconds, ran["agentId"]))

        lock = conversation.client.workspace.run / f"atuin-{conversation.id}.lock"
        with contextlib.suppress(Refused, OSError):
            has_waited = is_locked(lock)
            with locked(lock):
                state = conversation.state() if has_waited else conversation.at_start
                conversation.follow_shell_commands(state["since"], take)

    def _search(self, prefix: str) -> list[str]:
        """The user's own come first, so that an agent cannot put its command in the place of their last."""
        if self._atuin:
            try:
                own, self._agents_own = self._atuin.search(prefix)
                return [*own, *self._agents_own]
            except Refused as refusal:
                self._complain_once(refusal)
        typed = reversed(self._window.buffer.history.get_strings())
        return [split(line)[1].strip() for line in typed if line.startswith("!")]

    def _is_recalled(self) -> bool:
        return self._place > 0 and self._found[self._place] == self._window.buffer.text

    def up(self) -> None:
        buffer = self._window.buffer
        # A `!` line that comes up in the chat's own history must not end the way through that.
        earlier = buffer.history.get_strings()[buffer.working_index : buffer.working_index + 1]
        if not self._is_recalled() and (buffer.document.cursor_position_row or earlier == [buffer.text]):
            buffer.auto_up()
        else:
            self._recall(1)

    def down(self) -> None:
        if self._is_recalled():
            self._recall(-1)
        else:
            self._window.buffer.auto_down()

    def _recall(self, step: int) -> None:
        """A step of 1 goes to an older command. The first of those found is the line as it was typed."""
        window, line = self._window, self._window.buffer.text
        if not self._is_recalled():
            mark, prefix = split(line)
            fitting = (found for found in self._search(prefix.lstrip()) if found.startswith(prefix.lstrip()))
            lines = (mark + found for found in fitting if found and found[0] != "!" and window.can_show(found))
            self._found, self._place = list(dict.fromkeys([line, *lines])), 0
        self._place = max(0, min(self._place + step, len(self._found) - 1))
        window.buffer.document = Document(self._found[self._place])
