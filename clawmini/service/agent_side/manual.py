"""The manual, for an agent that is asked about clawmini itself."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import clawmini
from clawmini.config.validation import did_you_mean
from clawmini.core.errors import NotFound, Refused

_PACKAGE = Path(clawmini.__file__).parent
_MOST_WORDS = 12
_SECTIONS_FOUND = 5
_LINES_SHOWN = 4


class _Section(NamedTuple):
    page: str
    heading: str
    lines: list[str]


def _pages() -> dict[str, Path]:
    """A wheel has the manual inside the package, and a checkout beside it."""
    folder = _PACKAGE / "manual" if (_PACKAGE / "manual").is_dir() else _PACKAGE.parent / "docs"
    return {str(path.relative_to(folder).with_suffix("")): path for path in sorted(folder.rglob("*.md"))}


def page(name: str) -> str:
    pages, name = _pages(), name.removesuffix(".md")
    if name not in pages:
        raise NotFound(f"The manual has no page {name[:80]!r}. {did_you_mean(name[:80], pages)}")
    return pages[name].read_text(encoding="utf-8")


def _sections() -> list[_Section]:
    sections: list[_Section] = []
    for name, path in _pages().items():
        is_code = False
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
            is_code ^= line.startswith("```")
            if number == 0 or (line.startswith("#") and not is_code):
                sections.append(_Section(name, line.lstrip("# "), []))
            elif line.strip():
                sections[-1].lines.append(line)
    return sections


def search(query: str) -> str:
    """The sections that have most of the words, with their best lines. A rare word counts more, as does a heading."""
    words = list(dict.fromkeys(word.removesuffix("s") for word in re.findall(r"\w{2,}", query.lower())))[:_MOST_WORDS]
    if not words:
        raise Refused("Give some words to look for, such as: docs search quiet hours")
    sections = _sections()
    texts = ["\n".join([it.page, it.heading, *it.lines]).lower() for it in sections]
    rarity = {word: math.log(1 + len(texts) / (1 + sum(word in text for text in texts))) for word in words}

    def weight(text: str) -> float:
        return sum(rarity[word] for word in words if word in text.lower())

    def score(section: _Section) -> float:
        best_line = max(map(weight, section.lines), default=0)
        return weight("\n".join(section.lines)) + best_line + 2 * weight(f"{section.page} {section.heading}")

    found = []
    for section in filter(score, sorted(sections, key=score, reverse=True)[:_SECTIONS_FOUND]):
        best = sorted(filter(weight, section.lines), key=weight, reverse=True)[:_LINES_SHOWN]
        found.append("\n    ".join([f"- {section.page}: {section.heading}", *sorted(best, key=section.lines.index)]))
    return "\n".join(found) or f"Nothing was found. Try other words, or read one of: {', '.join(_pages())}"
