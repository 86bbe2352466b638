"""Any text becomes valid Telegram HTML, within the limit, with nothing lost and nobody notified."""

from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clawmini.adapters.platform import CARD_LINE_CHARACTERS, NOTE_CHARACTERS, Card, Post
from clawmini.adapters.telegram.rendering import render, split
from tests.adapters.telegram_html import notified, parse, units

PARTS = [
    *("**", "*", "_", "~~", "`", "```", "```py\n", "\n", "\n\n", " ", "    ", "> ", "- ", "7. ", "# ", "---", "\\"),
    *("[", "](https://example.com/a?b=1&c='\")", "](tg://user?id=1)", '](x "title")', "![", "<https://example.com>"),
    *(
        "|",
        "|a|b|\n|-|-|\n",
        "<b>",
        "</pre>",
        "&amp;",
        "&",
        "@name",
        "@",
        "word",
        "😀",
        "é",
        "[r]: https://example.com",
    ),
]
fragments = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=30).map("".join)
long_texts = st.builds(lambda text, more: text * (1 + more // (len(text) + 1)), fragments, st.integers(0, 9000))
NOTE = "😀" * NOTE_CHARACTERS
CARD = Card("a1b2", "main", "😀" * CARD_LINE_CHARACTERS, "@name " + "😀" * (CARD_LINE_CHARACTERS - 6), ("approve",))


def readings(post):
    """The text and the entities of each form that could be sent, once checked."""
    for form in render(post).forms("text", "entities"):
        text, entities = parse(form["text"]) if "parse_mode" in form else (form["text"], form["entities"] or [])
        assert text.strip()
        assert (units(text) <= 4096, len(form["text"].encode()) <= 32_768, len(entities) <= 100) == (True, True, True)
        assert notified(text, entities) == []
        yield text, entities


def check_markdown(source):
    for piece in split(source, "markdown"):
        for text, entities in readings(Post(piece, note=NOTE)):
            kept = text + "".join(entity.get("url", "") + entity.get("language", "") for entity in entities)
            assert not [letter for letter in Counter(piece) - Counter(kept) if letter.isalnum()]


@settings(max_examples=150)
@given(fragments)
@example("@**na**me and [@name](https://example.com) and [`x`](https://example.com)")
@example("|a|b|\n|-|-|\n|1|2|a cell too many|")
def test_any_markdown_is_valid_and_loses_nothing(source):
    check_markdown(source)


@settings(max_examples=15)
@given(long_texts)
@example("> " * 500 + "deep")
@example("*" * 1500 + "deep" + "*" * 1500)
@example("[a](https://example.com) @name " * 300)
@example("|a|b|\n|-|-|\n|" + "wide " * 300 + "|1|\n" + "|2|3|\n" * 200)
def test_long_markdown_stays_within_every_limit(source):
    check_markdown(source)


@settings(max_examples=25)
@given(long_texts, st.sampled_from(["literal", "card"]))
def test_literal_text_and_cards_show_character_for_character(source, style):
    pieces = split(source, style)
    assert "".join("".join(pieces).split()) == "".join(source.split())
    for piece in pieces:
        post = Post(piece, style, NOTE, card=CARD if style == "card" else None)
        assert all(piece in text for text, _ in readings(post))


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("# Plan\n**a *b*** ~~c~~ `<d>`", "<b>Plan</b>\n\n<b>a <i>b</i></b> <s>c</s> <code>&lt;d&gt;</code>"),
        ("```py\nif a < b:\n    c()\n```", '<pre><code class="language-py">if a &lt; b:\n    c()</code></pre>'),
        ("3. a\n   - b\n4. snake_case_name", "3. a\n    • b\n4. snake_case_name"),
        ("> a\n>> b", "<blockquote>a\n\nb</blockquote>"),
        ("[a](https://example.com/?b&c)", '<a href="https://example.com/?b&amp;c">a</a>'),
        ("[you](tg://user?id=1), [file](notes.md)", "you (tg://user?id=1), file (notes.md)"),
        ("|a|b|\n|-|-|\n|**one**|2|", "<pre>a    b\n---  -\none  2</pre>"),
        ("<b>@name</b> me@example.com", "&lt;b&gt;<code>@name</code>&lt;/b&gt; me@example.com"),
    ],
)
def test_usual_markdown_keeps_its_look(markdown, html):
    assert render(Post(markdown)).html == html
