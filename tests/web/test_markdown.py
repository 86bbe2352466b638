"""What an agent's text can become."""

from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.web.markdown import as_html

TAGS = {"a", "blockquote", "br", "button", "code", "div", "em", "hr", "li", "ol", "p", "pre", "s", "span", "strong"}
TAGS |= {"table", "tbody", "td", "th", "thead", "tr", "ul"}
ATTRIBUTES = {"class", "data-copy", "href", "rel", "start", "tabindex", "target", "type"}
CLASSES = {"", "code", "heading", "muted small", "number"}
PIECES = [
    *("<script>", '<article class="request">', "<img src=x onerror=y>", "<", ">", '"', "'", "&#x202e;", "\u202e"),
    *("[a](", "![a](", ")", "[a]: ", "javascript:x", "JaVa&#x53;cript:x", "data:image/png;base64,A", "/approvals"),
    *("//example.com", "https://example.com/", "```", "\n", "\n\n", "# ", "|a|b|\n|:-|-:|\n", "> ", "1. ", " ", "**"),
]


class Judge(HTMLParser):
    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        assert tag in TAGS
        assert set(given) <= ATTRIBUTES
        assert given.get("class", "") in CLASSES
        assert given.get("href", "https://").startswith("https://")

    def handle_data(self, data):
        assert "\u202e" not in data


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_it_makes_only_harmless_elements(source):
    Judge().feed(as_html(source))


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("[bank.example.org](https://example.com/x)", '</a> <span class="muted small">(example.com)</span>'),
        ("![a cat](https://example.com/cat.png)", ">Image: a cat</a>"),
        ("See https://example.com/a?b=1&c=2.", '<a href="https://example.com/a?b=1&amp;c=2" '),
        ("[go](javascript:alert(1))", "<p>[go](javascript:alert(1))</p>"),
        ("```py\n<b>\n```", "<code>&lt;b&gt;</code>"),
        ("|a|\n|-:|\n|1|", '<td class="number">1</td>'),
    ],
)
def test_what_people_write_is_shown(source, part):
    assert part in as_html(source)


@pytest.mark.parametrize(
    "source", [f"[a]: https://example.com/{'x' * 2000}\n\n{'[a] ' * 500}", "|a" * 200 + "\n" + "|-" * 200 + "\nb" * 200]
)
def test_a_small_text_does_not_become_a_huge_page(source):
    assert len(as_html(source)) < 5 * len(source)
