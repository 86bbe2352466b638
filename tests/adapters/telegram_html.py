"""Telegram's HTML, read as strictly as the Bot API's manual states it."""

import re

_TOKEN = re.compile(
    r'<(/?)([a-z-]+)(?: ([a-z]+)="([^"<>]*)")?>|&(lt|gt|amp|quot|#\d+|#x[0-9a-f]+);|([^<>&]+)|(.)', re.S
)
_NAMED = {"lt": "<", "gt": ">", "amp": "&", "quot": '"'}
_TYPES = {
    "b": "bold",
    "i": "italic",
    "u": "underline",
    "s": "strikethrough",
    "a": "text_link",
    "code": "code",
    "pre": "pre",
    "blockquote": "blockquote",
}
_MENTION = re.compile(r"(?<!\w)@[A-Za-z0-9_]{2,32}(?!\w)")


class BadMarkup(Exception):
    pass


def units(text):
    return len(text.encode("utf-16-le")) // 2


def _character(name):
    return _NAMED.get(name) or chr(int(name[2:], 16) if name[1] == "x" else int(name[1:]))


def _check_nesting(tag, outer):
    if tag not in _TYPES:
        raise BadMarkup(f'Unsupported start tag "{tag}"')
    if tag == "code" and outer[-1:] == ["pre"]:
        return
    is_code = tag in ("code", "pre")
    if {"code", "pre"} & set(outer) or tag in outer or (is_code and set(outer) - {"blockquote"}):
        raise BadMarkup(f"{tag} cannot be inside {outer}")


def parse(html):
    """The text, and its entities."""
    text, entities, opened = "", [], []
    for found in _TOKEN.finditer(html):
        closes, tag, key, value, named, plain, stray = found.groups()
        if stray:
            raise BadMarkup(f"Unescaped {stray} at offset {found.start()}")
        if not tag:
            text += plain or _character(named)
        elif not closes:
            _check_nesting(tag, [name for name, _ in opened])
            if key and (tag, key) not in (("a", "href"), ("code", "class")):
                raise BadMarkup(f"Unsupported attribute {key}")
            extra = {"url" if tag == "a" else "language": parse(value)[0].removeprefix("language-")} if key else {}
            opened.append((tag, {"type": _TYPES[tag], "offset": units(text), **extra}))
        elif not opened or opened[-1][0] != tag:
            raise BadMarkup(f'Unmatched end tag "{tag}"')
        else:
            entity = opened.pop()[1]
            if opened and opened[-1][0] == "pre":
                opened[-1][1].update(language=entity.get("language", ""))
            else:
                entities.append({**entity, "length": units(text) - entity["offset"]})
    if opened:
        raise BadMarkup(f'Can\'t find end tag corresponding to start tag "{opened[-1][0]}"')
    return text, entities


def notified(text, entities):
    """Whom a message would notify. Telegram finds no name inside code or a link."""
    covers = [(e["offset"], e["offset"] + e["length"]) for e in entities if e["type"] in ("code", "pre", "text_link")]
    spans = [(found[0], units(text[: found.start()]), units(text[: found.end()])) for found in _MENTION.finditer(text)]
    names = [name for name, start, end in spans if not any(left < end and start < right for left, right in covers)]
    return names + [entity["url"] for entity in entities if entity.get("url", "").lower().startswith("tg:")]
