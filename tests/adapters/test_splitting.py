import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from clawmini.adapters.splitting import INVISIBLE, split_literal, split_markdown, utf16_units

SCRAPS = ["\n", "\n", "\n\n", "\r\n", " ", "```", "\n```\n", "\n````", "\n~~~", "`", "~", "py", "word. ", "😀", "é"]
texts = st.lists(
    st.builds(str.__mul__, st.sampled_from(SCRAPS), st.sampled_from([1, 1, 1, 1, 2, 9, 70])) | st.text(max_size=5),
    max_size=30,
).map("".join)
limits = st.integers(100, 160)
measures = st.sampled_from([len, utf16_units])


def is_balanced(piece):
    marker = None
    for line in piece.split("\n"):
        if marker is None:
            if found := re.match(r"([ \t]*)(`{3,}(?!.*`)|~{3,})", line):
                marker = rf"[ \t]{{0,{len(found[1]) + 3}}}{found[2]}{found[2][0]}*\s*"
        elif re.fullmatch(marker, line):
            marker = None
    return marker is None


def code_of(pieces):
    return "".join(token.content for piece in pieces for token in MarkdownIt().parse(piece) if token.type == "fence")


@given(texts, st.integers(2, 160), measures)
def test_literal_pieces_fit_and_join_to_the_text(text, limit, measure):
    pieces = split_literal(text, limit, measure)
    assert "".join(pieces) == text
    assert all(0 < measure(piece) <= limit for piece in pieces)


@settings(max_examples=200)
@given(texts, limits, measures)
def test_markdown_pieces_fit_are_balanced_and_lose_nothing(text, limit, measure):
    pieces = split_markdown(text, limit, measure)
    assert all(piece.strip() and measure(piece) <= limit and is_balanced(piece) for piece in pieces)
    shown = iter("".join(pieces))
    # A closing fence may be written shorter. All else is there, in order.
    assert all(character in shown for character in re.sub(r"(?m)^[ \t]*(`{3,}|~{3,})\s*?$|\s", "", text))


@pytest.mark.parametrize(("marker", "end"), [("```", "```"), ("~~~", "~~~~~"), ("`````", "`````"), ("```", "")])
def test_long_code_is_reopened_with_its_language(marker, end):
    code = "".join(f"    line {number} `` ~~\n" for number in range(400))
    pieces = split_markdown(f"Here:\n{marker}python\n{code}{end}", 2000)
    assert code_of(pieces) == code
    assert pieces[0].startswith(f"Here:\n{marker}python\n")
    assert all(piece.startswith(f"{marker}python\n") for piece in pieces[1:])


def test_a_very_long_language_tag_is_kept_once():
    tag, code = "x" * 3000, "print(1)\n" * 700
    pieces = split_markdown(f"```{tag}\n{code}```", 2000)
    assert max(map(len, pieces)) <= 2000
    assert code_of(pieces).replace("x\nx", "xx") == f"{tag}\n{code}"


def test_code_in_a_list_is_still_code_in_the_next_piece():
    code = "step()\n" * 50
    indented = "".join(f"     {line}\n" for line in code.splitlines())
    pieces = split_markdown(f"1.   ```sh\n{indented}     ```\n2. Done.", 200)
    assert code_of(pieces) == code
    assert pieces[-1].endswith("2. Done.")


def test_cuts_fall_between_paragraphs_and_short_code_stays_whole():
    one, two, code = "One. " * 12 + "End.", "Two. " * 12 + "End.", "```\n" + "x = 1\n" * 10 + "```"
    assert split_markdown(f"{one}\n\n{two}\n\n{code}", 100) == [one, two, code]


def test_a_cut_makes_no_fence():
    assert split_markdown("a" * 90 + " ```" + "b" * 20, 100)[1] == f"{INVISIBLE}```" + "b" * 20


@pytest.mark.parametrize("scrap", ["a", "😀", "\n", "```\n", "`", " ", "a\n\n"])
def test_the_work_grows_with_the_text(scrap):
    def work(repeats):
        measured = []
        split_markdown(scrap * repeats, 200, lambda text: measured.append(len(text)) or utf16_units(text))
        return sum(measured)

    assert work(8000) < 5 * work(2000)
