"""An agent's reply, as each door shows it: within the platform's limits, and with no markup of its own."""

from html.parser import HTMLParser

from clawmini.adapters.discord import outgoing
from clawmini.adapters.platform import Post
from clawmini.adapters.splitting import split_markdown, utf16_units
from clawmini.adapters.telegram import rendering
from clawmini.web.markdown import as_html
from tests.adapters.test_telegram_rendering import readings
from tests.web.test_markdown import ATTRIBUTES, TAGS

SEEDS = [
    "# Title\n\n**bold _both_** ~~gone~~ `code` @name 😀 &amp; <b>\n\n> quote\n\n---\n",
    "1. one\n   ```py\n   print(1)\n   ```\n- [a](https://example.com/a?b=1 'title') ![b](javascript:x)\n",
    "|a|b|\n|:-|-:|\n|1|`2`|\n\n<https://example.com> https://example.com/x.\n\n    code\n~~~\nopen",
]


class _Page(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag in TAGS
        assert set(dict(attrs)) <= ATTRIBUTES
        assert dict(attrs).get("href", "http://").lower().startswith(("http://", "https://", "mailto:"))


def run(data):
    text = data.decode(errors="replace")
    assert all(piece.strip() and utf16_units(piece) <= 100 for piece in split_markdown(text, 100, utf16_units))
    _Page().feed(as_html(text))
    for style in ("markdown", "literal"):
        for piece in outgoing.split(text, style):
            assert utf16_units(outgoing.message(Post(piece, style=style))["content"]) <= 2000
    for piece in rendering.split(text, "markdown"):
        list(readings(Post(piece)))


def prepare(folder):
    return run
