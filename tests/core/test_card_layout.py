from clawmini.core import card_layout
from clawmini.core.card_layout import INDENT, behind_a_bar, field


def test_rows_are_read_back_as_written_and_quoted_text_starts_none():
    lines = [field("It says", "a: b"), f"{INDENT}more", "Difference:", *behind_a_bar("Command:   x\n\r"), "plain"]

    rows = card_layout.rows(lines)

    assert [(row.label, row.value) for row in rows] == [("It says", "a: b"), ("Difference", ""), ("", "plain")]
    assert [line for row in rows for line in row.lines()] == lines
    assert [len(card_layout.margin_of(line)) for line in lines] == [11, 11, 11, 4, 4, 0]
