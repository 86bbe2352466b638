"""An agent's Markdown as HTML. The text is hostile: it gets no HTML, image, heading or relative link."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from clawmini.core import limits, text

Tokens = Sequence[Token]

_OUTWARD = re.compile(r"https?://[^/\\]|mailto:", re.IGNORECASE)
_BARE_ADDRESS = re.compile(r"(https?://[A-Za-z0-9][^\s<>\"]*[^\s<>\".,;:!?)\]'])")
_LINK = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">')
_RENAMED = {f"h{level}": "p" for level in range(1, 7)}


def _destination(address: str) -> str:
    """A link's words may lie about where it leads, so this follows them."""
    with contextlib.suppress(ValueError):
        address = urlsplit(address).hostname or address
    return f' <span class="muted small">({escape(address)})</span>'


class _Renderer(RendererHTML):
    """markdown-it calls the method that is named as a token's type. `env["link"]` is the link that it is in."""

    def link_open(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        link = env["link"] = tokens[idx]
        return str(_LINK.format(link.attrs["href"])) if link.attrs["href"] else ""

    def link_close(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        link = env.pop("link")
        if not link.attrs["href"]:
            return ""
        return "</a>" if link.markup == "autolink" else f"</a>{_destination(link.attrs['href'])}"

    def image(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        address, label = str(tokens[idx].attrs["src"]), f"Image: {tokens[idx].content}".removesuffix(": ")
        if "link" in env or not address:
            return str(escape(label))
        return f"{_LINK.format(address)}{escape(label)}</a>{_destination(address)}"

    def text(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        said = text.harmless(tokens[idx].content)  # An entity may have spelt a mark that changes direction.
        parts = [said] if "link" in env else _BARE_ADDRESS.split(said)
        return "".join(
            f"{_LINK.format(part)}{escape(part)}</a>" if at % 2 else escape(part) for at, part in enumerate(parts)
        )

    def fence(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:
        language = re.match(r"[\w+#-]{0,20}", tokens[idx].info.strip())
        return str(_code(tokens[idx].content, language[0] if language else ""))

    code_block = fence

    def renderToken(self, tokens: Tokens, idx: int, options: Any, env: Any) -> str:  # noqa: N802
        token = tokens[idx]
        if alignment := token.attrs.pop("style", ""):  # The content security policy allows no `style`.
            token.attrs["class"] = "number" if str(alignment).endswith("right") else ""
        if token.type == "heading_open":
            token.attrs["class"] = "heading"
        if token.type == "table_open":
            token.attrs["tabindex"] = "0"
        token.tag = _RENAMED.get(token.tag, token.tag)
        return super().renderToken(tokens, idx, options, env)


def _code(code: str, language: str) -> Markup:
    return Markup(
        '<div class="code"><div><span>{}</span><button type="button" data-copy>Copy</button></div>'
        '<pre tabindex="0"><code>{}</code></pre></div>'
    ).format(language, code.removesuffix("\n"))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(_OUTWARD.match(url))

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return self.normalizeLink(link)  # Decoded, a name in another script could pass for a familiar one.


def _parser(*rules: str) -> MarkdownIt:
    # One long reference that is used many times would multiply the page.
    options = {"html": False, "breaks": True}
    return _Parser("commonmark", options, renderer_cls=_Renderer).enable(list(rules)).disable("reference")


_WITH_TABLES, _WITHOUT_TABLES = _parser("strikethrough", "table"), _parser("strikethrough")


def as_html(source: str) -> Markup:
    source = text.harmless(source)
    if len(source) > limits.WEB_MARKDOWN_CHARACTERS:
        return _code(source, "")
    rows = source.split("\n")
    # A table's short rows are filled up, so a small text can ask for millions of cells.
    cells = len(rows) * max(row.count("|") for row in rows)
    return Markup((_WITH_TABLES if cells <= limits.WEB_TABLE_CELLS else _WITHOUT_TABLES).render(source))
