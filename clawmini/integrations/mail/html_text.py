"""The words of an HTML message, and where its links lead. Nothing is fetched."""

import re
from html.parser import HTMLParser

from clawmini.core import text

_UNSEEN = {"script", "style", "title", "template"}
_PARAGRAPHS = {"p", "blockquote", "table", "ul", "ol", "pre", "hr", "h1", "h2", "h3", "h4", "h5", "h6"}
_LINES = {"div", "tr", "li", "dt", "dd", "section", "article"}
_PADDING = re.compile("[\u00ad\u034f\u200b\ufeff]|(?<=\\s)\u200c")  # Newsletters fill their previews with these.


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = ""
        self._is_preformatted = False
        self._link = ""

    def _break(self, tag: str) -> None:
        if tag in _PARAGRAPHS:
            self.pieces.append("\n\n")
        elif tag in _LINES and self.pieces and not self.pieces[-1].endswith("\n"):
            self.pieces.append("\n")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._break(tag)
        if tag in _UNSEEN or tag == "body":
            self._unseen = tag if tag in _UNSEEN else ""
        elif tag == "a":
            self._link = "".join((dict(attrs).get("href") or "").split())
        elif tag == "img":
            self.handle_data(f" {dict(attrs).get('alt') or ''} ")
        elif tag == "pre":
            self._is_preformatted = True
        elif mark := {"br": "\n", "li": "- ", "td": " ", "th": " "}.get(tag):
            self.pieces.append(mark)

    def handle_endtag(self, tag: str) -> None:
        self._break(tag)
        if tag == self._unseen:
            self._unseen = ""
        elif tag == "pre":
            self._is_preformatted = False
        elif tag == "a":
            if self._link.startswith(("http:", "https:")) and self.pieces[-1:] != [self._link]:
                self.pieces.append(f" <{text.shorten(self._link, 300)}>")
            self._link = ""

    def handle_data(self, data: str) -> None:
        words = data if self._is_preformatted else re.sub(r"\s+", " ", data)
        is_gap = words.isspace() and self.pieces and self.pieces[-1].endswith("\n")
        if not self._unseen and not is_gap:
            self.pieces.append(words)


def html_text(html: str) -> str:
    reader = _Reader()
    # Closing the parser takes quadratic time over tags that never end, and it gives up on some marked sections.
    reader.feed(html.replace("<![", "<! [") + "<br>")
    lines = (" ".join(line.split()) for line in _PADDING.sub("", "".join(reader.pieces)).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
