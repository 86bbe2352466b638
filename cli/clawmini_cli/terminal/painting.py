"""The transcript as coloured rows.

Only clawmini writes in the first column. All other text is wrapped here, behind a margin, so none can pass for a card.
"""

import re
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.text import Text

from clawmini import __version__
from clawmini.core import card_layout, text
from clawmini_cli.commands.messages import with_files
from clawmini_cli.terminal import markdown, status_line, wording
from clawmini_cli.terminal.conversation import Line, is_answer, is_card

_CARD = "yellow"
_LABEL = re.compile(r" {0,8}(?:-|\d{1,3}\.) |/[a-z].{0,30}? {2,24}(?=\S)")
_MARGIN = Text("  ")
_NARROWEST = 8
_ROWS_OF_HISTORY = 6
_GOOD = ("approved", "succeeded")
_KEYS = (
    "/help lists commands. !COMMAND runs on the host; !!COMMAND does so in private.",
    "Alt-Enter adds a line, Ctrl-C stops a turn, Ctrl-D leaves.",
)


def _plain(said: str, style: str = "") -> list[Text]:
    return [Text(row, style) for row in text.harmless(said).split("\n")]


class Painter:
    """Each method gives text for the terminal, at its present width."""

    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._echoes = wording.Echoes()
        self._is_markdown = True

    def suit(self, state: dict[str, Any]) -> None:
        """A shell's output is not Markdown, and would lose its stars and backticks."""
        self._is_markdown = state["template"] != "shell"

    def _reply(self, reply: str) -> Iterable[Text]:
        return markdown.rows_of(reply) if self._is_markdown else map(Text, reply.split("\n"))

    @property
    def width(self) -> int:
        return self._console.width

    def _wrapped(self, row: Text, first: Text, later: Text) -> list[Text]:
        room = max(_NARROWEST, self.width - first.cell_len)
        fits = row.cell_len <= room and "\t" not in row.plain
        parts = [row] if fits else row.wrap(self._console, room, justify="default", overflow="fold", tab_size=8)
        return [Text.assemble(later if number else first, part) for number, part in enumerate(parts)]

    def _styled(self, row: Text) -> str:
        with self._console.capture() as captured:
            self._console.print(row, soft_wrap=True)
        return captured.get()

    def _painted(self, rows: Iterable[Text]) -> str:
        """Most rows of a long output have no style, and rich would take seconds over them."""
        return "".join(self._styled(row) if row.spans or row.style else row.plain + "\n" for row in rows)

    def _under_its_label(self, row: Text, first: Text) -> list[Text]:
        """An item of a list, or a command's purpose, goes on where it began. Without room, it gets rows of its own."""
        label = _LABEL.match(row.plain)
        if not label or first.cell_len + row.cell_len <= self.width:
            return self._wrapped(row, first, _MARGIN)
        head, rest = row[: label.end()], row[label.end() :]
        if head.cell_len <= self.width // 3:
            return self._wrapped(rest, Text.assemble(first, head), _MARGIN + " " * head.cell_len)
        head.rstrip()
        below = _MARGIN + "    "
        return [*self._wrapped(head, first, _MARGIN), *self._wrapped(rest, below, below)]

    def _block(self, mark: str, style: str, rows: Iterable[Text], most: int | None = None) -> str:
        shown = list[Text]()
        for row in rows:
            shown += self._under_its_label(row, _MARGIN if shown else Text(f"{mark} ", style))
            if most and len(shown) > most:
                return self._painted([*shown[:most], Text("  …", "dim")])
        return self._painted(shown)

    def note(self, said: str) -> str:
        return self._block("·", "dim", _plain(said, "dim"))

    def problem(self, said: str) -> str:
        return self._block("!", "bold red", _plain(said, "red"))

    def typed(self, said: str, most: int | None = None) -> str:
        return "\n" + self._block(">", "bold blue", _plain(said, "bold"), most)

    def welcome(self, state: dict[str, Any], facts: list[status_line.Fact]) -> str:
        title = Text.assemble(("clawmini", "bold"), f" {__version__} · chat {state['chatId']} · agent {state['agent']}")
        title.append(f" ({state['driver']})" if state.get("driver") else "")
        banner = [title, *map(Text, status_line.rows(facts[1:], self.width, len(facts)))]
        banner += [Text(keys, "dim") for keys in _KEYS]
        painted = self._painted(part for row in banner for part in self._wrapped(row, Text(), Text()))
        if warning := wording.unconfined_warning(state):
            painted += "\n" + self.problem(warning)
        for sentence, typed in wording.things_to_try(state):
            # The terminal wraps what is to be typed, so that it is copied as one line.
            rows = [Text(), *self._wrapped(Text(sentence), Text(), Text()), Text(f"  {typed}", "cyan")]
            painted += self._painted(rows)
        return painted

    def draft(self, written: str, most: int) -> str:
        """The last rows of a reply that is still being written."""
        rows = list(self._reply(text.harmless(written).strip("\n")))[-most:]
        return "".join(f"{row}\n" for row in self._block("○", "magenta", rows).split("\n")[:-1][-most:])

    def card(self, card: str) -> str:
        """A row that is wrapped goes on under its value, where it cannot be taken for another field."""
        heading, *rows = text.harmless(card).split("\n")
        edge = Text(f"{wording.CARD_EDGE} ", _CARD)
        shown = [Text("┏" + "━" * (self.width - 1), _CARD), *self._wrapped(Text(heading, f"bold {_CARD}"), edge, edge)]
        for row in rows:
            label = card_layout.margin_of(row)
            below = label if label == card_layout.BAR else " " * len(label)
            value = Text(row[len(label) :], "bold" if label.startswith("Command") else "")
            shown += self._wrapped(value, Text.assemble(edge, (label, "dim")), Text.assemble(edge, (below, "dim")))
        return self._painted([*shown, Text("┗" + "━" * (self.width - 1), _CARD)])

    def _answer(self, line: Line, most: int | None) -> str:
        mark, style = ("✓", "green") if line.get("status") in _GOOD else ("✗", "red")
        if not (action := line.get("action")):
            return self._block(mark, style, _plain(line["content"], style), most)
        ending = {"succeeded": "succeeded", "failed": "failed"}.get(action["status"], "ended")
        code = f", with exit code {action['exitCode']}" if action["exitCode"] else ""
        remarks = action["verdict"].removeprefix(f"Request {action['id']} approved.")
        rows = _plain(f"Request {action['id']} {ending}{code}.{remarks}", style)
        for output in filter(str.strip, (action["stdout"], action["stderr"])):
            rows += _plain(output.rstrip("\n"))
        return self._block(mark, style, rows, most)

    def line(self, line: Line, *, is_history: bool = False) -> str:
        """Nothing for a card: that is shown when it is its turn to be answered."""
        most = _ROWS_OF_HISTORY if is_history else None
        if self._echoes.is_echo(line) or is_card(line):
            return ""
        if line.get("isShellOutput"):
            return self.note(wording.shell_output_note(line))
        if line["role"] == "user":
            return self.typed(line["content"], most)
        if line.get("event") == "cron":
            return self._block("·", "dim", _plain(text.shorten(f"Job {line.get('jobId')}: {line['content']}", 200)))
        if (
            line["role"] == "agent"
            or "jobId" in line
            or (line["role"] == "legacy_log" and line.get("displayRole") == "agent")
        ):
            reply = text.harmless(with_files(line)).strip("\n")
            rows = self._reply(reply) if reply else _plain("No output.", "dim")
            return self._block("●", "magenta", rows, most)
        if is_answer(line):
            return self._answer(line, most)
        if line["role"] != "system" or "summary" in line:
            return self.note(note) if (note := wording.side_note(line)) else ""
        if line.get("outcome") in ("stopped", "interrupted") or line["event"] == "router":
            return self._block("·", "dim", _plain(line["content"]), most)
        return self._block("!", "bold red", _plain(line["content"], "red"), most)
