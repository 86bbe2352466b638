"""Posts as Telegram's HTML. Each character is given its tags first, so the nesting is valid whatever the text."""

import html
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any

from clawmini.adapters.platform import CARD_LINE_CHARACTERS, NOTE_CHARACTERS, Post, Style
from clawmini.adapters.splitting import split_literal, split_markdown, utf16_units

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode as Node

TEXT_UNITS = 4096
CAPTION_UNITS = 1024
_RAW_BYTES = 32_768
_ENTITIES = 100  # Telegram drops those after, and with them links and the marks that silence mentions.
_MENTION = re.compile(r"(?<![A-Za-z0-9_])@[A-Za-z0-9_]{2,}")
_LINK = re.compile(r"https?://[^\s/.]+(\.[^\s/.]+)+(/\S*)?", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#.-]{1,32}", re.ASCII)
_LAID_OUT = re.compile(r"\A\s|\t|  ")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MARKS = {"strong": "b", "em": "i", "s": "s"}
_QUOTE = "blockquote"

Tags = tuple[str, ...]
Letters = list[tuple[str, Tags]]


@dataclass(frozen=True)
class Rendered:
    """`html` is None where only `plain` is within Telegram's limits."""

    html: str | None
    plain: str

    def forms(self, text_field: str, entities_field: str) -> list[dict[str, Any]]:
        """The fields to try, in order."""
        is_code = _MENTION.search(self.plain) or self.plain[:1].isspace()
        entities = [{"type": "pre", "offset": 0, "length": utf16_units(self.plain)}] if is_code else None
        plain = {text_field: self.plain, entities_field: entities}
        return [{text_field: self.html, "parse_mode": "HTML"}, plain] if self.html else [plain]


def split(text: str, style: Style) -> list[str]:
    room = TEXT_UNITS - (2 * NOTE_CHARACTERS + 2)
    if style == "markdown":
        return split_markdown(text, room, utf16_units)
    if style == "card":
        room -= 2 * (2 * CARD_LINE_CHARACTERS + 2)
    return [piece for piece in split_literal(text, room, utf16_units) if piece.strip()]  # Telegram takes no blank one.


def render(post: Post, most: int = TEXT_UNITS) -> Rendered:
    title, status = (post.card.title, post.card.status) if post.card else ("", "")
    parts = [_SURROGATE.sub("\ufffd", part) for part in (post.note, title, post.text, status)]
    note, title, text, status = parts
    plain = "\n".join(filter(None, parts))
    if post.style == "markdown":
        body = _markdown(text)
    else:
        body = _letters(text, ("pre",) if post.style == "card" or _LAID_OUT.search(text) else ())
    if body is None:
        return Rendered(None, plain)
    letters = _joined([_letters(note, ("i",)), _letters(title, ("b",)), body, _letters(status, ("b",))], "\n", ())
    shown = _text(letters)
    for found in _MENTION.finditer(shown):  # Telegram finds none in code or in a link.
        for at in range(*found.span()):
            if not _is_linked(tags := letters[at][1]) and not any(tag.startswith("pre") for tag in tags):
                letters[at] = (letters[at][0], _as_code(tags, "code"))
    written = _html(letters)
    fits = utf16_units(shown) <= most and len(written.encode()) <= _RAW_BYTES and written.count("</") <= _ENTITIES
    return Rendered(written if fits and shown.strip() else None, plain)


def _letters(text: str, tags: Tags) -> Letters:
    return [(letter, tags) for letter in text]


def _text(letters: Letters) -> str:
    return "".join(letter for letter, _ in letters)


def _joined(parts: list[Letters], gap: str, tags: Tags) -> Letters:
    return [letter for part in parts if part for letter in (*_letters(gap, tags), *part)][len(gap) :]


def _is_linked(tags: Tags) -> bool:
    return any(tag.startswith("a ") for tag in tags)


def _as_code(tags: Tags, *code: str) -> Tags:
    """Code takes no other mark."""
    return (*(tag for tag in tags if tag == _QUOTE), *code)


def _html(letters: Letters) -> str:
    written = []
    opened: Tags = ()
    for tags, run in groupby([*letters, ("", ())], key=lambda letter: letter[1]):
        shared = next((at for at, (old, new) in enumerate(zip_longest(opened, tags)) if old != new), 0)
        written += [f"</{tag.partition(' ')[0]}>" for tag in reversed(opened[shared:])]
        written += [*(f"<{tag}>" for tag in tags[shared:]), html.escape(_text(list(run)), quote=False)]
        opened = tags
    return "".join(written)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default").disable(["reference", "entity"])  # Both would make typed text vanish.
    parser.normalizeLink = parser.normalizeLinkText = str  # type: ignore[assignment, method-assign]
    return parser


def _markdown(text: str) -> Letters | None:
    """None if a letter or digit would be lost, as in a table's row that has too many cells."""
    from markdown_it.tree import SyntaxTreeNode

    try:
        letters = _blocks(SyntaxTreeNode(_parser().parse(text)).children, (), "\n\n")
    except RecursionError:
        return None
    attributes = "".join(tag for tags, _ in groupby(tags for _, tags in letters) for tag in tags if " " in tag)
    lost = Counter(text) - Counter(_text(letters) + attributes)
    return None if any(letter.isalnum() for letter in lost) else letters


def _blocks(nodes: list["Node"], tags: Tags, gap: str, indent: str = "") -> Letters:
    return _joined([_block(node, tags, indent) for node in nodes], gap, tags)


def _block(node: "Node", tags: Tags, indent: str) -> Letters:
    match node.type:
        case "fence" | "code_block":
            info, code = node.info.strip(), node.content.removesuffix("\n")
            if _LANGUAGE.fullmatch(info) and code.strip():
                return _letters(code, _as_code(tags, "pre", f'code class="language-{info}"'))
            return _joined([_letters(info, tags), _letters(code, _as_code(tags, "pre"))], "\n", tags)
        case "blockquote":
            return _blocks(node.children, (_QUOTE,), "\n\n")
        case "bullet_list" | "ordered_list":
            return _joined([_item(item, tags, indent) for item in node.children], "\n", tags)
        case "table":
            return _letters(_table(node), _as_code(tags, "pre"))
        case "hr":
            return _letters("———", tags)
        case "heading":
            return _inline(node, (*tags, "b"))
    return _inline(node, tags)


def _item(item: "Node", tags: Tags, indent: str) -> Letters:
    marker = f"{indent}{item.info}{item.markup} " if item.info else f"{indent}• "
    return _letters(marker, tags) + _blocks(item.children, tags, "\n", indent + "    ")


def _table(table: "Node") -> str:
    """Telegram has no tables, so the columns are lined up in code."""
    rows = [
        [_text(_inline(cell, ("pre",))) for cell in row.children] for part in table.children for row in part.children
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _inline(node: "Node", tags: Tags) -> Letters:
    if node.type in ("softbreak", "hardbreak"):
        return _letters("\n", tags)
    if node.type in ("text", "text_special"):
        return _letters(node.content, tags)
    if node.type == "code_inline":
        return _letters(node.content, tags if _is_linked(tags) else _as_code(tags, "code"))
    if node.type in ("link", "image"):
        return _link(node, tags)
    mark = _MARKS.get(node.type)
    return _inside(node, (*tags, mark) if mark and mark not in tags else tags)


def _inside(node: "Node", tags: Tags) -> Letters:
    return [letter for child in node.children for letter in _inline(child, tags)]


def _link(node: "Node", tags: Tags) -> Letters:
    """An address that is not the web's is spelt out: Telegram would drop it, or notify a user that it names."""
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    label = _inside(node, tags)
    if _text(label).strip() and _LINK.fullmatch(address) and not _is_linked(tags) and "pre" not in tags:
        label = _inside(node, (*tags, f'a href="{html.escape(address).replace("&#x27;", "%27")}"'))
        address = ""
    rest = " ".join(str(part) for part in (address * (node.markup != "autolink"), node.attrs.get("title")) if part)
    return label + _letters(f" ({rest})" if label and rest else rest, tags)
