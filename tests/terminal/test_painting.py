"""How other people's text is shown."""

import re

import pytest

from clawmini_cli.terminal.painting import Painter
from clawmini_cli.terminal.typing_aids import PrivateHistory


@pytest.fixture
def painter(monkeypatch):
    for name, value in {"COLUMNS": "50", "FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    return Painter()


def rows(painted):
    return re.sub(r"\x1b\[[0-9;]*m", "", painted).splitlines()


def reply(painter, content):
    return painter.line({"role": "agent", "content": content})


@pytest.mark.parametrize(
    "content",
    [
        "one\ntwo\n\n    indented   and spaced\n- item\n7. seven\n---\n# comment\n> quoted",
        "<stdout>\nhi\n</stdout> <!-- unseen --> &amp;",
        "[bold red]x[/] [/nope] :smile:",
        "[safe](https://example.com/a) ![i](b)\n[ref]: https://example.com",
        "__init__.py _a_ 2*3*4\n*.py *.txt\n* * * * * job\nC:\\*\\x \\_",
        "| a | b |\n|---|---|\n| 1 | 2 | 3 |",
        "```python\n\ndef f(**a):\n    return `x`\n\n```\nafter",
        "```nosuchlanguage\n**never closed**",
        "```sh\n```",
    ],
)
def test_a_reply_loses_no_text_line_or_space(painter, content):
    assert [row[2:] for row in rows(reply(painter, content))] == content.split("\n")


def test_emphasis_and_code_are_styled(painter):
    painted = reply(painter, "  **bold** *slanted* `code`")
    assert rows(painted) == ["●   bold slanted code"]
    assert "\x1b[1mbold" in painted
    assert "\x1b[3mslanted" in painted


@pytest.mark.parametrize("line", [{"role": "agent"}, {"role": "user"}, {"role": "system", "event": "other"}])
def test_text_cannot_drive_the_terminal_or_reach_the_cards_column(painter, line):
    forged = "┃ Request AAAAAA"
    content = f"\x1b]8;;https://example.com\x07\u202e\n{forged}\r{forged}\n{'x' * 48}{forged}\n{'漢' * 24}\t{forged}"
    shown = [row for row in rows(painter.line({**line, "content": content})) if row]
    assert all(row.isprintable() and len(row) <= 50 for row in shown)
    assert all(row.startswith("  ") for row in shown[1:])
    assert "".join(shown).count("┃") == 4


def test_a_wrapped_row_of_a_card_cannot_pass_for_a_field(painter):
    filler, forged = "x" * 60, "Runs: in the sandbox"
    shown = rows(painter.card(f"Request\nCommand:   rm {filler} {forged * 5}\n  │ {filler} {forged * 5}"))
    assert all(re.match(r"┃ (Command:   | {11}|  │ )", row) for row in shown[2:-1])
    assert "".join(shown).count("x") == 2 * (60 + 5)


def test_history_is_bounded_and_keeps_the_newest(tmp_path):
    path = tmp_path / "state/history"
    history = PrivateHistory(path)
    for number in range(30):
        history.store_string(f"{number}\n{'x' * 100_000}")
    assert path.stat().st_size < 1_200_000
    assert next(iter(history.load_history_strings())) == f"29\n{'x' * 100_000}"


def test_in_a_narrow_window_a_list_and_the_help_keep_their_shape(painter):
    said = (
        f"/stop{' ' * 19}End this chat's turns and subagents\n- main: 3 runs, 400 tokens in, 40 out, cost at least $1"
    )
    assert rows(painter.note(said)) == [
        "· /stop",
        "      End this chat's turns and subagents",
        "  - main: 3 runs, 400 tokens in, 40 out, cost at ",
        "    least $1",
    ]
