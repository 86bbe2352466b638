"""Where the bars of a chart go. All places are in percent, so that it fits any width and its text stays sharp."""

import math
from collections import Counter
from datetime import date
from typing import NamedTuple

_COLOURS = 5
_WIDEST_BAR = 6
_OTHERS = "all others"


class Bar(NamedTuple):
    day: date
    series: str
    value: float
    x: float
    y: float
    width: float
    height: float


class Chart(NamedTuple):
    """`top` is the value at its upper edge."""

    days: list[date]
    series: list[str]
    top: float
    bars: list[Bar]


def _round_above(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * unit >= value)


def stacked(days: list[date], series: list[str], values: dict[tuple[date, str], float]) -> Chart:
    """There are only so many colours, so the last of many `series` share one."""
    named = series if len(series) <= _COLOURS else [*series[: _COLOURS - 1], _OTHERS]
    merged: Counter[tuple[date, str]] = Counter()
    for (day, name), value in values.items():
        merged.update({(day, name if name in named else _OTHERS): value})
    top = _round_above(max(sum(merged[day, name] for name in named) for day in days) or 1)
    slot, bars = 100 / len(days), []
    width = min(0.72 * slot, _WIDEST_BAR)
    for number, day in enumerate(days):
        x, y = slot * number + (slot - width) / 2, 100.0
        for name in named:
            if value := merged[day, name]:
                y -= (height := 100 * value / top)
                bars.append(Bar(day, name, value, *(round(place, 2) for place in (x, y, width, height))))
    return Chart(days, named, top, bars)
