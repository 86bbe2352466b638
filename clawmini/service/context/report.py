"""The three files of a capture, and its headline for the chat."""

import base64
import fnmatch
import hashlib
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import jinja2

from clawmini.config.schema import ModelFigures
from clawmini.core import limits, text
from clawmini.service.context import files
from clawmini.service.context.anatomy import BYTES_PER_TOKEN, INSTRUCTIONS, MEDIA_TOKENS, SETTINGS, TOOLS, Anatomy, Item

_HERE = Path(__file__).parent
_EXAMPLE_WINDOW, _EXAMPLE_PRICE, _EXAMPLE_DISCOUNT = 200_000, 3.0, 10
_LARGEST_SHOWN = 5


class Captured(NamedTuple):
    address: str
    body: bytes
    anatomy: Anatomy


class Figures(NamedTuple):
    """`assumed` names those that the user has not set."""

    window: int
    input: float
    cached: float
    write: float
    assumed: frozenset[str]


def figures_for(model: str, settings: Mapping[str, ModelFigures]) -> Figures:
    matching = [pattern for pattern in sorted(settings) if fnmatch.fnmatchcase(model[:200], pattern)]
    # Not the first, since a tool that sorts the file's keys would put `*` there.
    own = settings[max(matching, key=lambda pattern: len(pattern.replace("*", "")))] if matching else ModelFigures()
    given = (own.context_window, own.input_price, own.cached_input_price, own.cache_write_price)
    price = _EXAMPLE_PRICE if own.input_price is None else own.input_price
    return Figures(
        own.context_window or _EXAMPLE_WINDOW,
        price,
        round(price / _EXAMPLE_DISCOUNT, 6) if own.cached_input_price is None else own.cached_input_price,
        price if own.cache_write_price is None else own.cache_write_price,
        frozenset(name for name, value in zip(Figures._fields, given, strict=False) if value is None),
    )


def _share(part: int, whole: int) -> str:
    percent = 100 * part / max(whole, 1)
    return "<0.1%" if 0 < percent < 0.1 else f"{percent:.1f}%"


def _dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 else 4}f}"


def headline(anatomy: Anatomy, figures: Figures) -> str:
    """It goes into the log, so it has only numbers and no word of the request."""
    window = f"{'an assumed' if 'window' in figures.assumed else 'the'} context window of {figures.window:,}"
    total = (
        f"Captured the request: {text.size(anatomy.size)}, an estimated {text.count(anatomy.tokens, 'token')}, "
        f"{_share(anatomy.tokens, figures.window)} of {window}."
    )
    if not anatomy.is_known:
        return f"{total}\nIts shape is unknown, so it is not split into parts."
    sizes = {part: anatomy.size_of(part) for part in anatomy.parts}
    lines = [f"- {part}: {text.size(size)} ({_share(size, anatomy.size)})" for part, size in sizes.items()]
    return "\n".join([total, *lines])


def _rows(part: str, items: list[Item]) -> list[Item]:
    if part == TOOLS:
        items = sorted(items, key=lambda item: -item.size)
    if len(items) <= limits.CAPTURE_SHOWN_ITEMS:
        return items
    shown, rest = items[: limits.CAPTURE_SHOWN_ITEMS - 1], items[limits.CAPTURE_SHOWN_ITEMS - 1 :]
    size, tokens = sum(item.size for item in rest), sum(item.tokens for item in rest)
    return [*shown, Item(f"{len(rest):,} more", f"They are in {files.REQUEST}.", size, tokens)]


def _costs(anatomy: Anatomy, figures: Figures) -> list[tuple[str, dict[str, int], float]]:
    """Each case, with the tokens that it pays at each price."""
    total, newest = anatomy.tokens, anatomy.newest_tokens
    cases = {
        "Without caching": {"input": total},
        "With caching, while the cache is cold": {"write": total},
        "With caching, all but the last message cached": {"cached": total - newest, "write": newest},
    }
    return [
        (case, paid, sum(tokens * getattr(figures, price) for price, tokens in paid.items()) / 1e6)
        for case, paid in cases.items()
    ]


def _page(captured: Captured, figures: Figures, chat: str, agent: str, now: int) -> str:
    anatomy, script = captured.anatomy, (_HERE / "report.js").read_text("utf-8")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"size": text.size, "share": _share, "dollars": _dollars, "number": "{:,}".format}
    templates.filters |= {"harmless": text.harmless, "shorten": text.shorten, "counted": text.count}
    read = [(part, item) for part, items in anatomy.parts.items() if part != SETTINGS for item in items]
    return templates.get_template("report.html").render(
        anatomy=anatomy,
        address=captured.address,
        parts={part: _rows(part, items) for part, items in anatomy.parts.items()},
        largest=sorted(read, key=lambda pair: -pair[1].tokens)[:_LARGEST_SHOWN],
        has_tools=bool(anatomy.parts.get(TOOLS)),
        figures=figures,
        costs=_costs(anatomy, figures),
        chat=chat,
        agent=agent,
        moment=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now // 1000)),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        most=limits.CAPTURE_SHOWN_CHARACTERS,
        bytes_per_token=BYTES_PER_TOKEN,
        media_tokens=MEDIA_TOKENS,
    )


def files_of(captured: Captured, figures: Figures, chat: str, agent: str, now: int) -> dict[str, bytes]:
    anatomy, body = captured.anatomy, captured.body
    instructions = "\n\n".join(item.text for item in anatomy.parts.get(INSTRUCTIONS, ()))
    return {
        files.REQUEST: body
        if anatomy.is_json
        else json.dumps({"body": body.decode(errors="backslashreplace")}).encode(),
        files.INSTRUCTIONS: f"{text.harmless(instructions)}\n".encode() if instructions else b"",
        files.REPORT: _page(captured, figures, chat, agent, now).encode(errors="backslashreplace"),
    }
